"""A set of pairs of a user and an item, of fixed size. When a bucket is full, its oldest pair is forgotten."""

import numpy as np

from dayzero.base.arrays import Array, Rows
from dayzero.base.hash_rng import scramble
from dayzero.base.kernels import kernel, step

_BUCKET = 4
_MOST_BUCKETS = 2**23


@kernel
def new_cache(pairs: int) -> Array:
    return np.zeros((min(pairs + 1, _MOST_BUCKETS), _BUCKET), np.uint32)


@kernel
def cache_of(user: int, items: Rows) -> Array:
    cache = new_cache(len(items))
    for item in items:
        add(cache, user, item)
    return cache


@step
def _locate(cache: Array, user: int, item: int) -> tuple[np.uint64, np.uint32]:
    """The pair's bucket and its key. Two items of one user never share a key."""
    key = np.uint32(scramble(1, user) ^ item)
    return np.uint64(np.uint32(key * np.uint32(0x9E3779B1))) * np.uint64(len(cache)) >> np.uint64(32), key


@step
def holds(cache: Array, user: int, item: int) -> bool:
    bucket, key = _locate(cache, user, item)
    found = False
    for slot in range(_BUCKET):
        found |= cache[bucket, slot] == key
    return found


@step
def add(cache: Array, user: int, item: int) -> None:
    if not holds(cache, user, item):
        bucket, key = _locate(cache, user, item)
        for slot in range(_BUCKET - 1, 0, -1):
            cache[bucket, slot] = cache[bucket, slot - 1]
        cache[bucket, 0] = key
