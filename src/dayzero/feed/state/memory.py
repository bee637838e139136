"""What each user made of each token: a hashed table whose size is fixed at `fit`.

A slot holds its exact owner and token, so entries never mix. A full bucket drops the entry updated longest ago.
"""

from typing import Any

import numpy as np

from dayzero.arrays import Array, step
from dayzero.feed.state.chance import scramble

EVERYONE = 0
"""The owner of the weights that all users share."""
WAYS = 4
SLOT = np.dtype(
    [("owner", np.uint32), ("key", np.uint32), ("count", np.uint16), ("trend", np.int16), ("weight", np.float32)]
)
TREND_UNIT = 32_000


@step
def _bucket(memory: Array, owner: int, key: int) -> int:
    return (scramble(owner, key) * (len(memory) // WAYS) >> 32) * WAYS


@step
def find(memory: Array, owner: int, key: int) -> int:
    """The slot of this owner and token, or -1."""
    start = _bucket(memory, owner, key)
    for slot in range(start, start + WAYS):
        if memory[slot].key == key and memory[slot].owner == owner:
            return slot
    return -1


@step
def claim(memory: Array, owner: int, key: int) -> Any:
    """The entry of this owner and token, made if need be, and moved to the front of its bucket."""
    start, slot = _bucket(memory, owner, key), find(memory, owner, key)
    count, trend, weight = 0, 0, 0.0
    if slot < 0:
        slot = start + WAYS - 1
    else:
        count, trend, weight = memory[slot].count, memory[slot].trend, memory[slot].weight
    for moved in range(slot, start, -1):
        memory[moved] = memory[moved - 1]
    entry = memory[start]
    entry.owner, entry.key, entry.count, entry.trend, entry.weight = owner, key, count, trend, weight
    return entry
