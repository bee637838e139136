"""A name for all that decides a fit, so that it never resumes from the checkpoints of another."""

import itertools
import json
from collections.abc import Iterable
from importlib.metadata import version

import numpy as np
import xxhash

from dayzero.base.arrays import Array, as_bytes, flat
from dayzero.base.log import Log


def fingerprint(choices: list[object], tables: tuple[Array, ...], log: Iterable[Log]) -> str:
    """`choices` are the options and settings, as values that JSON can hold. `tables` describe the users and items."""
    metadata = [version("dayzero"), choices, [table.shape for table in tables]]
    digest = xxhash.xxh3_64(json.dumps(metadata).encode())
    for arrays in itertools.chain([tables], log):
        for array in flat(arrays):
            digest.update(as_bytes(np.ascontiguousarray(array)))
    return digest.hexdigest()
