"""How many users chose an item lately, at several half-lives, and the items that lead at each.

Counts decay in active time, which leaves out most of a long pause in the log. So a model that is fitted on last
year's export, or that comes back after an outage, still knows what was popular.
"""

import math
from typing import Any

import numpy as np

from dayzero.base.arrays import Array, Rows
from dayzero.base.kernels import step
from dayzero.base.units import NEVER, SECOND
from dayzero.models.actions.state.tables import HALF_LIVES, ActionTables

NEVER_SEEN = 22.0  # log seconds: about a century
TREND = 3
"""The half-life that stands for what is popular now."""

_COUNT_FLOOR = np.float32(0.02)


@step
def log_seconds(microseconds: int) -> float:
    return math.log(np.float32(1 + max(microseconds, 0) / SECOND))


@step
def active_time(tables: ActionTables, time: int) -> int:
    shared = tables.globals[0]
    return min(time, shared.newest + shared.longest_pause) - shared.paused


@step
def advance(tables: ActionTables, time: int) -> None:
    """Take note of an event at this time."""
    shared = tables.globals[0]
    if shared.events:
        shared.paused += max(time - shared.newest - shared.longest_pause, 0)
    shared.newest = max(shared.newest, time)
    shared.events += 1


@step
def _decay(elapsed: int, half_life: float) -> float:
    halvings = elapsed / half_life
    return math.exp(np.float32(-math.log(2) * halvings)) if halvings < 30 else 0.0


@step
def log_recent_users(tables: ActionTables, item: Any, life: int) -> float:
    """As of the newest event, whenever the query is."""
    shared = tables.globals[0]
    kept = _decay(shared.newest - shared.paused - item.as_of, shared.half_lives[life]) if item.serial else 0.0
    return math.log(np.float32(item.recent_users[life] * kept) + _COUNT_FLOOR)


@step
def log_popularity(item: Any) -> float:
    return math.log(item.users + np.float32(0.5))


@step
def born(tables: ActionTables, row: int) -> int:
    """The item's publication, or else its first event, or else `NEVER`."""
    if tables.published[row] == NEVER and tables.items[row].serial:
        return tables.items[row].first
    return tables.published[row]


@step
def log_age(tables: ActionTables, row: int, time: int) -> float:
    return 0.0 if born(tables, row) == NEVER else log_seconds(time - born(tables, row))


@step
def log_idle(tables: ActionTables, item: Any, time: int) -> float:
    return log_seconds(active_time(tables, time) - item.as_of) if item.serial else NEVER_SEEN


@step
def count_users(tables: ActionTables, row: int, time: int, users: float) -> None:
    """Add to an item's decayed counts. An event that arrives late is decayed to the time of the item's newest."""
    item = tables.items[row]
    elapsed = active_time(tables, time) - item.as_of
    item.as_of += max(elapsed, 0)
    item.last = max(item.last, time)
    for life in range(HALF_LIVES):
        half_life = tables.globals[0].half_lives[life]
        kept = _decay(abs(elapsed), half_life)
        if elapsed > 0:
            item.recent_users[life] = item.recent_users[life] * kept + users
        else:
            item.recent_users[life] += users * kept
        if users:
            # All counts decay alike, so this key orders them at any later time.
            key = math.log2(item.recent_users[life]) + item.as_of / half_life
            _promote(tables.popular[life], tables.popular_keys[life], row, key)


@step
def _promote(items: Rows, keys: Array, item: int, key: float) -> None:
    """Move an item up a sorted list, or into it."""
    last = len(items) - 1
    if key <= keys[last]:
        return
    leaving = last
    for place in range(len(items)):  # with no early exit, it compiles to SIMD
        leaving = min(leaving, place if items[place] == item else last)
    low = 0
    high = leaving
    while low < high:
        middle = (low + high) // 2
        if keys[middle] < key:
            high = middle
        else:
            low = middle + 1
    _insert(items, low, leaving, item)
    _insert(keys, low, leaving, key)


@step
def _insert(values: Array, place: int, leaving: int, value: float) -> None:
    for moved in range(leaving - place):
        values[np.uint64(leaving - moved)] = values[np.uint64(leaving - moved - 1)]
    values[place] = value
