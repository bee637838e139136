"""Batches that are assembled on a GPU."""

import torch

from dayzero.base.arrays import Tree, each_array
from dayzero.models.engagement.episodes import TrainingSet
from dayzero.models.engagement.network.batches import Dealer
from dayzero.models.neural.bags import Bag
from dayzero.models.neural.layers import Tensor
from dayzero.models.neural.scaler import FeatureScaler


class DeviceDealer(Dealer):
    """The tokens and a whole block live on the device, so a step copies nothing to it."""

    def __init__(self, episodes: TrainingSet, run: int, dropout: float, device: torch.device) -> None:
        self._device, self._random = device, torch.Generator(device)
        super().__init__(episodes, run, dropout)

    def hold(self, tree: Tree) -> Tree:
        return each_array(lambda array: torch.as_tensor(array, device=self._device), tree)

    def _take(self, tree: Tree, rows: Tensor) -> Tree:
        return each_array(lambda tensor: tensor.index_select(0, rows), tree)

    def _distinct(self, item: Tensor, history: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        items, places = torch.cat([item.new_zeros(1), item, history.reshape(-1)]).unique(return_inverse=True)
        places = places[1:].int()
        return items, places[: len(item)], places[len(item) :].reshape(history.shape)

    def _standardised(self, signals: Tensor, scale: FeatureScaler) -> Tensor:
        return (signals.float().clamp(scale.low, scale.high) - scale.mean) * scale.factor

    def _thinned(self, items: Tensor, dropout: float, seed: int) -> Bag:
        index, weight = self._take(self.items, items)
        kept: Tensor = torch.rand(index.shape, generator=self._random.manual_seed(seed), device=self._device) >= dropout
        return Bag(index * kept, weight / (1 - dropout))
