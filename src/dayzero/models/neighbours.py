"""A bounded, decaying record of which items follow or go with which.

Each row holds one item's neighbours, in buckets. A full bucket drops its weakest neighbour.
"""

from typing import Any

import numpy as np

from dayzero.base.arrays import Array
from dayzero.base.kernels import prefetch, step

BUCKET = 16
PRIOR_EVENTS = 3.0
"""Added to a row's events when its weights are turned into rates."""

_HEAD_BYTES = 16
_DECAY_EVERY = 1 / 16  # of a half-life


def row_dtype(size: int) -> np.dtype[Any]:
    """The record of a row with `size` neighbours, which is a multiple of `BUCKET`."""
    return np.dtype(
        [
            ("as_of", np.int64),  # when the weights were last decayed
            ("events", np.float64),  # of the row's own item, decayed like the weights
            ("item", np.int32, (size,)),
            ("follows", np.float32, (size,)),  # it came next, or very nearly
            ("near", np.float32, (size,)),  # it came a few actions before or after
            ("together", np.float32, (size,)),  # the same users had both at about the same time
        ]
    )


@step
def count_event(row: Any, time: int, half_life: float) -> None:
    """Count an event of the row's own item. Decay costs a pass over the row, so it is applied in steps."""
    half_lives = (time - row.as_of) / half_life
    if not row.events:
        row.as_of = time
    elif half_lives > _DECAY_EVERY:
        kept = np.float32(0.5**half_lives)
        for slot in range(len(row.item)):
            row.follows[slot] *= kept
            row.near[slot] *= kept
            row.together[slot] *= kept
        row.events *= kept
        row.as_of = time
    row.events += 1


@step
def _bucket(row: Any, serial: int) -> Any:
    """Its first slot. Slots are unsigned, which spares Numba's check for negative indices."""
    mixed = np.uint64(np.uint32(np.uint32(serial) * np.uint32(0x9E3779B1)))
    return (mixed * np.uint64(len(row.item) // BUCKET) >> np.uint64(32)) * np.uint64(BUCKET)


@step
def expect(table: Array, row: int, serial: int) -> None:
    """Start loading the bucket that `link` will need."""
    size = len(table[row].item)
    first: Any = _HEAD_BYTES + 4 * np.int64(_bucket(table[row], serial))
    for field in range(4):
        prefetch(table, row, first + field * 4 * size)
        prefetch(table, row, first + field * 4 * size + 4 * BUCKET - 1)


@step
def find(row: Any, item: int, serial: int) -> int:
    """The slot of a neighbour, or -1. `serial` is any number for it that follows from the log alone."""
    start = _bucket(row, serial)
    found = 0
    for offset in range(BUCKET):  # with no early exit, it compiles to SIMD
        found += (offset + 1) * (row.item[start + np.uint64(offset)] == item)
    return np.int64(start) + found - 1 if found else -1  # type: ignore[return-value]


@step
def _weakest(row: Any, serial: int) -> int:
    """Weights are never negative, so their bits sort as they do, and can carry a slot's offset in their lowest."""
    start = _bucket(row, serial)
    least = np.int32(2**31 - 1)
    for offset in range(BUCKET):
        bits = np.float32(row.together[start + np.uint64(offset)]).view(np.int32)
        least = min(least, np.int32(bits & -BUCKET | offset))
    return np.int64(start) + least % BUCKET  # type: ignore[return-value]


@step
def link(row: Any, item: int, serial: int, follows: float, near: float, together: float) -> None:
    """Add to a neighbour's weights, making room for it if need be."""
    slot = find(row, item, serial)
    if slot < 0:
        slot = _weakest(row, serial)
        row.item[slot] = item
        row.follows[slot] = row.near[slot] = row.together[slot] = 0
    row.follows[slot] += follows
    row.near[slot] += near
    row.together[slot] += together
