"""What each user has rated so far. With the frozen weights, it decides every prediction."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows, Times, grown
from dayzero.base.log import Log, Queries, Tokens
from dayzero.models.ratings.member import Asked
from dayzero.models.ratings.table import Offsets, Ratings, cuts, frequencies, latest, offsets, ranges, tabulate

_PART = 2**16


class Entries(NamedTuple):
    """20 bytes a rating."""

    item: Rows
    time: Times
    value: Floats
    fitted: Floats
    """The value that the weights were fitted on, or NaN for a pair rated since."""

    def take(self, rows: Array | slice) -> "Entries":
        return Entries(self.item[rows], self.time[rows], self.value[rows], self.fitted[rows])


class History:
    """Each user's ratings are one run, in time order. A run that changes is written again at the end."""

    def __init__(self, start: Offsets, entries: Entries) -> None:
        self._begin, self.counts = start[:-1].copy(), np.diff(start)
        self._entries, self._used = entries, len(entries.item)

    @classmethod
    def of(cls, ratings: Ratings) -> Self:
        return cls(ratings.start, Entries(ratings.item, ratings.time, ratings.value, ratings.value.copy()))

    def resize(self, users: int) -> None:
        self._begin, self.counts = grown(self._begin, users), grown(self.counts, users)

    def read(self, rows: Rows) -> tuple[Rows, Entries]:
        """The ratings of these users, each with its user's position in `rows`."""
        return np.repeat(np.arange(len(rows), dtype=np.int32), self.counts[rows]), self._entries.take(
            self._places(rows)
        )

    def ask(self, queries: Queries, tokens: Tokens, contest: bool) -> Iterator[tuple[Array, Asked]]:
        """The queries beside their users' ratings, in parts of bounded size, each with its positions."""
        users = np.broadcast_to(queries.user, queries.item.shape)
        times = np.broadcast_to(queries.time, queries.item.shape)
        order = np.argsort(users, kind="stable")
        users = users[order]
        first = np.diff(users, prepend=-1) > 0
        work = np.concatenate(([0], np.cumsum(1 + first * np.minimum(self.counts[users], _PART // 2))))
        for low, high in pairwise(cuts(work, _PART)):
            places, first[low] = order[low:high], True
            rows, user = users[low:high][first[low:high]], first[low:high].cumsum(dtype=np.int32) - 1
            past_user, entries = self.read(rows)
            past = tabulate(len(rows), past_user, entries.item, entries.time, entries.value, contest)
            item, time = queries.item[places], times[places]
            frequency = frequencies(past.start, past.time, user, time, contest)
            yield places, Asked(past, entries.fitted, rows, user, item, time, frequency, tokens)

    def add(self, log: Log) -> None:
        rows, new_user = np.unique(log.user, return_inverse=True)
        old_user, old = self.read(rows)
        new = Entries(log.item, log.time, log.value, _fitted(old_user, old, new_user, log.item))
        user = np.concatenate((old_user, new_user.astype(np.int32)))
        merged = Entries(*map(np.append, list[Array](old), list[Array](new)))
        order = latest(user, merged.item, merged.time, merged.value)
        self.erase(rows)
        self._append(rows, offsets(user[order], len(rows)), merged.take(order))

    def erase(self, rows: Rows) -> None:
        places = self._places(rows)
        for column in self._entries:
            column[places] = 0
        self.counts[rows] = 0

    def compact(self) -> tuple[Offsets, Entries]:
        """The runs in the order of the users, without gaps."""
        start = np.concatenate(([0], self.counts.cumsum()))
        already = ((self._begin == start[:-1]) | (self.counts == 0)).all()
        return start, self._entries.take(slice(start[-1]) if already else self._places(slice(None)))

    def _places(self, rows: Rows | slice) -> Array:
        return ranges(self._begin[rows], self.counts[rows])

    def _append(self, rows: Rows, start: Offsets, entries: Entries) -> None:
        if self._used + start[-1] > len(self._entries.item):
            begin, live = self.compact()
            self._begin, self._used = begin[:-1], begin[-1]
            self._entries = Entries(*(grown(column, self._used + 2 * start[-1]) for column in live))
        for column, new in zip(list[Array](self._entries), list[Array](entries), strict=True):
            column[self._used : self._used + start[-1]] = new
        self._begin[rows], self.counts[rows] = self._used + start[:-1], np.diff(start)
        self._used += start[-1]


def _fitted(old_user: Rows, old: Entries, user: Array, item: Rows) -> Floats:
    """The value that each pair had at fit, or NaN."""
    keys = np.append(old_user.astype(np.int64) << 32 | old.item, np.iinfo(np.int64).max)
    wanted, order = user.astype(np.int64) << 32 | item, np.argsort(keys)
    found = order[np.searchsorted(keys, wanted, sorter=order)]
    return np.where(keys[found] == wanted, np.append(old.fitted, np.float32(0))[found], np.float32(np.nan))
