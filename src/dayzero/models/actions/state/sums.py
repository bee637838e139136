"""A small hash table from keys to records, made for one query."""

from typing import Any, NamedTuple

import numpy as np

from dayzero.base.arrays import Array, Rows
from dayzero.base.kernels import kernel, step


class Sums(NamedTuple):
    slots: Rows
    """Places in `records`, by hash, with 0 for none. The first counts the places in use."""
    records: Array
    """Each has a `key`. The first is blank."""


@kernel
def new_slots(capacity: int) -> Rows:
    size = 16
    while size < 2 * capacity:
        size *= 2
    return np.zeros(size + 1, np.int32)


@step
def _slot(sums: Sums, key: int) -> Any:
    """Places are unsigned, which spares Numba's check for negative indices."""
    size = np.uint64(len(sums.slots) - 1)
    one = np.uint64(1)
    slot = (np.uint64(np.uint32(np.uint32(key) * np.uint32(0x9E3779B1))) * size >> np.uint64(32)) + one
    while sums.slots[slot] and sums.records[np.uint32(sums.slots[slot])].key != key:
        slot = (slot & (size - one)) + one
    return slot


@step
def find(sums: Sums, key: int) -> Any:
    """The record of this key, or the blank one."""
    return sums.records[np.uint32(sums.slots[_slot(sums, key)])]


@step
def claim(sums: Sums, key: int) -> Any:
    """The record of this key, which starts out blank."""
    slot = _slot(sums, key)
    if not sums.slots[slot]:
        sums.slots[0] += 1
        place = np.uint32(sums.slots[0])
        sums.slots[slot] = place
        sums.records[place] = sums.records[0]
        sums.records[place].key = key
    return sums.records[np.uint32(sums.slots[slot])]


@kernel
def in_use(sums: Sums) -> Array:
    return sums.records[1 : sums.slots[0] + 1]
