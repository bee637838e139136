"""How ratings that arrive after `fit` move an item's predictions for everyone."""

from typing import NamedTuple, Self

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows, grown, known
from dayzero.models.ratings.history import Entries
from dayzero.models.ratings.table import Ratings, tallies

_PRIOR = 5
"""What was believed before any rating counts as this many."""


class Warmth(NamedTuple):
    """Sums over the ratings since `fit`. They do not depend on order, and a rating can be taken out again."""

    leniency: Floats
    """How far above the items' means each user rated, at `fit`."""
    fitted: Rows
    """Each item's number of ratings at `fit`."""
    arrivals: Rows
    """Each item's number of ratings since."""
    total: Array
    """Their sum, less each user's leniency."""

    @classmethod
    def of(cls, ratings: Ratings, items: int) -> Self:
        fitted = tallies(ratings.item, items).astype(np.int32)
        means = (tallies(ratings.item, items, ratings.value) + _PRIOR * ratings.value.mean()) / (fitted + _PRIOR)
        above = tallies(ratings.user, ratings.users, ratings.value - means.astype(np.float32)[ratings.item])
        leniency = (above / (np.diff(ratings.start) + _PRIOR)).astype(np.float32)
        return cls(leniency, fitted, np.zeros_like(fitted), np.zeros(items))

    def resized(self, items: int) -> "Warmth":
        return Warmth(self.leniency, *(grown(column, items) for column in self[1:]))

    def add(self, user: Rows, entries: Entries, sign: int) -> None:
        """Count these ratings, or with a sign of -1 take them out. A changed rating counts by its change."""
        new = np.isnan(entries.fitted) & ~np.isnan(entries.value)
        reference = np.where(new, self.leniency[known(user, len(self.leniency))], entries.fitted)
        np.add.at(self.arrivals, entries.item[new], sign)
        np.add.at(self.total, entries.item, sign * np.nan_to_num(entries.value - reference).astype(np.float64))

    def moved(self, item: Rows) -> Array:
        return np.asarray((self.arrivals[item] > 0) | (np.abs(self.total[item]) > 1e-9))

    def shift(self, item: Rows, expected: Floats) -> Array:
        """How far each item has moved, given the rating that the weights expect from an unknown user."""
        count = self.arrivals[item]
        return np.asarray((self.total[item] - count * expected) / (self.fitted[item] + count + _PRIOR))
