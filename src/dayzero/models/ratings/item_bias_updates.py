"""How ratings that arrive after `fit` move an item's predictions for everyone."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from dayzero.base.arrays import Array, Arrays, Floats, Rows, grown, known
from dayzero.models.ratings.history import HistoryEntries
from dayzero.models.ratings.table import RatingTable, bincount

_PRIOR_RATINGS = 5
"""What was believed before any rating counts as this many."""


class ItemBiasUpdates(NamedTuple):
    """Sums over the ratings since `fit`. They do not depend on order, and a rating can be taken out."""

    user_bias: Floats
    """How far above the items' means each user rated, at `fit`."""
    fitted_count: Rows
    """Each item's number of ratings at `fit`."""
    new_count: Rows
    """Each item's number of ratings since."""
    new_total: Array
    """Their sum, less each user's bias."""

    @classmethod
    def of(cls, ratings: RatingTable, items: int) -> Self:
        counts = bincount(ratings.item, items).astype(np.int32)
        totals = bincount(ratings.item, items, ratings.value)
        item_means = (totals + _PRIOR_RATINGS * ratings.value.mean()) / (counts + _PRIOR_RATINGS)
        residual = ratings.value - item_means.astype(np.float32)[ratings.item]
        user_bias = bincount(ratings.user, ratings.users, residual) / (ratings.counts + _PRIOR_RATINGS)
        return cls(user_bias.astype(np.float32), counts, np.zeros_like(counts), np.zeros(items))

    def resized(self, items: int) -> Self:
        return self._replace(
            fitted_count=grown(self.fitted_count, items),
            new_count=grown(self.new_count, items),
            new_total=grown(self.new_total, items),
        )

    def add(self, user: Rows, entries: HistoryEntries, sign: int) -> None:
        """Count these ratings, or with a sign of -1 take them out. A changed rating counts by its change."""
        is_new = np.isnan(entries.fitted_value) & ~np.isnan(entries.value)
        user_bias = self.user_bias[known(user, len(self.user_bias))]
        change = np.nan_to_num(entries.value - np.where(is_new, user_bias, entries.fitted_value))
        np.add.at(self.new_count, entries.item[is_new], sign)
        np.add.at(self.new_total, entries.item, sign * change.astype(np.float64))

    def forget(self, user: int) -> None:
        if user < len(self.user_bias):
            self.user_bias[user] = 0

    def apply(self, scores: Floats, item: Rows, expect: Callable[[Array], Floats]) -> None:
        """Shift the scores of the items that have been rated since `fit`.

        `expect` gives the rating that the weights expect from an unknown user, at some of the positions.
        """
        count = self.new_count.take(item)
        total = self.new_total.take(item)
        moved = np.flatnonzero((count > 0) | (np.abs(total) > 1e-9))
        if len(moved):
            surprise = total[moved] - count[moved] * expect(moved)
            scores[moved] += surprise / (self.fitted_count[item[moved]] + count[moved] + _PRIOR_RATINGS)

    def pack(self) -> Arrays:
        return {
            "user_bias": self.user_bias,
            "fitted_count": self.fitted_count,
            "new_count": self.new_count,
            "new_total": self.new_total,
        }

    @classmethod
    def unpack(cls, arrays: Arrays) -> Self:
        return cls(
            user_bias=arrays["user_bias"],
            fitted_count=arrays["fitted_count"],
            new_count=arrays["new_count"],
            new_total=arrays["new_total"],
        )
