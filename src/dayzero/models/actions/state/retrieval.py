"""Retrieve candidates from a few small sources, at a cost that does not grow with the catalogue."""

from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.kernels import allocating_step, kernel, step
from dayzero.models.actions.state import pair_cache, sums
from dayzero.models.actions.state.content import token_row
from dayzero.models.actions.state.profile import Profile
from dayzero.models.actions.state.sums import Sums
from dayzero.models.actions.state.tables import ActionTables

CANDIDATE = np.dtype([("key", np.uint32), ("rank", np.int32)])
"""An item, and its best place in any source, counting from 1."""

# How many items each source gives.
_AFTER_LATEST = 48
_WITH_HISTORY = 80
_POPULAR = (12, 16, 24, 32, 48, 48)  # at each half-life
_NEWEST = 16
_NEW_AND_ALIKE = 12
_ALIKE = 24
_OWN = 64
_MOST = _AFTER_LATEST + _WITH_HISTORY + sum(_POPULAR) + _NEWEST + _NEW_AND_ALIKE + _ALIKE + _OWN

NEW_ITEMS = 96  # of the newest items are compared with the user's tastes
_TASTES = 12  # of the user's tokens are looked up in the postings


class _Search(NamedTuple):
    user: int
    seen: Array
    places: Sums
    found: Sums


@kernel
def retrieve(tables: ActionTables, user: int, profile: Profile, arrivals: Rows, seen: Array, depth: int) -> Array:
    """Candidates, as records. Each source gives `depth` times its usual number.

    `arrivals` lists the items so far, oldest first. The user's history is one source. The others pass over it,
    and over the items in the pair cache `seen`.
    """
    found = Sums(sums.new_slots(_MOST * depth), np.zeros(_MOST * depth + 1, CANDIDATE))
    search = _Search(user, seen, profile.places, found)
    _take_neighbours(search, profile, depth)
    for life in range(len(_POPULAR)):
        _take(search, tables.popular[life], _POPULAR[life] * depth)
    _take_new(search, tables, profile, arrivals[::-1][: NEW_ITEMS * depth].copy(), depth)
    _take_alike(search, tables, profile, depth)
    for place in range(min(len(profile.history), _OWN * depth)):
        _add(found, profile.history[place].item, place + 1)
    return sums.in_use(found)


@allocating_step
def _take_neighbours(search: _Search, profile: Profile, depth: int) -> None:
    neighbours = sums.in_use(profile.neighbours)
    items = np.empty(len(neighbours), np.int32)
    after_latest = np.empty(len(neighbours), np.float32)
    with_history = np.empty(len(neighbours), np.float32)
    for place, total in enumerate(neighbours):
        items[place] = total.key
        after_latest[place] = total.quick + np.float32(0.1) * total.steady
        with_history[place] = total.all + total.steady + total.segment
    _take(search, _best(search, items, after_latest, _AFTER_LATEST * depth), _AFTER_LATEST * depth)
    _take(search, _best(search, items, with_history, _WITH_HISTORY * depth), _WITH_HISTORY * depth)


@allocating_step
def _take_new(search: _Search, tables: ActionTables, profile: Profile, newest: Rows, depth: int) -> None:
    match = np.zeros(len(newest), np.float32)
    for place, item in enumerate(newest):
        for token in tables.tokens[item]:
            if not token.key:
                break
            match[place] += sums.find(profile.tastes, token.key).all * token.weight
    _take(search, newest, _NEWEST * depth)
    _take(search, _best(search, newest, match, _NEW_AND_ALIKE * depth), _NEW_AND_ALIKE * depth)


@allocating_step
def _take_alike(search: _Search, tables: ActionTables, profile: Profile, depth: int) -> None:
    """The latest items that have one of the tokens which say most about the user."""
    tastes = sums.in_use(profile.tastes)
    keys = np.empty(len(tastes), np.int32)
    strengths = np.empty(len(tastes), np.float32)
    for place, taste in enumerate(tastes):
        keys[place] = taste.key
        strengths[place] = taste.quick + 2 * taste.last
    strongest = _best(search, keys, strengths, _TASTES * depth)
    items = np.zeros((len(strongest), tables.postings.shape[1]), np.int32)
    for place, key in enumerate(strongest):
        for slot, item in enumerate(tables.postings[token_row(tables, key)]):
            items[place, slot] = item if key else 0
    _take(search, items.reshape(-1), _ALIKE * depth)


@step
def _is_open(search: _Search, item: int) -> bool:
    if not item or sums.find(search.places, item).history:
        return False
    return not pair_cache.holds(search.seen, search.user, item)


@step
def _add(found: Sums, item: int, rank: int) -> None:
    candidate = sums.claim(found, item)
    candidate.rank = min(candidate.rank, rank) if candidate.rank else rank


@allocating_step
def _take(search: _Search, items: Rows, count: int) -> None:
    """The first `count` of a source's items that are open to the user."""
    taken = 0
    for item in items:
        if taken == count:
            break
        if _is_open(search, item):
            taken += 1
            _add(search.found, item, taken)


@allocating_step
def _best(search: _Search, keys: Rows, values: Floats, count: int) -> Rows:
    """The open keys with the highest positive values, best first, and then zeros."""
    best = np.zeros(count, np.int32)
    best_values = np.zeros(count, np.float32)
    for place, value in enumerate(values):
        if value > best_values[count - 1] and _is_open(search, keys[place]):
            slot = count - 1
            while slot and best_values[slot - 1] < value:
                best[slot] = best[slot - 1]
                best_values[slot] = best_values[slot - 1]
                slot -= 1
            best[slot] = keys[place]
            best_values[slot] = value
    return best
