"""A trained network, served with NumPy."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.kernels import kernel
from dayzero.base.log import Tokens
from dayzero.models.engagement.network import paper
from dayzero.models.engagement.network.auto import auto
from dayzero.models.engagement.network.bags import Bag
from dayzero.models.engagement.network.design import Inputs, NetworkConfig
from dayzero.models.engagement.network.layers import Layers, Tensor

HEADS: dict[str, Callable[[Layers, NetworkConfig, Tensor, Inputs], Tensor]] = {
    "auto": auto,
    "lwa": paper.lwa,
    "lwa-star": paper.lwa_star,
    "nlba": paper.nlba,
    "base": paper.base,
    "mf": paper.mf,
    "mf-deep": paper.mf,
}


class Scale(NamedTuple):
    """Standardises signals, and holds them within what training saw, so that a far-off moment is harmless."""

    low: Floats
    high: Floats
    mean: Floats
    factor: Floats

    @classmethod
    def fit(cls, sample: Floats) -> Self:
        mean, spread = sample.mean(0, np.float64), sample.std(0, np.float64)
        # The floor keeps a signal that hardly varies from being blown up into noise.
        factor = 1 / np.maximum(spread, 0.05)
        low, high = np.maximum(sample.min(0), mean - 8 / factor), np.minimum(sample.max(0), mean + 8 / factor)
        return cls(*(part.astype(np.float32) for part in (low, high, mean, factor)))


@kernel
def standardise(signals: Floats, low: Floats, high: Floats, mean: Floats, factor: Floats) -> None:
    for row in range(signals.shape[0]):
        for column in range(signals.shape[1]):
            held = min(max(signals[row, column], low[column]), high[column])
            signals[row, column] = (held - mean[column]) * factor[column]


class Network:
    def __init__(self, design: NetworkConfig, weights: dict[str, Array], scales: tuple[Scale, Scale]) -> None:
        self.design, self.layers, self.scales = design, Layers(weights), scales

    def item_vectors(self, rows: Rows, tokens: Tokens) -> Floats:
        return paper.item_network(self.layers, self.design, Bag(tokens.index, tokens.weight), rows)

    def logits(self, vectors: Floats, inputs: Inputs) -> Floats:
        """Uses up the inputs' signals."""
        standardise(inputs.user_signals, *self.scales[0])
        if inputs.pair_signals.size:
            standardise(inputs.pair_signals, *self.scales[1])
        members = HEADS[self.design.name](self.layers, self.design, vectors, inputs)
        return members[:, 0] if members.shape[1] == 1 else members.mean(axis=1)

    def forget(self, user: int) -> None:
        if "users" in self.layers.weights and user < self.design.sizes.users:
            self.layers.weights["users"][user] = 0

    def pack(self) -> dict[str, Array]:
        scales = {f"scale.{number}": np.stack(scale) for number, scale in enumerate(self.scales)}
        return self.layers.weights | scales

    @classmethod
    def unpack(cls, design: NetworkConfig, arrays: dict[str, Any]) -> Self:
        return cls(design, arrays, (Scale(*arrays.pop("scale.0")), Scale(*arrays.pop("scale.1"))))
