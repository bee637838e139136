"""Ratings grouped by user, in time order: what every model trains on and folds in from."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dayzero.base.arrays import Array, Floats, Rows, Times
from dayzero.base.kernels import kernel, step
from dayzero.base.units import DAY

Offsets = NDArray[np.int64]
"""Group g is the slice `start[g] : start[g + 1]`."""
Bins = NDArray[np.uint8]

FREQUENCY_BINS = 5
_FREQUENCY_EDGES = 6.76 ** np.arange(1, FREQUENCY_BINS)
_CHUNK = 2**20


class RatingTable(NamedTuple):
    """One entry per user and item. A NaN value is a contest pair: known to be rated, but not how."""

    start: Offsets
    user: Rows
    item: Rows
    time: Times
    value: Floats
    frequency: Bins

    @classmethod
    def of(cls, users: int, user: Rows, item: Rows, time: Times, value: Floats, whole_day: bool) -> "RatingTable":
        """The entries are already in order. `whole_day` counts frequency as the contest did."""
        start = offsets(user, users)
        return cls(start, user, item, time, value, frequencies(start, time, user, time, whole_day))

    @property
    def users(self) -> int:
        return len(self.start) - 1

    @property
    def counts(self) -> Array:
        """Each user's number of entries."""
        return self.start[1:] - self.start[:-1]

    def where(self, keep: Array) -> "RatingTable":
        if keep.all():
            return self
        user = self.user[keep]
        return RatingTable(
            start=offsets(user, self.users),
            user=user,
            item=self.item[keep],
            time=self.time[keep],
            value=self.value[keep],
            frequency=self.frequency[keep],
        )

    def rated(self) -> "RatingTable":
        """Without contest pairs."""
        return self.where(~np.isnan(self.value))


@kernel
def offsets(group: Rows, groups: int) -> Offsets:
    """Where each group starts, once the entries are sorted by group."""
    start = np.zeros(groups + 1, np.int64)
    for number in group:
        start[number + 1] += 1
    for number in range(groups):
        start[number + 1] += start[number]
    return start


def bincount(group: Array, groups: int, weights: Floats | None = None) -> Array:
    """`np.bincount`, without the 64-bit copy that it makes of its whole input."""
    if len(group) <= _CHUNK:
        return np.bincount(group, weights, groups)
    totals = np.zeros(groups, np.int64 if weights is None else np.float64)
    size = max(_CHUNK, groups // 4)
    for first in range(0, len(group), size):
        chunk = slice(first, first + size)
        totals += np.bincount(group[chunk], None if weights is None else weights[chunk], groups)
    return totals


def ranges(first: Array, counts: Array) -> Offsets:
    """The positions `first[n] : first[n] + counts[n]` for every n, end to end."""
    earlier = counts.cumsum() - counts
    return np.repeat(first - earlier, counts) + np.arange(counts.sum())


def split_groups(start: Offsets, size: float) -> Offsets:
    """Where to cut the groups into runs of about `size` entries: 0 first, and their number last."""
    inner = np.searchsorted(start, np.arange(start[0] + size, start[-1], size))
    return np.unique(np.concatenate(([0], inner, [len(start) - 1])))


def latest(user: Rows, item: Rows, time: Times, value: Floats) -> Array | slice:
    """The positions of each pair's latest rating, by user and then time.

    Among equal times the given order holds, so the rating that was given last stands.
    """
    unrated = np.isnan(value)
    items = int(item.max(initial=0)) + 1
    if unrated.any():
        order = np.lexsort((time, ~unrated, user))  # any rating outranks a contest pair
        order = order[_is_last(user[order], item[order], items)]
        return order[np.lexsort((time[order], user[order]))]
    if _is_sorted(user, time):
        keep = _is_last(user, item, items)
        return slice(None) if keep.all() else np.flatnonzero(keep)
    order = np.lexsort((time, user))
    return order[_is_last(user[order], item[order], items)]


@kernel
def _is_sorted(user: Rows, time: Times) -> bool:
    for row in range(1, len(user)):
        if user[row] < user[row - 1]:
            return False
        if user[row] == user[row - 1] and time[row] < time[row - 1]:
            return False
    return True


@kernel
def _is_last(user: Rows, item: Rows, items: int) -> Array:
    """Whether each entry is the last of its pair. The entries are grouped by user."""
    is_last = np.empty(len(user), np.bool_)
    last_rater = np.full(items, -1, np.int32)
    for entry in range(len(user) - 1, -1, -1):
        is_last[entry] = last_rater[item[entry]] != user[entry]
        last_rater[item[entry]] = user[entry]
    return is_last


@step
def position(start: Offsets, times: Times, user: int, time: int) -> int:
    """The position of the user's first rating at or after this time."""
    low = start[user]
    high = start[user + 1]
    while low < high:
        middle = (low + high) // 2
        if times[middle] < time:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def frequencies(start: Offsets, times: Times, user: Rows, time: Times, whole_day: bool) -> Bins:
    """Koren's f = floor(log_6.76(count)), counting a rating and the user's earlier ones that day."""
    bins = np.zeros(len(user), np.uint8)
    for row in range(len(user)):
        midnight = time[row] // DAY * DAY
        first = position(start, times, user[row], midnight)
        if whole_day:
            count = position(start, times, user[row], midnight + DAY) - first
        else:
            count = position(start, times, user[row], time[row]) - first + 1
        for edge in _FREQUENCY_EDGES:
            bins[row] += count > edge
    return bins


@kernel
def periods(user: Rows, time: Times, width: int) -> Rows:
    """Number each user's days, or periods of another width, from 1 up through the table."""
    period = np.ones(len(user), np.int32)
    for row in range(1, len(user)):
        same = user[row] == user[row - 1] and time[row] // width == time[row - 1] // width
        period[row] = period[row - 1] + (0 if same else 1)
    return period


@kernel
def find_periods(start: Offsets, times: Times, period: Rows, user: Rows, time: Times, width: int) -> Rows:
    """The number that `periods` gave to each moment's period, or 0 if the user rated nothing in it."""
    found = np.zeros(len(user), np.int32)
    for row in range(len(user)):
        begin = time[row] // width * width
        first = position(start, times, user[row], begin)
        if first < start[user[row] + 1] and times[first] < begin + width:
            found[row] = period[first]
    return found


@kernel
def period_count(period: Rows) -> int:
    """The rows that a table indexed by `periods` needs, the blank row 0 included."""
    last = 0
    for number in period:
        last = max(last, number)
    return last + 1
