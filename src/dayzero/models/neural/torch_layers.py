"""The layers in PyTorch, with weights that appear on first use."""

from typing import Any

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from dayzero.models.neural import bags
from dayzero.models.neural.layers import Layers, Tensor


class _Pool(torch.autograd.Function):
    """`embedding_bag` by another route: its backward pass on a CPU sorts the indices, which would dominate a step."""

    @staticmethod
    def forward(context: Any, table: Tensor, index: Tensor, weight: Tensor) -> Tensor:
        context.arrays = [each.detach().contiguous().numpy() for each in (table, index, weight)]
        return torch.from_numpy(bags.pool(*context.arrays))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, Tensor]:
        table, index, weight = context.arrays
        _, _, weight_is_learned = context.needs_input_grad
        gradient = gradients[0].contiguous().numpy()
        by_table = np.zeros_like(table)
        bags.pool_table_gradient(gradient, index, weight, by_table)
        by_weight = np.zeros_like(weight)
        if weight_is_learned:
            bags.pool_weight_gradient(gradient, index, table, by_weight)
        return torch.from_numpy(by_table), None, torch.from_numpy(by_weight)


class TorchLayers(Layers):
    """For a CPU."""

    xp = torch

    def __init__(self, seed: int, device: torch.device) -> None:
        super().__init__({})
        self._random = np.random.default_rng(seed)
        self._device = device

    def weight(self, name: str, shape: tuple[int, ...] = (), start: float = 0, spread: float = 0) -> Tensor:
        if name not in self.weights:
            drawn = self._random.normal(start, spread, shape)
            weight = torch.tensor(drawn, dtype=torch.float32, device=self._device)
            self.weights[name] = weight.requires_grad_()
        return self.weights[name]

    def relu(self, x: Tensor) -> Tensor:
        return x.relu_()

    def rows(self, table: Tensor, index: Tensor) -> Tensor:
        return self.pool(table, index[:, None], table.new_ones(len(index), 1))

    def pool(self, table: Tensor, index: Tensor, weight: Tensor) -> Tensor:
        return _Pool.apply(table, index, weight)  # type: ignore[no-untyped-call]


class DeviceLayers(TorchLayers):
    """For a GPU: only PyTorch's own operations."""

    def pool(self, table: Tensor, index: Tensor, weight: Tensor) -> Tensor:
        if not index.shape[1]:  # which `embedding_bag` refuses
            index = index.new_zeros(len(index), 1)
            weight = weight.new_zeros(len(index), 1)
        return embedding_bag(index, table.float(), mode="sum", per_sample_weights=weight.float(), padding_idx=0)
