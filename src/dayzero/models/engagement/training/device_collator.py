"""Batches that are assembled on a GPU."""

import torch

from dayzero.base.arrays import Tree, each_array
from dayzero.models.engagement.config import ModelConfig
from dayzero.models.engagement.training.collator import HostCollator
from dayzero.models.engagement.training.training_set import TrainingSet
from dayzero.models.neural.bags import Bag
from dayzero.models.neural.layers import Tensor
from dayzero.models.neural.scaler import FeatureScaler


class DeviceCollator(HostCollator):
    """The tokens and a whole block live on the device, so a step copies nothing to it."""

    def __init__(self, config: ModelConfig, data: TrainingSet, device: torch.device) -> None:
        self._device = device
        self._random = torch.Generator(device)
        super().__init__(config, data)

    def hold(self, tree: Tree) -> Tree:
        return each_array(lambda array: torch.as_tensor(array, device=self._device), tree)

    def _take(self, tree: Tree, rows: Tensor) -> Tree:
        return each_array(lambda tensor: tensor.index_select(0, rows), tree)

    def _distinct(self, item: Tensor, history: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows = torch.cat([item.new_zeros(1), item, history.reshape(-1)])
        items, places = rows.unique(return_inverse=True)
        _, item_places, history_places = places.int().split([1, len(item), history.numel()])
        return items, item_places, history_places.reshape(history.shape)

    def _standardised(self, features: Tensor, scaler: FeatureScaler) -> Tensor:
        held = features.float().clamp(scaler.low, scaler.high)
        return (held - scaler.mean) * scaler.factor

    def _tokens_after_dropout(self, items: Tensor, dropout: float, seed: int) -> Bag:
        tokens = self._take(self._item_tokens, items)
        self._random.manual_seed(seed)
        draws: Tensor = torch.rand(tokens.index.shape, generator=self._random, device=self._device)
        return Bag(tokens.index * (draws >= dropout), tokens.weight / (1 - dropout))
