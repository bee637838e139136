"""Make batches of a block's rows, in the host's memory. `DeviceCollator` does the same on a GPU."""

from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows, Tree, each_array
from dayzero.base.hash_rng import uniform
from dayzero.base.kernels import kernel
from dayzero.models.engagement.config import HeadInputs, ModelConfig
from dayzero.models.engagement.training.training_set import TrainingRows, TrainingSet, shuffled_in_runs
from dayzero.models.neural.bags import Bag
from dayzero.models.neural.layers import Tensor
from dayzero.models.neural.scaler import FeatureScaler


class TrainingBatch(NamedTuple):
    """The batch's distinct items, so that F runs once for each, and inputs that point into them."""

    items: Tensor
    tokens: Bag
    inputs: HeadInputs
    label: Tensor
    offset: Tensor


class HostCollator:
    def __init__(self, config: ModelConfig, data: TrainingSet) -> None:
        self._settings = config.settings
        self._item_tokens = self.hold(data.item_tokens)
        self._user_tokens = self.hold(data.user_tokens)
        self._scalers = self.hold(data.scalers)
        self._places = np.zeros(len(data.item_tokens.index), np.int32)

    def shuffled(self, block: TrainingRows, random: np.random.Generator) -> Array:
        return shuffled_in_runs(block.user, self._settings.block, random)

    def hold(self, tree: Tree) -> Tree:
        return tree

    def batch(self, block: TrainingRows, rows: Tensor, seed: int | None) -> TrainingBatch:
        chosen = self._take(block, rows)
        items, item_places, history_places = self._distinct(chosen.item, chosen.features.history)
        inputs = HeadInputs(
            item=item_places,
            history=history_places,
            user_features=self._standardised(chosen.features.user, self._scalers.user),
            pair_features=self._standardised(chosen.features.pair, self._scalers.pair),
            user=chosen.user,
            user_tokens=self._take(self._user_tokens, chosen.user),
            context=chosen.context,
        )
        dropout = 0.0 if seed is None else self._settings.token_dropout
        tokens = self._tokens_after_dropout(items, dropout, seed or 0)
        return TrainingBatch(items, tokens, inputs, chosen.label, chosen.offset)

    def _take(self, tree: Tree, rows: Tensor) -> Tree:
        return each_array(lambda array: array.take(rows, axis=0), tree)

    def _distinct(self, item: Tensor, history: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The distinct item rows, led by the blank one, and both arguments as places in that list."""
        items = _renumber(item, history.reshape(-1), self._places)
        return items, item, history

    def _standardised(self, features: Tensor, scaler: FeatureScaler) -> Tensor:
        features = features.astype(np.float32, copy=False)
        scaler.standardise(features)
        return features

    def _tokens_after_dropout(self, items: Tensor, dropout: float, seed: int) -> Bag:
        return Bag(*_drop_tokens(self._item_tokens, items, dropout, seed))


@kernel
def _renumber(candidates: Rows, history: Rows, places: Rows) -> Rows:
    """Replace item rows by places in the list of distinct items that is returned. 0 stays 0.

    `places` has a 0 for each item, before and after.
    """
    distinct = np.zeros(len(candidates) + len(history) + 1, np.int32)
    size = 1
    for rows in (candidates, history):
        for at in range(len(rows)):
            item = rows[at]
            if item and not places[item]:
                places[item] = size
                distinct[size] = item
                size += 1
            rows[at] = places[item]
    for at in range(size):
        places[distinct[at]] = 0
    return distinct[:size]


@kernel
def _drop_tokens(tokens: Bag, items: Rows, dropout: float, seed: int) -> tuple[Rows, Floats]:
    """What is kept is moved to the left so that pooling meets no gaps."""
    width = tokens.index.shape[1]
    index = np.zeros((len(items), width), np.int32)
    weight = np.zeros((len(items), width), np.float32)
    boost = np.float32(1 / (1 - dropout))
    for row in range(len(items)):
        item = np.uint32(items[row])
        size = np.uint32(0)
        for slot in range(width):
            if tokens.index[item, slot]:
                index[row, size] = tokens.index[item, slot]
                weight[row, size] = tokens.weight[item, slot] * boost
                size += np.uint32(uniform(seed, row * width + slot) >= dropout)
        if size < width:
            index[row, size] = 0
    return index, weight
