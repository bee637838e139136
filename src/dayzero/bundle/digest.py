"""Tell which events of one source are also in another, when neither has ids and their clocks differ a little."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Arrays, Floats, Rows, Times, each_array
from dayzero.base.kernels import kernel, step
from dayzero.base.units import MINUTE
from dayzero.data.events import type_keys

TOLERANCE = 10 * MINUTE
"""How far apart a site and a server may put the same event."""
_ITEM_BITS = 32
_ITEM_MASK = 2**_ITEM_BITS - 1


class EventKeys(NamedTuple):
    """What identifies each of some events. An event lasts from its `time` to when it was known."""

    pair: Array
    """The user's number above the item's."""
    time: Times
    known_at: Times
    value: Floats
    type: Array
    """0 where there is none, which agrees with any."""

    @classmethod
    def of(cls, frame: pl.DataFrame, user: Rows, item: Rows) -> Self:
        has_types = "type" in frame.columns and frame["type"].count()
        return cls(
            pair=user.astype(np.int64) << _ITEM_BITS | item,
            time=frame["time"].to_numpy(writable=True),
            known_at=frame["known_at"].to_numpy(writable=True),
            value=frame["value"].to_numpy(writable=True),
            type=type_keys(frame["type"].to_list()) if has_types else np.zeros(len(frame), np.uint32),
        )

    @property
    def user(self) -> Rows:
        return (self.pair >> _ITEM_BITS).astype(np.int32)

    @property
    def item(self) -> Rows:
        return (self.pair & _ITEM_MASK).astype(np.int32)

    def take(self, rows: Array | slice) -> "EventKeys":
        return each_array(lambda column: column[rows], self)


class Digest:
    """Events in order of user, item and time. Each can be claimed once, by its twin from another source."""

    def __init__(self, keys: EventKeys, claimed: Array) -> None:
        self.keys = keys
        self.claimed = claimed
        self._longest = int((keys.known_at - keys.time).max(initial=0))

    @classmethod
    def of(cls, keys: EventKeys, claimed: Array) -> tuple[Self, Array]:
        """The digest, and the position among `keys` of each of its events."""
        order = np.lexsort((keys.time, keys.pair))
        return cls(keys.take(order), claimed[order]), order

    def claim(self, events: EventKeys, tolerance: Times) -> Array:
        """Let each event in turn claim the nearest free one with its user, item and outcome. Returns which did.

        With a tolerance of 0 the times must be equal. Otherwise the two events must last to within it of each other.
        """
        return _claim(self.keys, self.claimed, self._longest, events, tolerance)

    def of_user(self, user: int) -> Array:
        """The positions of a user's events."""
        start, stop = np.searchsorted(self.keys.pair, [user << _ITEM_BITS, (user + 1) << _ITEM_BITS])
        return start + np.flatnonzero(self.keys.pair[start:stop] & _ITEM_MASK)

    def has_unclaimed(self, users: Rows) -> Array:
        """Whether each of these users, in rising order, has an event that no twin has claimed."""
        if not len(users):
            return np.zeros(0, bool)
        start, stop = np.searchsorted(self.keys.pair, [int(users[0]) << _ITEM_BITS, int(users[-1] + 1) << _ITEM_BITS])
        pairs = self.keys.pair[start:stop][~self.claimed[start:stop]]
        return np.isin(users, pairs[pairs & _ITEM_MASK != 0] >> _ITEM_BITS)

    def erase(self, user: int, keep: Array) -> None:
        """Blank a user's events but those at these positions, at a cost that follows the user."""
        own = self.of_user(user)
        kept = own[len(own) - len(keep) :]  # blanks sort first
        for column in (*self.keys, self.claimed):
            values = column[keep]
            column[own] = 0
            column[kept] = values
        self.keys.pair[own] |= user << _ITEM_BITS

    def pack(self) -> Arrays:
        return {
            "pair": self.keys.pair,
            "time": self.keys.time,
            "known_at": self.keys.known_at,
            "value": self.keys.value,
            "type": self.keys.type,
            "claimed": self.claimed,
        }

    @classmethod
    def unpack(cls, arrays: Arrays) -> Self:
        keys = EventKeys(arrays["pair"], arrays["time"], arrays["known_at"], arrays["value"], arrays["type"])
        return cls(keys, arrays["claimed"])


@kernel
def _claim(held: EventKeys, claimed: Array, longest: int, events: EventKeys, tolerance: Times) -> Array:
    found = np.zeros(len(events.pair), np.bool_)
    for event in range(len(events.pair)):
        time = events.time[event]
        slack = tolerance[event]
        earliest = time - slack - longest if slack else time
        latest = events.known_at[event] + slack if slack else time
        middle = _first_from(held, events.pair[event], time)

        twin = -1
        for direction in (1, -1):
            place = middle if direction == 1 else middle - 1
            while 0 <= place < len(claimed) and held.pair[place] == events.pair[event]:
                if not earliest <= held.time[place] <= latest:
                    break
                if not claimed[place] and held.known_at[place] >= time - slack and _agree(held, place, events, event):
                    if twin < 0 or time - held.time[place] < held.time[twin] - time:
                        twin = place
                    break
                place += direction
        if twin >= 0:
            claimed[twin] = True
            found[event] = True
    return found


@step
def _first_from(held: EventKeys, pair: int, time: int) -> int:
    """The first position that is not before this pair at this time."""
    low = 0
    high = len(held.pair)
    while low < high:
        middle = (low + high) // 2
        if held.pair[middle] < pair or (held.pair[middle] == pair and held.time[middle] < time):
            low = middle + 1
        else:
            high = middle
    return low


@step
def _agree(held: EventKeys, place: int, events: EventKeys, event: int) -> bool:
    same_type = held.type[place] == events.type[event] or held.type[place] == 0 or events.type[event] == 0
    return same_type and held.value[place] == events.value[event]
