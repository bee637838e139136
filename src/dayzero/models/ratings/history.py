"""What each user has rated so far. With the frozen weights, it decides every prediction."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from dayzero.base.arrays import Array, Arrays, Floats, Rows, Times, each_array, end_to_end, flat, grown
from dayzero.base.log import Log, Queries, Tokens
from dayzero.base.units import NEVER
from dayzero.models.ratings.member import RatingRequests
from dayzero.models.ratings.table import (
    Offsets,
    RatingTable,
    frequencies,
    latest,
    offsets,
    ranges,
    split_groups,
)

PART_SIZE = 2**16
"""About how many pairs and ratings are worked on at a time."""
_LATEST = 8  # of a user's ratings say how active they are


class HistoryEntries(NamedTuple):
    """20 bytes a rating."""

    item: Rows
    time: Times
    value: Floats
    fitted_value: Floats
    """The value that the weights were fitted on, or NaN for a pair that was first rated since."""

    def take(self, rows: Array | slice) -> "HistoryEntries":
        return HistoryEntries(self.item[rows], self.time[rows], self.value[rows], self.fitted_value[rows])


class RatingHistory:
    """Each user's ratings are one run, in time order. A run that changes is written again at the end."""

    def __init__(self, start: Offsets, entries: HistoryEntries, contest: bool) -> None:
        self._first = start[:-1].copy()
        self._counts = np.diff(start)
        self._entries = entries
        self._used = len(entries.item)
        self._contest = contest

    @classmethod
    def of(cls, ratings: RatingTable, contest: bool) -> Self:
        entries = HistoryEntries(ratings.item, ratings.time, ratings.value, ratings.value.copy())
        return cls(ratings.start, entries, contest)

    def of_one(self, user: int) -> "RatingHistory":
        """A copy of one user's ratings, in row 0."""
        _, entries = self.read(np.array([user], np.int32))
        return RatingHistory(np.array([0, len(entries.item)]), entries, self._contest)

    def last_times(self, user_rows: Rows) -> Times:
        """When each user last rated, or `NEVER`."""
        times = np.full(len(user_rows), NEVER)
        has_rated = self._counts[user_rows] > 0
        raters = user_rows[has_rated]
        times[has_rated] = self._entries.time[self._first[raters] + self._counts[raters] - 1]
        return times

    def coming_ratings(self) -> Array:
        """About how many ratings each user will give in the next hundredth of the log's span.

        A rating promises more of them the newer it is, as of the newest.
        """
        raters = np.flatnonzero(self._counts)
        coming = np.zeros(len(self._counts))
        if not len(raters):
            return coming
        times = self._entries.time
        ends = self._first + self._counts
        newest = times[ends[raters] - 1].max()
        horizon = (newest - times[self._first[raters]].min()) / 100 + 1
        for back in range(1, _LATEST + 1):
            raters = raters[self._counts[raters] >= back]
            coming[raters] += horizon / (newest - times[ends[raters] - back] + horizon) / _LATEST
        return coming

    def resize(self, users: int) -> None:
        self._first = grown(self._first, users)
        self._counts = grown(self._counts, users)

    def read(self, user_rows: Rows) -> tuple[Rows, HistoryEntries]:
        """The ratings of these users, each with its user's position in `user_rows`."""
        user = np.arange(len(user_rows), dtype=np.int32).repeat(self._counts[user_rows])
        return user, self._entries.take(self._places(user_rows))

    def requests(self, user_rows: Rows, user: Rows, time: Times, tokens: Tokens) -> RatingRequests:
        """A request for each time, whose user is given as a position in `user_rows`."""
        rater, entries = self.read(user_rows)
        history = RatingTable.of(len(user_rows), rater, entries.item, entries.time, entries.value, self._contest)
        return RatingRequests(
            user=user,
            time=time,
            frequency=frequencies(history.start, history.time, user, time, self._contest),
            history=history,
            fitted_value=entries.fitted_value,
            user_rows=user_rows,
            tokens=tokens,
        )

    def requests_in_parts(self, queries: Queries, tokens: Tokens) -> Iterator[tuple[Array, RatingRequests]]:
        """A request for each query, by user, in parts of bounded size. Each comes with its queries' positions."""
        users = np.broadcast_to(queries.user, queries.item.shape)
        times = np.broadcast_to(queries.time, queries.item.shape)
        order = np.argsort(users, kind="stable")
        users = users[order]
        is_first = np.diff(users, prepend=-1) > 0
        cost = 1 + is_first * np.minimum(self._counts[users], PART_SIZE // 2)
        for low, high in pairwise(split_groups(np.append(0, cost.cumsum()), PART_SIZE)):
            is_first[low] = True  # a user's queries may span two parts
            user_rows = users[low:high][is_first[low:high]]
            user = is_first[low:high].cumsum(dtype=np.int32) - 1
            places = order[low:high]
            yield places, self.requests(user_rows, user, times[places], tokens)

    def add(self, log: Log) -> None:
        user_rows, new_user = np.unique(log.user, return_inverse=True)
        old_user, old = self.read(user_rows)
        fitted_value = _fitted_values(old_user, old, new_user, log.item)
        user = np.concatenate((old_user, new_user.astype(np.int32)))
        merged = end_to_end([old, HistoryEntries(log.item, log.time, log.value, fitted_value)])
        order = latest(user, merged.item, merged.time, merged.value)
        self.erase(user_rows)
        self._append(user_rows, offsets(user[order], len(user_rows)), merged.take(order))

    def erase(self, user_rows: Rows) -> None:
        places = self._places(user_rows)
        for column in self._entries:
            column[places] = 0
        self._counts[user_rows] = 0

    def compacted(self) -> tuple[Offsets, HistoryEntries]:
        """The runs in the order of the users, without gaps. They are copied only if there are gaps."""
        start = np.append(0, self._counts.cumsum())
        in_place = (self._first == start[:-1]) | (self._counts == 0)
        places = slice(start[-1]) if in_place.all() else self._places(slice(None))
        return start, self._entries.take(places)

    def _places(self, user_rows: Rows | slice) -> Array:
        return ranges(self._first[user_rows], self._counts[user_rows])

    def _append(self, user_rows: Rows, start: Offsets, entries: HistoryEntries) -> None:
        added = len(entries.item)
        if self._used + added > len(self._entries.item):
            self._make_room(2 * added)
        for column, new in zip(flat(self._entries), flat(entries), strict=True):
            column[self._used : self._used + added] = new
        self._first[user_rows] = self._used + start[:-1]
        self._counts[user_rows] = np.diff(start)
        self._used += added

    def _make_room(self, room: int) -> None:
        start, entries = self.compacted()
        self._first = start[:-1]
        self._used = start[-1]
        self._entries = each_array(lambda column: grown(column, self._used + room), entries)

    def pack(self) -> Arrays:
        start, entries = self.compacted()
        return {
            "start": start,
            "item": entries.item,
            "time": entries.time,
            "value": entries.value,
            "fitted_value": entries.fitted_value,
        }

    @classmethod
    def unpack(cls, arrays: Arrays, contest: bool) -> Self:
        entries = HistoryEntries(
            item=arrays["item"],
            time=arrays["time"],
            value=arrays["value"],
            fitted_value=arrays["fitted_value"],
        )
        return cls(arrays["start"], entries, contest)


def _fitted_values(old_user: Rows, old: HistoryEntries, user: Array, item: Rows) -> Floats:
    """The value that each pair had at fit, or NaN."""
    # A last key above all others gives every search somewhere to land.
    keys = np.append(_pair_keys(old_user, old.item), np.iinfo(np.int64).max)
    values = np.append(old.fitted_value, np.float32(np.nan))
    wanted = _pair_keys(user, item)
    order = np.argsort(keys)
    found = order[np.searchsorted(keys, wanted, sorter=order)]
    return np.where(keys[found] == wanted, values[found], np.float32(np.nan))


def _pair_keys(user: Array, item: Rows) -> Array:
    return user.astype(np.int64) << 32 | item
