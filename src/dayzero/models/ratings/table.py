"""Ratings grouped by user, in time order: what every model trains on and folds in from."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dayzero.base.arrays import Array, Floats, Rows, Times
from dayzero.base.kernels import kernel
from dayzero.base.units import DAY

Offsets = NDArray[np.int64]
"""Group g is the slice `start[g] : start[g + 1]`."""
Bins = NDArray[np.uint8]

FREQUENCIES = 5
_FREQUENCY_EDGES = 6.76 ** np.arange(1, FREQUENCIES)
_CHUNK = 2**20


class Ratings(NamedTuple):
    """One entry per user and item. A NaN value is a contest pair: known to be rated, but not how."""

    start: Offsets
    user: Rows
    item: Rows
    time: Times
    value: Floats
    frequency: Bins

    @property
    def users(self) -> int:
        return len(self.start) - 1

    def where(self, keep: Array) -> "Ratings":
        if keep.all():
            return self
        user = self.user[keep]
        return Ratings(
            offsets(user, self.users), user, self.item[keep], self.time[keep], self.value[keep], self.frequency[keep]
        )

    def rated(self) -> "Ratings":
        return self.where(~np.isnan(self.value))


def tabulate(users: int, user: Rows, item: Rows, time: Times, value: Floats, whole_day: bool) -> Ratings:
    """The table of entries that are already in order. `whole_day` counts frequency as the contest did."""
    start = offsets(user, users)
    return Ratings(start, user, item, time, value, frequencies(start, time, user, time, whole_day))


def offsets(group: Rows, groups: int) -> Offsets:
    return np.concatenate(([0], np.cumsum(tallies(group, groups))))


def tallies(group: Array, groups: int, weights: Floats | None = None) -> Array:
    """`np.bincount`, without the 64-bit copy that it makes of its whole input."""
    totals = np.zeros(groups, np.int64 if weights is None else np.float64)
    size = max(_CHUNK, groups // 4)
    for low in range(0, len(group), size):
        totals += np.bincount(group[low : low + size], None if weights is None else weights[low : low + size], groups)
    return totals


def ranges(first: Array, counts: Array) -> Offsets:
    """The positions `first[n] : first[n] + counts[n]` for every n, end to end."""
    return np.asarray(np.repeat(first - counts.cumsum() + counts, counts) + np.arange(counts.sum()))


def latest(user: Rows, item: Rows, time: Times, value: Floats) -> Array | slice:
    """The positions of each pair's latest rating, by user and then time. Ties keep the given order."""
    unrated, last_rater = np.isnan(value), np.full(item.max(initial=0) + 1, -1, np.int32)
    if not unrated.any() and _is_in_order(user, time):
        keep = _is_last(user, item, last_rater)
        return slice(None) if keep.all() else np.flatnonzero(keep)
    order = np.lexsort((time, ~unrated, user) if unrated.any() else (time, user))
    order = order[_is_last(user[order], item[order], last_rater)]
    return order[np.lexsort((time[order], user[order]))] if unrated.any() else order


@kernel
def _is_in_order(user: Rows, time: Times) -> bool:
    for row in range(1, len(user)):
        if user[row] < user[row - 1] or (user[row] == user[row - 1] and time[row] < time[row - 1]):
            return False
    return True


@kernel
def _is_last(user: Rows, item: Rows, last_rater: Rows) -> Array:
    keep = np.empty(len(user), np.bool_)
    for entry in range(len(user) - 1, -1, -1):
        keep[entry] = last_rater[item[entry]] != user[entry]
        last_rater[item[entry]] = user[entry]
    return keep


@kernel
def positions(start: Offsets, times: Times, user: Rows, time: Times) -> Offsets:
    """For each user and time, the position of the user's first rating at or after it."""
    found = np.empty(len(user), np.int64)
    for row in range(len(user)):
        low, high = start[user[row]], start[user[row] + 1]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if times[middle] < time[row] else (low, middle)
        found[row] = low
    return found


def frequencies(start: Offsets, times: Times, user: Rows, time: Times, whole_day: bool) -> Bins:
    """Koren's f = floor(log_6.76(count)), counting a rating and the user's earlier ones that day."""
    bins = np.empty(len(user), np.uint8)
    for low in range(0, len(user), _CHUNK):
        part = slice(low, low + _CHUNK)
        midnight = time[part] // DAY * DAY
        count = positions(start, times, user[part], midnight + DAY if whole_day else time[part])
        count += (not whole_day) - positions(start, times, user[part], midnight)
        bins[part] = np.searchsorted(_FREQUENCY_EDGES, count)
    return bins


@kernel
def periods(user: Rows, time: Times, width: int) -> Rows:
    """Number each user's days, or periods of another width, from 1 up through the table."""
    slot = np.ones(len(user), np.int32)
    for row in range(1, len(user)):
        same = user[row] == user[row - 1] and time[row] // width == time[row - 1] // width
        slot[row] = slot[row - 1] + (0 if same else 1)
    return slot


def find_periods(ratings: Ratings, slot: Rows, user: Rows, time: Times, width: int) -> Rows:
    """The number that `periods` gave to each query's period, or 0 if the user rated nothing in it."""
    begin = time // width * width
    first, after = (positions(ratings.start, ratings.time, user, moment) for moment in (begin, begin + width))
    return np.append(slot, np.int32(0))[np.where(first < after, first, -1)]


def slots(slot: Rows) -> int:
    """The rows that a table indexed by `slot` needs, the blank row 0 included."""
    return int(slot.max(initial=0)) + 1


def cuts(start: Offsets, size: float) -> Offsets:
    """Where to cut the groups into runs of about `size` entries. Starts with 0 and ends with their number."""
    inner = np.searchsorted(start, np.arange(start[0] + size, start[-1], size))
    return np.unique(np.concatenate(([0], inner, [len(start) - 1])))
