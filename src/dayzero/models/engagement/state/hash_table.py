"""Hashed tables whose size is fixed at `fit`, so memory is bounded however many users and tokens there are.

An entry holds its exact owner and key, so entries never mix. A full bucket drops the entry that was
updated longest ago. The last two entries of a table are a spare and a blank.
"""

from typing import Any

import numpy as np

from dayzero.base.arrays import Array, Arrays
from dayzero.base.kernels import CACHE_LINE, prefetch, step

_WAYS = np.uint64(4)
_HALF = np.uint64(32)
_SPARE = -2
ENTRY_HEAD = [("owner", np.uint32), ("key", np.uint32)]


def new_table(entries: int, entry: np.dtype[Any]) -> Array:
    return _aligned_zeros(entries + -entries % int(_WAYS) + 2, entry)


def pack(table: Array, keep: Array | bool = True) -> Arrays:
    """The entries for which `keep` is true, as bytes. A table that is mostly in use is not copied if it need not be."""
    filled = table["key"] != 0
    used = filled & keep
    rows = table.view(np.uint8).reshape(len(table), table.itemsize)
    if used.mean() >= 0.5 and np.array_equal(used, filled):
        return {"used": np.ones(len(table), bool), "entries": rows.reshape(-1)}
    return {"used": used, "entries": rows.compress(used, axis=0).reshape(-1)}


def unpack(arrays: Arrays, entry: np.dtype[Any]) -> Array:
    table = _aligned_zeros(len(arrays["used"]), entry)
    table[arrays["used"]] = arrays["entries"].view(entry)
    return table


def _aligned_zeros(size: int, entry: np.dtype[Any]) -> Array:
    """Starts on a cache line, so that a bucket costs as few misses as it can."""
    space = np.zeros(size * entry.itemsize + CACHE_LINE, np.uint8)
    start = -space.ctypes.data % CACHE_LINE
    return space[start : start + size * entry.itemsize].view(entry)


@step
def _bucket(table: Array, owner: int, key: int) -> Any:
    """Places are unsigned, which spares Numba's check for negative indices."""
    mixed = (np.uint64(owner) << _HALF | np.uint64(key)) * np.uint64(0x9E3779B97F4A7C15)
    return ((mixed >> _HALF) * (np.uint64(len(table)) // _WAYS) >> _HALF) * _WAYS


@step
def _place(table: Array, start: Any, owner: int, key: int) -> Any:
    for place in range(start, start + _WAYS):
        if table[place].key == key and table[place].owner == owner:
            return place
    return np.uint64(len(table) - 1)


@step
def prefetch_key(table: Array, owner: int, key: int) -> None:
    """Start loading the bucket of this key."""
    prefetch(table, _bucket(table, owner, key), 0)


@step
def find(table: Array, owner: int, key: int) -> Any:
    """The entry of this owner and key, or the blank one."""
    return table[_place(table, _bucket(table, owner, key), owner, key)]


@step
def find_unforeseen(table: Array, owner: int, key: int) -> Any:
    """The same with no branch, for keys that are there about as often as not, in buckets of one cache line."""
    start = _bucket(table, owner, key)
    wanted = np.uint64(key) << _HALF | np.uint64(owner)
    place = np.uint64(len(table) - 1)
    for way in range(_WAYS):
        entry = table[start + way]
        held = np.uint64(entry.key) << _HALF | np.uint64(entry.owner)
        place = start + way if held == wanted else place
    return table[place]


@step
def claim(table: Array, owner: int, key: int) -> Any:
    """The entry of this owner and key, made if need be, and moved to the front of its bucket."""
    start = _bucket(table, owner, key)
    place = _place(table, start, owner, key)
    if place != start:
        table[_SPARE] = table[place]
        leaving = min(np.int64(place), np.int64(start + _WAYS) - 1)
        for moved in range(leaving, np.int64(start), -1):
            table[moved] = table[moved - 1]
        table[start] = table[_SPARE]
        table[start].owner = owner
        table[start].key = key
    return table[start]
