"""A trained network, served with NumPy."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.log import Tokens
from dayzero.models.engagement.network import paper
from dayzero.models.engagement.network.auto import auto
from dayzero.models.engagement.network.design import Inputs, NetworkConfig
from dayzero.models.neural.bags import Bag
from dayzero.models.neural.layers import Layers, Tensor
from dayzero.models.neural.scaler import FeatureScaler

HEADS: dict[str, Callable[[Layers, NetworkConfig, Tensor, Inputs], Tensor]] = {
    "auto": auto,
    "lwa": paper.lwa,
    "lwa-star": paper.lwa_star,
    "nlba": paper.nlba,
    "base": paper.base,
    "mf": paper.mf,
    "mf-deep": paper.mf,
}


class Network:
    def __init__(
        self, design: NetworkConfig, weights: dict[str, Array], scales: tuple[FeatureScaler, FeatureScaler]
    ) -> None:
        self.design, self.layers, self.scales = design, Layers(weights), scales

    def item_vectors(self, rows: Rows, tokens: Tokens) -> Floats:
        return paper.item_network(self.layers, self.design, Bag(tokens.index, tokens.weight), rows)

    def logits(self, vectors: Floats, inputs: Inputs) -> Floats:
        """Uses up the inputs' signals."""
        self.scales[0].standardise(inputs.user_signals)
        self.scales[1].standardise(inputs.pair_signals)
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
        return cls(design, arrays, (FeatureScaler(*arrays.pop("scale.0")), FeatureScaler(*arrays.pop("scale.1"))))
