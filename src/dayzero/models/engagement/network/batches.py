"""Deal a block's rows out in batches, in the host's memory. `device.DeviceDealer` does the same on a GPU."""

from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Floats, Rows, Tree, each_array
from dayzero.base.hash_rng import uniform
from dayzero.base.kernels import kernel
from dayzero.models.engagement.episodes import Block, TrainingSet
from dayzero.models.engagement.network.design import Inputs
from dayzero.models.neural.bags import Bag
from dayzero.models.neural.layers import Tensor
from dayzero.models.neural.scaler import FeatureScaler


class Batch(NamedTuple):
    """The batch's distinct items, so that F runs once for each, and inputs that point into them."""

    items: Tensor
    tokens: Bag
    inputs: Inputs
    label: Tensor
    offset: Tensor


class Dealer:
    def __init__(self, episodes: TrainingSet, run: int, dropout: float) -> None:
        self._run, self._dropout = run, dropout
        self.items, self.users = self.hold(episodes.items), self.hold(episodes.users)
        self._scales = [self.hold(scale) for scale in episodes.scales]
        self._places = np.zeros(len(episodes.items.index), np.int32)

    def hold(self, tree: Tree) -> Tree:
        """Put arrays where batches are assembled."""
        return tree

    def shuffled(self, block: Block, random: np.random.Generator) -> Tensor:
        return block.shuffled(self._run, random)

    def batch(self, block: Block, rows: Tensor, seed: int | None) -> Batch:
        dropout, seed = (0.0, 0) if seed is None else (self._dropout, seed)
        user, item, context, (history, *signals), label, offset = self._take(block, rows)
        items, item, history = self._distinct(item, history)
        user_signals, pair_signals = map(self._standardised, signals, self._scales)
        inputs = Inputs(item, history, user_signals, pair_signals, user, self._take(self.users, user), context)
        return Batch(items, self._thinned(items, dropout, seed), inputs, label, offset)

    def _take(self, tree: Tree, rows: Tensor) -> Tree:
        return each_array(lambda array: array.take(rows, axis=0), tree)

    def _distinct(self, item: Tensor, history: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The distinct item rows, led by the blank one, and both arguments as places in that list."""
        return _renumber(item, history.reshape(-1), self._places), item, history

    def _standardised(self, signals: Tensor, scale: FeatureScaler) -> Tensor:
        signals = signals.astype(np.float32, copy=False)
        scale.standardise(signals)
        return signals

    def _thinned(self, items: Tensor, dropout: float, seed: int) -> Bag:
        """These items' tokens, less a random share."""
        return Bag(*_thinned(self.items, items, dropout, seed))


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
def _thinned(tokens: Bag, items: Rows, dropout: float, seed: int) -> tuple[Rows, Floats]:
    """What is kept is moved to the left so that pooling meets no gaps."""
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
