"""Named layers over a dict of weights. This class runs them in NumPy; `TorchLayers` runs them in PyTorch."""

from typing import Any

import numpy as np

from dayzero.models.neural import bags

Tensor = Any
"""A NumPy array or a PyTorch tensor. The networks use only what the two spell alike."""


class Layers:
    xp: Any = np
    """The array library, for what the methods here do not cover."""
    training = False
    """Whether gradients are being taken. False in validation and in serving."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        self.weights = weights

    def weight(self, name: str, shape: tuple[int, ...] = (), start: float = 0, spread: float = 0) -> Tensor:
        """A weight by name. In training, first use draws it from a normal distribution."""
        return self.weights[name]

    def relu(self, x: Tensor) -> Tensor:
        return x.clip(0, np.inf, out=x)  # more than twice as fast as `maximum`

    def rows(self, table: Tensor, index: Tensor) -> Tensor:
        return table.take(index, axis=0)

    def pool(self, table: Tensor, index: Tensor, weight: Tensor) -> Tensor:
        return bags.pool(table, index, weight)

    def dot(self, left: Tensor, right: Tensor) -> Tensor:
        """Row by row, as [n, 1]. `right` may be a single row."""
        return left @ right.T if len(right) == 1 else (left * right).sum(-1)[:, None]

    def join(self, *parts: Tensor) -> Tensor:
        return self.xp.concatenate(parts, axis=-1)

    def linear(self, name: str, x: Tensor, width: int, gain: float = 1) -> Tensor:
        size = x.shape[-1]
        return x @ self.weight(name, (size, width), spread=gain / max(size, 1) ** 0.5)

    def linear_of_two(self, name: str, left: Tensor, right: Tensor, width: int, gain: float = 1) -> Tensor:
        """`linear` of the two side by side, without copying them there."""
        size = left.shape[-1] + right.shape[-1]
        weight = self.weight(name, (size, width), spread=gain / size**0.5)
        product = left @ weight[: left.shape[-1]]
        product += right @ weight[left.shape[-1] :]
        return product

    def affine(self, name: str, x: Tensor, width: int, gain: float = 1) -> Tensor:
        return self.linear(name, x, width, gain) + self.weight(f"{name}.bias", (width,))

    def embed(self, name: str, bag: bags.Bag, vocabulary: int, width: int) -> Tensor:
        """A linear layer over one-hot tokens."""
        return self.pool(self.weight(name, (vocabulary, width), spread=0.05), bag.index, bag.weight)
