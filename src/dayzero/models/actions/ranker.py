"""The ranker: a small network over State's features, trained by a softmax over each query's candidates."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from dayzero.base.arrays import Array, Arrays, Floats, Metadata, Packed, prefixed, under
from dayzero.base.kernels import kernel
from dayzero.errors import ModelFileError
from dayzero.models.actions.examples import TrainingLists
from dayzero.models.actions.state.features import PAIR_FEATURES, USER_FEATURES, feature_names
from dayzero.models.neural.layers import Layers, Tensor
from dayzero.models.neural.scaler import FeatureScaler

_EXPERTS = 4
_USUAL_LOGIT = -7.0
_NORMALISING = 0.02


def expert_logits(layers: Layers, hidden: int, user: Tensor, pairs: Tensor) -> Tensor:
    """[n, items, experts] from user features [n, 1, features] and pair features [n, items, features].

    An item may be chosen for being a sequel, or the latest news, or an old favourite. So its chance is a sum over
    a few experts, each with a logit of its own. n may be left out.
    """
    first = layers.relu(layers.linear("pair", pairs, hidden) + layers.affine("user", user, hidden, gain=0.5))
    second = layers.relu(layers.affine("hidden", first, hidden // 2))
    level = layers.affine("level", user, _EXPERTS, gain=0) + _USUAL_LOGIT
    return layers.linear("out", second, _EXPERTS) + layers.linear("direct", pairs, _EXPERTS, gain=0) + level


def loss(hidden: int, layers: Layers, lists: TrainingLists) -> Tensor:
    """The cross-entropy of the chosen items.

    A small second term makes each list's exponentials sum to about 1, so that a logit means the same for any user.
    """
    logits = expert_logits(layers, hidden, lists.user[:, None].float(), lists.pairs.float()).float()
    log_total = (logits + lists.offset[:, :, None]).flatten(1).logsumexp(1)
    losses = log_total - logits[:, 0].logsumexp(1) - lists.offset[:, 0] + _NORMALISING * log_total**2
    return (losses * lists.weight).sum() / lists.weight.sum()


@dataclass(frozen=True)
class RankerInputs:
    """Which of State's features a ranker reads, and their scales."""

    features: np.dtype[Any]
    names: list[str]
    scaler: FeatureScaler

    @classmethod
    def fit(cls, features: np.dtype[Any], sample: Floats) -> Self:
        """A feature that never varies, such as one of content where items have none, is left out."""
        varies = np.ptp(sample, axis=0) > 0
        names = [name for name, kept in zip(feature_names(features), varies, strict=True) if kept]
        return cls(features, names, FeatureScaler.fit(sample[:, varies]))

    @cached_property
    def _columns(self) -> Array:
        known = feature_names(self.features)
        if unknown := set(self.names) - set(known):
            raise ModelFileError(f'The model reads "{min(unknown)}", which this dayzero lacks. Upgrade dayzero.')
        return np.array([known.index(name) for name in self.names], np.uint32)

    def of(self, values: Array) -> Floats:
        """The standardised inputs, from records of features or from rows of them."""
        chosen = _gather(values.view(np.float32).reshape(len(values), self.features.itemsize // 4), self._columns)
        self.scaler.standardise(chosen)
        return chosen


@kernel
def _gather(values: Floats, columns: Array) -> Floats:
    out = np.empty((len(values), len(columns)), np.float32)
    for row in range(len(values)):
        for place in range(len(columns)):
            out[row, place] = values[row, columns[place]]
    return out


@kernel
def _log_sums(logits: Floats) -> Floats:
    out = np.empty(len(logits), np.float32)
    for row in range(len(logits)):
        largest = logits[row, 0]
        for expert in range(1, _EXPERTS):
            largest = max(largest, logits[row, expert])
        total = np.float32(0)
        for expert in range(_EXPERTS):
            total += math.exp(logits[row, expert] - largest)
        out[row] = largest + math.log(total)
    return out


class Ranker:
    def __init__(self, weights: Arrays, user: RankerInputs, pairs: RankerInputs) -> None:
        self._layers = Layers(weights)
        self._hidden = len(weights["user.bias"])
        self.user = user
        self.pairs = pairs

    def logits(self, user: Array, pairs: Array) -> Floats:
        """From one record of `USER_FEATURES`, and records of `PAIR_FEATURES`."""
        return _log_sums(expert_logits(self._layers, self._hidden, self.user.of(user), self.pairs.of(pairs)))

    @property
    def size(self) -> int:
        return sum(weight.size for weight in self._layers.weights.values())

    def pack(self) -> Packed:
        metadata = {"user_features": self.user.names, "pair_features": self.pairs.names}
        scalers = {"user_scaler": self.user.scaler.pack(), "pair_scaler": self.pairs.scaler.pack()}
        return metadata, scalers | prefixed("weights", self._layers.weights)

    @classmethod
    def unpack(cls, metadata: Metadata, arrays: Arrays) -> Self:
        user = RankerInputs(USER_FEATURES, metadata["user_features"], FeatureScaler.unpack(arrays["user_scaler"]))
        pairs = RankerInputs(PAIR_FEATURES, metadata["pair_features"], FeatureScaler.unpack(arrays["pair_scaler"]))
        return cls(under("weights", arrays), user, pairs)
