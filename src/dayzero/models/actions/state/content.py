"""Items as TF-IDF vectors, and for each token, the latest items that have it and how such items have fared."""

import math
from collections.abc import Sequence

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.kernels import kernel, step
from dayzero.base.log import Tokens
from dayzero.data.options import Kind
from dayzero.models.actions.state.tables import CONTENT_KINDS, ActionTables

_PRIOR_ITEMS = 5


def slot_kinds(slots: Sequence[Kind]) -> Array:
    """For each of an item's token slots, its place in `CONTENT_KINDS`."""
    kinds = ["number" if kind in ("time", "vector") else kind for kind in slots]
    return np.array([CONTENT_KINDS.index(kind) for kind in kinds], np.uint8)


def rarities(items: Tokens, vocabulary: int) -> Floats:
    """Inverse document frequencies. A token outside the vocabulary counts as that of a single item."""
    frequencies = np.zeros(vocabulary, np.int64)
    for slot in items.index.T:
        frequencies += np.bincount(slot, minlength=vocabulary)
    frequencies[0] = 1
    return np.log1p(len(items.index) / np.maximum(frequencies, 1)).astype(np.float32)


@kernel
def store_tokens(tables: ActionTables, rows: Rows, tokens: Tokens) -> None:
    """Each kind of an item's tokens becomes a vector of length 1."""
    squares = np.zeros(len(CONTENT_KINDS))
    for place, row in enumerate(rows):
        stored = tables.tokens[row]
        squares[:] = 1e-12
        size = 0
        for slot, kind in enumerate(tables.slot_kinds):
            stored[slot].key = 0
            if tokens.key[place, slot]:
                stored[size].key = tokens.key[place, slot]
                stored[size].weight = tokens.weight[place, slot] * tables.rarity[tokens.index[place, slot]]
                stored[size].kind = kind
                squares[kind] += stored[size].weight ** 2
                size += 1
        for token in stored[:size]:
            token.weight /= math.sqrt(squares[token.kind])


@step
def token_row(tables: ActionTables, key: int) -> np.uint32:
    return np.uint32(key) % np.uint32(len(tables.postings))


@step
def post(tables: ActionTables, item: int) -> None:
    """Put an item first in the postings of each of its tokens."""
    for token in tables.tokens[item]:
        if not token.key:
            break
        put_first(tables.postings[token_row(tables, token.key)], item)


@kernel
def post_all(tables: ActionTables, items: Rows) -> None:
    for item in items:
        post(tables, item)


@step
def put_first(latest: Array, value: int) -> None:
    """Move a value to the front of a list. If it is new there, the last makes way."""
    leaving = 0
    while leaving < len(latest) - 1 and latest[leaving] != value:
        leaving += 1
    for place in range(leaving, 0, -1):
        latest[place] = latest[place - 1]
    latest[0] = value


@step
def count_appeal(tables: ActionTables, item: int) -> None:
    """Credit an item's tokens with the user that it has just gained."""
    users = tables.items[item].users
    gain = math.log(users / (users - 1)) if users > 1 else 0.0
    shared = tables.globals[0]
    shared.log_users += gain
    usual = shared.log_users / shared.items
    for token in tables.tokens[item]:
        if not token.key:
            break
        entry = tables.appeal[token_row(tables, token.key)]
        entry.items += users == 1
        entry.log_users += gain
        entry.log_ratio = (entry.log_users - usual * entry.items) / (entry.items + _PRIOR_ITEMS)


@step
def read_appeal(tables: ActionTables, item: int, out: Floats) -> None:
    """For each kind of token. It says how a new item will fare before anyone has chosen it."""
    for token in tables.tokens[item]:
        if not token.key:
            break
        out[token.kind] += token.weight * tables.appeal[token_row(tables, token.key)].log_ratio
