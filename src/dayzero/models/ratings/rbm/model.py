"""A trained machine, and prediction from it."""

from typing import Self

import numpy as np

from dayzero.base.arrays import Arrays, Floats, Metadata, Packed, Rows, known, prefixed, under
from dayzero.base.kernels import kernel, prefetch_row
from dayzero.base.units import DAY
from dayzero.models.ratings.member import RatingRequests
from dayzero.models.ratings.rbm.biases import level_sharing, user_biases
from dayzero.models.ratings.rbm.units import (
    BiasPair,
    HiddenLayer,
    VisibleStates,
    VisibleUnits,
    add_logits,
    hidden_probabilities,
    sample_visible,
)
from dayzero.models.ratings.scale import Levels, RatingScale, softmax
from dayzero.models.ratings.settings import RatingSettings
from dayzero.models.ratings.table import Bins, Offsets, offsets, period_count

_FOLD_IN_PASSES = 6
_CURVATURE = 0.1
"""About that of one rating's log-likelihood in a level's bias. It bounds a useful step."""


class Rbm:
    """The weights. A user's hidden units and biases are found from their ratings at each request."""

    def __init__(
        self,
        settings: RatingSettings,
        scale: RatingScale,
        layer: HiddenLayer,
        day_layer: HiddenLayer,
        item_bias: Floats,
        item_hidden: Floats,
    ) -> None:
        self.settings = settings
        self.scale = scale
        self.layer = layer
        self.day_layer = day_layer
        self.item_bias = item_bias
        """Every bias of eq. 21 that is not the user's: [items, frequencies, levels]."""
        self.item_hidden = item_hidden
        """When transposed, each item's hidden probabilities."""
        self.sharing = level_sharing(scale.levels, settings.level_sharing)

    def fold_in(self, requests: RatingRequests) -> "RbmPredictor":
        return RbmPredictor(self, requests)

    def forget(self, user: int) -> None:
        if self.settings.is_transposed and user < len(self.layer.weights):
            self.layer.weights[user] = 0
            self.layer.conditional[user] = 0

    def pack(self) -> Packed:
        metadata = {"kind": "rbm", "settings": self.settings.model_dump()}
        arrays = {
            **prefixed("layer", self.layer.pack()),
            **prefixed("day_layer", self.day_layer.pack()),
            "item_bias": self.item_bias,
            "item_hidden": self.item_hidden,
        }
        return metadata, arrays

    @classmethod
    def unpack(cls, metadata: Metadata, arrays: Arrays, scale: RatingScale) -> Self:
        return cls(
            settings=RatingSettings(**metadata["settings"]),
            scale=scale,
            layer=HiddenLayer.unpack(under("layer", arrays)),
            day_layer=HiddenLayer.unpack(under("day_layer", arrays)),
            item_bias=arrays["item_bias"],
            item_hidden=arrays["item_hidden"],
        )


class RbmPredictor:
    """The users' hidden probabilities and biases, given their known ratings."""

    def __init__(self, rbm: Rbm, requests: RatingRequests) -> None:
        self._rbm = rbm
        self._requests = requests
        history = requests.history
        day, self._request_day = requests.periods(DAY)
        level = rbm.scale.level(history.value)

        if rbm.settings.is_transposed:
            self._user_units = known(requests.user_rows, len(rbm.layer.weights))
        else:
            visible = VisibleUnits(known(history.item, len(rbm.item_bias)), level, history.frequency)
            self._user_hidden = infer_hidden(rbm.layer, history.start, visible)
            if rbm.settings.day_units:
                self._day_hidden = infer_hidden(rbm.day_layer, offsets(day, period_count(day)), visible)

        biases = self._fit_user_biases(day, level)
        self._request_bias = biases.overall.values[requests.user] + biases.specific.values[self._request_day]

    def predict(self, request: Rows, item: Rows) -> Floats:
        by_level = self.distribution(request, item).T
        return (self._rbm.scale.levels[:, None] * by_level).sum(axis=0)

    def distribution(self, request: Rows, item: Rows) -> Floats:
        """Koren's eq. 21, [pairs, levels]."""
        user = self._requests.user.take(request)
        frequency = self._requests.frequency.take(request)
        logits = self._logits(user, self._request_day.take(request), item, frequency)
        logits += self._request_bias.take(request, axis=0)
        return softmax(logits)

    def _logits(self, user: Rows, day: Rows, item: Rows, frequency: Bins) -> Floats:
        """Without the user's biases."""
        rbm = self._rbm
        item = known(item, len(rbm.item_bias))
        logits = _biases_of(rbm.item_bias, item, frequency)

        def add(layer: HiddenLayer, hidden: Floats, copy: Rows, unit: Rows) -> None:
            visible = VisibleUnits(unit, np.empty(0, np.int8), frequency)
            add_logits(layer, np.arange(len(unit) + 1), visible, hidden.take(copy, axis=0), logits)

        if rbm.settings.is_transposed:
            add(rbm.layer, rbm.item_hidden, copy=item, unit=self._user_units.take(user))
        else:
            add(rbm.layer, self._user_hidden, copy=user, unit=item)
        if rbm.settings.day_units:
            add(rbm.day_layer, self._day_hidden, copy=day, unit=item)
        return logits

    def _fit_user_biases(self, day: Rows, level: Levels) -> BiasPair:
        """Replay the online rule of eq. 20 on the user's ratings, in a few passes of longer steps."""
        history = self._requests.history
        settings = self._rbm.settings
        biases = user_biases(history.user, history.users, day, len(self._rbm.scale.levels), settings)
        if settings.equation < 20:
            return biases
        logits = self._logits(history.user, day, history.item, history.frequency)
        states = VisibleStates(np.empty_like(logits), biases, self._rbm.sharing, np.empty_like(level))
        _learn_biases(states, logits, level, settings.passes)
        return biases


@kernel
def _learn_biases(states: VisibleStates, logits: Floats, level: Levels, training_passes: int) -> None:
    for bias in (states.case_biases.overall, states.case_biases.specific):
        counts = np.zeros(len(bias.rate), np.int64)
        for slot in bias.slot:
            counts[slot] += 1
        for slot, count in enumerate(counts):
            stable_rate = 1 / (max(count, 1) * (_CURVATURE + bias.decay[slot]))
            bias.rate[slot] = min(bias.rate[slot] * training_passes / _FOLD_IN_PASSES, stable_rate)
    for _ in range(_FOLD_IN_PASSES):
        for rating in range(len(logits)):
            for k in range(logits.shape[1]):
                states.logits[rating, k] = logits[rating, k]
        sample_visible(states, level, np.int64(0), np.int64(0), len(level), np.bool_(True))  # type: ignore[arg-type]


@kernel
def _biases_of(item_bias: Floats, item: Rows, frequency: Bins) -> Floats:
    """[pairs, levels]. The rows are far apart, so all are asked for before any is read."""
    for pair in range(len(item)):
        prefetch_row(item_bias[item[pair]], frequency[pair])
    biases = np.empty((len(item), item_bias.shape[2]), np.float32)
    for pair in range(len(item)):
        for k in range(item_bias.shape[2]):
            biases[pair, k] = item_bias[item[pair], frequency[pair], k]
    return biases


def infer_hidden(layer: HiddenLayer, start: Offsets, visible: VisibleUnits) -> Floats:
    """The hidden probabilities of each group of ratings."""
    hidden = np.empty((len(start) - 1, len(layer.bias)), np.float32)
    hidden_probabilities(layer, start, visible, hidden)
    return hidden
