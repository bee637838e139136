"""Give hashes small numbers, so that a kernel can count them in a plain array."""

import numpy as np

from dayzero.base.arrays import Array, Rows
from dayzero.base.kernels import kernel


@kernel
def key_numbers(keys: Array) -> Rows:
    """For each key, the position at which it first comes."""
    size = 2
    while size < 2 * len(keys):
        size *= 2
    firsts = np.full(size, -1, np.int32)
    numbers = np.empty(len(keys), np.int32)
    for position, key in enumerate(keys):
        slot = np.int64(key) & (size - 1)
        while firsts[slot] >= 0 and keys[firsts[slot]] != key:
            slot = (slot + 1) & (size - 1)
        if firsts[slot] < 0:
            firsts[slot] = position
        numbers[position] = firsts[slot]
    return numbers
