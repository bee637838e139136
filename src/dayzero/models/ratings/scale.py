"""The rating scale, learned from the data."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dayzero.base.arrays import Array, Floats
from dayzero.base.kernels import kernel
from dayzero.models.ratings.table import tallies

MOST_LEVELS = 21
BINS = 11


class Scale(NamedTuple):
    levels: Floats
    """The distinct ratings in rising order or, if there are too many, evenly spaced ones."""
    shares: Floats
    """The smoothed share of ratings at each level."""
    binned: bool

    @classmethod
    def of(cls, values: Floats) -> Self:
        levels = np.unique(values)
        binned = len(levels) > MOST_LEVELS
        if binned:
            levels = np.linspace(levels[0], levels[-1], BINS, dtype=np.float32)
        counts = tallies(cls(levels, levels, binned).level(values), len(levels)) + 1
        return cls(levels, (counts / counts.sum()).astype(np.float32), binned)

    def level(self, values: Floats) -> NDArray[np.int8]:
        """The nearest level to each value, or -1 for NaN."""
        return _level((self.levels[1:] + self.levels[:-1]) / 2, values)

    def clip(self, values: Array) -> Floats:
        return np.clip(values.astype(np.float32), self.levels[0], self.levels[-1])

    def tilt(self, shares: Array, means: Floats) -> Floats:
        """The distributions nearest to `shares` [n, levels], by KL divergence, that have the given means."""
        gap = (self.levels - means[:, None].astype(np.float64)) / (np.ptp(self.levels) or 1)
        logits = np.log(np.maximum(shares, 1e-9), dtype=np.float64)
        slope = np.zeros((len(means), 1))
        for halving in range(32):
            tilted = softmax(logits + slope * gap)
            slope -= np.sign((tilted * gap).sum(axis=1, keepdims=True)) * 2.0 ** (10 - halving)
        return tilted.astype(np.float32)


@kernel
def _level(edges: Floats, values: Floats) -> NDArray[np.int8]:
    level = np.full(len(values), -1, np.int8)
    for row, value in enumerate(values):
        if not np.isnan(value):
            level[row] = np.searchsorted(edges, value)
    return level


def standardise(values: Floats) -> tuple[float, float, Floats]:
    """The mean, the standard deviation (1 if there is none) and the values in those units."""
    mean, spread = float(values.mean(dtype=np.float64)), float(values.std(dtype=np.float64)) or 1.0
    return mean, spread, (values - mean) / spread


def softmax(logits: Array) -> Array:
    odds: Array = np.exp(logits - logits.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds
