"""A trained network, served with NumPy."""

from collections.abc import Callable
from typing import NamedTuple, Self

from dayzero.base.arrays import Arrays, Floats, Rows, prefixed, under
from dayzero.models.engagement.config import HeadInputs, ModelConfig
from dayzero.models.engagement.network import paper
from dayzero.models.engagement.network.auto import auto
from dayzero.models.neural.bags import Bag
from dayzero.models.neural.layers import Layers, Tensor
from dayzero.models.neural.scaler import FeatureScaler

HEADS: dict[str, Callable[[Layers, ModelConfig, Tensor, HeadInputs], Tensor]] = {
    "auto": auto,
    "lwa": paper.lwa,
    "lwa-star": paper.lwa_star,
    "nlba": paper.nlba,
    "base": paper.base,
    "mf": paper.mf,
}
"""By their names in a model file."""


class Scalers(NamedTuple):
    user: FeatureScaler
    pair: FeatureScaler

    @classmethod
    def fit(cls, user_features: Floats, pair_features: Floats) -> Self:
        return cls(FeatureScaler.fit(user_features), FeatureScaler.fit(pair_features))

    def pack(self) -> Arrays:
        return {"user_scaler": self.user.pack(), "pair_scaler": self.pair.pack()}

    @classmethod
    def unpack(cls, arrays: Arrays) -> Self:
        return cls(FeatureScaler.unpack(arrays["user_scaler"]), FeatureScaler.unpack(arrays["pair_scaler"]))


class Network:
    def __init__(self, config: ModelConfig, weights: Arrays, scalers: Scalers) -> None:
        self.config = config
        self.layers = Layers(weights)
        self.scalers = scalers

    def item_vectors(self, rows: Rows, tokens: Bag) -> Floats:
        return paper.item_network(self.layers, self.config, tokens, rows)

    def logits(self, vectors: Floats, inputs: HeadInputs) -> Floats:
        """Uses up the inputs' features."""
        self.scalers.user.standardise(inputs.user_features)
        self.scalers.pair.standardise(inputs.pair_features)
        members = HEADS[self.config.head](self.layers, self.config, vectors, inputs)
        return members[:, 0] if members.shape[1] == 1 else members.mean(axis=1)

    def forget(self, user: int) -> None:
        if "users" in self.layers.weights and user < self.config.sizes.users:
            self.layers.weights["users"][user] = 0

    def pack(self) -> Arrays:
        return prefixed("weights", self.layers.weights) | self.scalers.pack()

    @classmethod
    def unpack(cls, config: ModelConfig, arrays: Arrays) -> Self:
        return cls(config, under("weights", arrays), Scalers.unpack(arrays))
