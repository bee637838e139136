"""The ordered probit: a rating is the interval into which a standard normal score falls."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

from dayzero.base.arrays import Floats
from dayzero.models.ratings.scale import Levels, RatingScale

_SMALLEST_TAIL = 1e-7


class OrderedProbit(NamedTuple):
    levels: Floats
    thresholds: Floats
    """Level k lies between thresholds k and k + 1. They give each level its share of a normal."""
    medians: Floats
    """Each level's median score."""

    @classmethod
    def of(cls, scale: RatingScale) -> Self:
        upper = scale.shares.cumsum(dtype=np.float64) / scale.shares.sum(dtype=np.float64)
        lower = np.append(0, upper[:-1])
        thresholds = ndtri(np.append(lower, 1))
        medians = ndtri((lower + upper) / 2)
        return cls(scale.levels, thresholds.astype(np.float32), medians.astype(np.float32))

    def score(self, ratings: Floats) -> Floats:
        return np.interp(ratings, self.levels, self.medians).astype(np.float32)

    def draw(self, level: Levels, mean: Floats, precision: Floats, random: np.random.Generator) -> Floats:
        """Scores from normals that are truncated to the levels' intervals."""
        root = np.sqrt(precision)
        low = self.thresholds[level]
        high = self.thresholds[level + 1]
        below_low = ndtr((low - mean) * root)
        below_high = ndtr((high - mean) * root)
        quantile = below_low + (below_high - below_low) * random.random(len(mean), np.float32)
        scores = mean + ndtri(quantile.clip(_SMALLEST_TAIL, 1 - _SMALLEST_TAIL)) / root
        return np.clip(scores, low, high)

    def rating(self, mean: Floats, variance: Floats) -> Floats:
        """The expected rating, given a normal belief about the score."""
        beyond = ndtr((mean - self.thresholds[1:-1, None]) / np.sqrt(variance))
        gaps = self.levels[1:] - self.levels[:-1]
        return self.levels[0] + (gaps[:, None] * beyond).sum(axis=0)
