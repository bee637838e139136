"""The rating scale, learned from the data."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dayzero.base.arrays import Array, Arrays, Floats, Metadata, Packed
from dayzero.base.kernels import kernel
from dayzero.models.ratings.table import bincount

Levels = NDArray[np.int8]
"""Positions in a scale's `levels`, or -1 for a contest pair."""

_MOST_LEVELS = 21
_CONTINUOUS_BINS = 11
_BISECTIONS = 32
_FIRST_TILT = 2.0**10


class RatingScale(NamedTuple):
    levels: Floats
    """The distinct ratings in rising order or, if there are too many, evenly spaced ones."""
    shares: Floats
    """The smoothed share of ratings at each level."""
    binned: bool

    @classmethod
    def of(cls, values: Floats) -> Self:
        levels = np.unique(values)
        binned = len(levels) > _MOST_LEVELS
        if binned:
            levels = np.linspace(levels[0], levels[-1], _CONTINUOUS_BINS, dtype=np.float32)
        counts = bincount(_nearest_level(levels, values), len(levels)) + 1
        return cls(levels, (counts / counts.sum()).astype(np.float32), binned)

    def level(self, values: Floats) -> Levels:
        """The nearest level to each value."""
        return _nearest_level(self.levels, values)

    def clip(self, values: Array) -> Floats:
        return values.astype(np.float32).clip(self.levels[0], self.levels[-1])

    def tilt(self, shares: Array, means: Floats) -> Floats:
        """The distributions with these means that are nearest to `shares` [n, levels], by KL divergence."""
        gap = (self.levels - means[:, None].astype(np.float64)) / (np.ptp(self.levels) or 1)
        logits = np.log(np.maximum(shares, 1e-9), dtype=np.float64)
        slope = np.zeros((len(means), 1))
        for bisection in range(_BISECTIONS):
            tilted = softmax(logits + slope * gap)
            excess = (tilted * gap).sum(axis=1, keepdims=True)
            slope -= np.sign(excess) * _FIRST_TILT / 2**bisection
        return tilted.astype(np.float32)

    def pack(self) -> Packed:
        return {"binned": self.binned}, {"levels": self.levels, "shares": self.shares}

    @classmethod
    def unpack(cls, metadata: Metadata, arrays: Arrays) -> Self:
        return cls(levels=arrays["levels"], shares=arrays["shares"], binned=metadata["binned"])


@kernel
def _nearest_level(levels: Floats, values: Floats) -> Levels:
    nearest = np.zeros(len(values), np.int8)
    for row, value in enumerate(values):
        if np.isnan(value):
            nearest[row] = -1
        for level in range(1, len(levels)):
            nearest[row] += value > (levels[level - 1] + levels[level]) / np.float32(2)
    return nearest


def standardise(values: Floats) -> tuple[float, float, Floats]:
    """The mean, the standard deviation (1 if there is none) and the values in those units."""
    mean = float(values.mean(dtype=np.float64))
    std = float(values.std(dtype=np.float64)) or 1.0
    return mean, std, (values - mean) / std


def softmax(logits: Array) -> Array:
    """Of each row of [n, levels]."""
    odds = logits.T.copy()  # NumPy reduces far faster across long rows than along short ones
    odds -= odds.max(axis=0)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=0)
    return odds.T
