"""Bring features to a common scale."""

from typing import NamedTuple, Self

import numpy as np

from dayzero.base.arrays import Floats
from dayzero.base.kernels import kernel

SAMPLE_ROWS = 50_000
"""Enough rows to fit a scaler on."""
_LEAST_SPREAD = 0.05  # keeps a feature that hardly varies from being blown up into noise
_MOST_SPREADS = 8  # from the mean


class FeatureScaler(NamedTuple):
    """Standardises features, and holds them within what training saw, so that a far-off moment is harmless."""

    low: Floats
    high: Floats
    mean: Floats
    factor: Floats

    @classmethod
    def fit(cls, sample: Floats) -> Self:
        mean = sample.mean(0, np.float64)
        factor = 1 / np.maximum(sample.std(0, np.float64), _LEAST_SPREAD)
        low = np.maximum(sample.min(0), mean - _MOST_SPREADS / factor)
        high = np.minimum(sample.max(0), mean + _MOST_SPREADS / factor)
        return cls(*(part.astype(np.float32) for part in (low, high, mean, factor)))

    def standardise(self, features: Floats) -> None:
        """Change [n, features] in place."""
        if features.size:
            _standardise(features, self.low, self.high, self.mean, self.factor)

    def pack(self) -> Floats:
        """[4, features]: the lows, highs, means and factors."""
        return np.stack([self.low, self.high, self.mean, self.factor])

    @classmethod
    def unpack(cls, packed: Floats) -> Self:
        low, high, mean, factor = packed
        return cls(low, high, mean, factor)


@kernel
def _standardise(features: Floats, low: Floats, high: Floats, mean: Floats, factor: Floats) -> None:
    for row in range(features.shape[0]):
        for column in range(features.shape[1]):
            held = min(max(features[row, column], low[column]), high[column])
            features[row, column] = (held - mean[column]) * factor[column]
