"""Scored items in order, and as a table."""

import operator
from collections.abc import Sequence

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Floats
from dayzero.base.kernels import kernel
from dayzero.errors import InputError

_POSITION_BITS = 32
_POSITION_MASK = 2**_POSITION_BITS - 1
_MAGNITUDE_MASK = 0x7FFFFFFF


def check_length(k: int) -> None:
    if k < 0:
        raise InputError(f"k is {k}. It cannot be negative.")


def best_first(scores: Floats, k: int) -> Array:
    """The positions of the k highest scores, best first. Ties keep their order."""
    check_length(k)
    keys = _sort_keys(scores)
    keys.sort()
    return keys[:k] & _POSITION_MASK


@kernel
def _sort_keys(scores: Floats) -> Array:
    """A score's bits above its position make one integer, which sorts far faster than a stable argsort."""
    keys = np.empty(len(scores), np.int64)
    for position, bits in enumerate(scores.view(np.int32)):
        descending = bits & _MAGNITUDE_MASK if bits < 0 else -np.int64(bits)
        keys[position] = descending << _POSITION_BITS | position
    return keys


def as_table(ids: Sequence[str], chosen: Array, scores: Floats) -> pl.DataFrame:
    """The ids at the chosen positions, beside their scores."""
    places = chosen.tolist()
    items = operator.itemgetter(*places)(ids) if len(places) > 1 else [ids[place] for place in places]
    return pl.Series("item", items, pl.String).to_frame().insert_column(1, pl.Series("score", scores))
