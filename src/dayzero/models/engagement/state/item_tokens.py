"""Each item's tokens as the learners hold them: its own, then the MinHash bands of its text."""

from collections.abc import Sequence

import numpy as np

from dayzero.base.arrays import Array, Rows
from dayzero.base.kernels import kernel
from dayzero.base.log import Tokens
from dayzero.data.options import Kind
from dayzero.models.engagement.state import minhash
from dayzero.models.engagement.state.affinity import GROUPS
from dayzero.models.engagement.state.tables import TOKEN, Tables


def slot_groups(slots: Sequence[Kind]) -> Array:
    """The affinity group of each slot, given the kind of each of an item's own."""
    names: list[str] = ["number" if kind in ("time", "vector") else kind for kind in slots]
    if "text" in slots:
        names += [f"minhash_{size}" for size in minhash.BANDS]
    return np.array([GROUPS.index(name) for name in names], np.uint8)


def store(tables: Tables, rows: Rows, tokens: Tokens) -> None:
    groups = tables.slot_groups
    own = tokens.key.shape[1]
    slots = np.zeros((len(rows), len(groups)), TOKEN)
    slots["group"] = groups
    slots["key"][:, :own] = tokens.key
    slots["value"][:, :own] = tokens.weight
    if len(groups) > own:
        words = tokens.key[:, groups[:own] == GROUPS.index("text")]
        slots["key"][:, own:] = minhash.band_keys(np.ascontiguousarray(words))
        slots["value"][:, own:] = minhash.TOKEN_VALUE
    _store_without_gaps(tables.item_tokens, rows, slots)


@kernel
def _store_without_gaps(item_tokens: Array, rows: Rows, slots: Array) -> None:
    for at in range(len(rows)):
        size = 0
        for slot in range(slots.shape[1]):
            item_tokens[rows[at], slot].key = 0
            if slots[at, slot].key:
                item_tokens[rows[at], size] = slots[at, slot]
                size += 1
