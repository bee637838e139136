"""Training rows: each impression with what State knew at its moment, dealt out in batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dayzero.arrays import Array, Floats, Rows, kernel
from dayzero.engine import Queries, Tokens
from dayzero.feed.network.bags import Bag
from dayzero.feed.network.design import Inputs
from dayzero.feed.state.chance import uniform
from dayzero.feed.state.tables import Reading


class Examples(NamedTuple):
    """What to learn from, in time order."""

    queries: Queries
    label: Floats
    offset: Floats
    """Added to the logit in training alone. It undoes the bias of having sampled the negatives."""


class Batch(NamedTuple):
    """The batch's distinct items, so that F runs once for each, and inputs that point into them."""

    items: Rows
    tokens: Bag
    inputs: Inputs
    label: Floats
    offset: Floats


@dataclass
class Episodes:
    examples: Examples
    reading: Reading
    item_tokens: Tokens
    user_tokens: Tokens

    def inputs(self, rows: Array) -> Inputs:
        queries, user = self.examples.queries, self.examples.queries.user[rows]
        return Inputs(
            queries.item[rows],
            self.reading.history.take(rows, axis=0),
            self.reading.user.take(rows, axis=0),
            self.reading.pair.take(rows, axis=0),
            user,
            Bag(self.user_tokens.index.take(user, axis=0), self.user_tokens.weight.take(user, axis=0)),
            Bag(queries.context.index.take(rows, axis=0), queries.context.weight.take(rows, axis=0)),
        )

    def shuffled(self, rows: Array, block: int, random: np.random.Generator) -> Array:
        """The rows in random order, but with runs of one user's consecutive rows kept together.

        Such rows share nearly all their history, so a batch holds a few distinct items a row, not 2k.
        """
        by_user = rows[np.argsort(self.examples.queries.user[rows], kind="stable")]
        blocks = np.arange(-random.integers(block), len(rows), block)
        positions = (random.permutation(blocks)[:, None] + np.arange(block)).ravel()
        return by_user[positions[(positions >= 0) & (positions < len(rows))]]

    def batches(self, order: Array, size: int, dropout: float, random: np.random.Generator) -> Iterator[Batch]:
        places = np.zeros(len(self.item_tokens.index), np.int32)
        for rows in np.array_split(order, max(round(len(order) / size), 1)):
            inputs = self.inputs(rows)
            items = _renumber(inputs.item, inputs.history.reshape(-1), places)
            tokens = Bag(*_thinned(self.item_tokens, items, dropout, int(random.integers(2**62))))
            yield Batch(items, tokens, inputs, self.examples.label[rows], self.examples.offset[rows])


@kernel
def _renumber(candidates: Rows, history: Rows, places: Rows) -> Rows:
    """Replace item rows by places in the list of distinct items that is returned. 0 stays 0."""
    distinct, size = np.zeros(len(candidates) + len(history) + 1, np.int32), 1
    for rows in (candidates, history):
        for at in range(len(rows)):
            item = rows[at]
            if item and not places[item]:
                places[item], distinct[size] = size, item
                size += 1
            rows[at] = places[item]
    for at in range(size):
        places[distinct[at]] = 0
    return distinct[:size]


@kernel
def _thinned(tokens: Tokens, items: Rows, dropout: float, seed: int) -> tuple[Rows, Floats]:
    """These items' tokens, less a random share, moved to the left so that pooling meets no gaps."""
    shape = len(items), tokens.index.shape[1]
    index, weight, boost = (np.zeros(shape, np.int32), np.zeros(shape, np.float32), np.float32(1 / (1 - dropout)))
    for row in range(len(items)):
        item, size = np.uint32(items[row]), np.uint32(0)
        for slot in range(shape[1]):
            if tokens.index[item, slot]:
                index[row, size], weight[row, size] = (tokens.index[item, slot], tokens.weight[item, slot] * boost)
                size += np.uint32(uniform(seed, row * shape[1] + slot) >= dropout)
        if size < shape[1]:
            index[row, size] = 0
    return index, weight
