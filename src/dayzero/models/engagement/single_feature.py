"""A baseline with no weights."""

from typing import Self

import numpy as np

from dayzero.base.arrays import Arrays, Floats, Rows
from dayzero.models.engagement.config import HeadInputs, ModelConfig
from dayzero.models.neural.bags import Bag


class SingleFeature:
    """Its logit is the one feature that it reads, such as the log odds that the item was liked lately."""

    def __init__(self, config: ModelConfig) -> None:
        self.config = config

    def item_vectors(self, rows: Rows, tokens: Bag) -> Floats:
        return np.zeros((len(rows), 0), np.float32)

    def logits(self, vectors: Floats, inputs: HeadInputs) -> Floats:
        if self.config.features.pair:
            return inputs.pair_features[:, 0]
        return inputs.user_features[:, 0] + np.zeros(len(inputs.item), np.float32)

    def forget(self, user: int) -> None:
        """Nothing here is about one user."""

    def pack(self) -> Arrays:
        return {}

    @classmethod
    def unpack(cls, config: ModelConfig, arrays: Arrays) -> Self:
        return cls(config)
