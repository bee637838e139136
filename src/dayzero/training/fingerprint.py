"""A name for all that decides a fit, so that it never resumes from the checkpoints of another."""

import itertools
import json
from importlib.metadata import version

import numpy as np
import xxhash

from dayzero.base.arrays import as_bytes, flat
from dayzero.training.numbered_log import NumberedLog


def fingerprint(log: NumberedLog, choices: list[object]) -> str:
    """`choices` are the options and settings, as values that JSON can hold."""
    metadata = [version("dayzero"), choices, len(log.users.ids), len(log.items.ids)]
    digest = xxhash.xxh3_64(json.dumps(metadata).encode())
    tables = [log.items.tokens, log.users.tokens, log.items.listed.published]
    for arrays in itertools.chain(tables, log.parts()):
        for array in flat(arrays):
            digest.update(as_bytes(np.ascontiguousarray(array)))
    return digest.hexdigest()
