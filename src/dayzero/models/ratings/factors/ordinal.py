"""The ordered probit: a rating is the interval into which a standard normal score falls."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

from dayzero.base.arrays import Array, Floats
from dayzero.models.ratings.scale import Scale


class Thresholds(NamedTuple):
    levels: Floats
    cuts: Floats
    """Level k lies between cuts k and k + 1. They are fixed, so that each level has its share of a normal."""
    centres: Floats
    """Each level's median score."""

    @classmethod
    def of(cls, scale: Scale) -> Self:
        above = scale.shares.cumsum(dtype=np.float64) / scale.shares.sum(dtype=np.float64)
        below = np.append(0, above[:-1])
        cuts, centres = ndtri(np.append(below, 1)), ndtri((below + above) / 2)
        return cls(scale.levels, cuts.astype(np.float32), centres.astype(np.float32))

    def score(self, ratings: Floats) -> Floats:
        return np.asarray(np.interp(ratings, self.levels, self.centres), np.float32)

    def draw(self, level: Array, mean: Floats, precision: Floats, random: np.random.Generator) -> Floats:
        """Scores from normals that are cut to the levels' intervals."""
        root, low, high = np.sqrt(precision), self.cuts[level], self.cuts[level + 1]
        first, last = ndtr((low - mean) * root), ndtr((high - mean) * root)
        share = first + (last - first) * random.random(len(mean), np.float32)
        return np.asarray(np.clip(mean + ndtri(share.clip(1e-7, 1 - 1e-7)) / root, low, high))

    def rating(self, mean: Floats, variance: Floats) -> Floats:
        """The expected rating, given a normal belief about the score."""
        beyond = ndtr((mean[:, None] - self.cuts[1:-1]) / np.sqrt(variance)[:, None])
        return np.asarray(self.levels[0] + (beyond * np.diff(self.levels)).sum(axis=1))
