"""Hashed tables whose size is fixed at `fit`, so memory is bounded however many users and tokens there are.

An entry holds its exact owner and key, so entries never mix. A full bucket drops the entry that was
updated longest ago. The last two entries of a table are a spare and a blank.
"""

from typing import Any

import numpy as np

from dayzero.base.arrays import Array
from dayzero.base.kernels import CACHE_LINE, prefetch, step

_WAYS, _HALF = np.uint64(4), np.uint64(32)
ENTRY_HEAD = [("owner", np.uint32), ("key", np.uint32)]


def new_table(entries: int, entry: np.dtype[Any]) -> Array:
    return aligned_zeros(entries + -entries % int(_WAYS) + 2, entry)


def aligned_zeros(size: int, entry: np.dtype[Any]) -> Array:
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
def expect(table: Array, owner: int, keys: Array) -> None:
    """Start loading the buckets of these keys."""
    for token in range(len(keys)):
        prefetch(table, _bucket(table, owner, keys[token]), 0)


@step
def find(table: Array, owner: int, key: int) -> Any:
    """The entry of this owner and key, or the blank one."""
    return table[_place(table, _bucket(table, owner, key), owner, key)]


@step
def claim(table: Array, owner: int, key: int) -> Any:
    """The entry of this owner and key, made if need be, and moved to the front of its bucket."""
    start, spare = _bucket(table, owner, key), len(table) - 2
    place = _place(table, start, owner, key)
    if place != start:
        table[spare] = table[place]
        for moved in range(min(np.int64(place), np.int64(start + _WAYS) - 1), np.int64(start), -1):
            table[moved] = table[moved - 1]
        table[start] = table[spare]
        table[start].owner, table[start].key = owner, key
    return table[start]
