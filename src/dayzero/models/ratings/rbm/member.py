"""A trained machine, and prediction from it."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Floats, Rows, known
from dayzero.base.units import DAY
from dayzero.errors import TrainingError
from dayzero.models.ratings.member import Asked, Steps, Training
from dayzero.models.ratings.rbm.training import Trainer, level_sharing, user_biases
from dayzero.models.ratings.rbm.units import (
    Bias,
    Layer,
    Levels,
    Softmax,
    Visible,
    add_logits,
    hidden_probabilities,
    sample_visible,
)
from dayzero.models.ratings.scale import Scale, softmax
from dayzero.models.ratings.settings import RatingSettings
from dayzero.models.ratings.table import Offsets, offsets, slots
from dayzero.models.ratings.workers import Workers

_FOLD_PASSES = 6
_CURVATURE = 0.1
"""About that of one rating's log-likelihood in a level's bias. It bounds a useful step."""


class Machine(NamedTuple):
    """The weights. A user's hidden units and biases are found from their ratings at each request."""

    settings: RatingSettings
    scale: Scale
    layer: Layer
    day_layer: Layer
    item_bias: Floats
    """Every bias of eq. 21 that is not the user's: [items, frequencies, levels]."""
    item_hidden: Floats
    """When transposed, each item's hidden probabilities."""

    def predict(self, asked: Asked) -> Floats:
        """The expected rating."""
        return np.asarray((self.distribution(asked) * self.scale.levels).sum(axis=1))

    def distribution(self, asked: Asked) -> Floats:
        """Koren's eq. 21, at the hidden probabilities given the user's known ratings."""
        past = asked.history
        day, asked_day = asked.periods(DAY)
        user, frequency = np.append(past.user, asked.user), np.append(past.frequency, asked.frequency)
        item = known(np.append(past.item, asked.item), len(self.item_bias))
        logits = self.item_bias[item, frequency]
        level = self.scale.level(past.value)
        if self.settings.side == "item":
            unit = known(asked.rows, len(self.layer.weights))[user]
            _add(self.layer, self.item_hidden, item, Visible(unit, level, frequency), logits)
        else:
            visible = Visible(item, level, frequency)
            _add(self.layer, _hidden(self.layer, past.start, visible), user, visible, logits)
            if self.settings.day_units:
                hidden = _hidden(self.day_layer, offsets(day, slots(day)), visible)
                _add(self.day_layer, hidden, np.concatenate((day, asked_day)), visible, logits)
        by_user, by_day = self._fold_biases(asked, day, level, logits[: len(level)])
        return softmax(logits[len(level) :] + by_user.values[asked.user] + by_day.values[asked_day])

    def _fold_biases(self, asked: Asked, day: Rows, level: Levels, logits: Floats) -> tuple[Bias, Bias]:
        """Replay the online rule of eq. 20 on the user's ratings, in a few passes of longer steps."""
        past, settings = asked.history, self.settings
        own = user_biases(past.user, past.users, day, logits.shape[1], settings)
        for bias in own:
            counts = np.bincount(bias.slot, minlength=len(bias.rate)).clip(1)
            stable = 1 / (counts * (_CURVATURE + bias.decay))
            np.minimum(bias.rate * settings.passes / _FOLD_PASSES, stable, out=bias.rate)
        sharing = level_sharing(self.scale.levels, settings.level_sharing)
        for _ in range(_FOLD_PASSES if settings.equation >= 20 else 0):
            sample_visible(Softmax(logits.copy(), own, sharing, level.copy()), level, 0, 0, len(level), True)
        return own

    def forget(self, user: int) -> None:
        if self.settings.side == "item" and user < len(self.layer.weights):
            self.layer.weights[user] = self.layer.conditional[user] = 0


def _hidden(layer: Layer, start: Offsets, visible: Visible) -> Floats:
    hidden = np.empty((len(start) - 1, len(layer.bias)), np.float32)
    hidden_probabilities(layer, start, visible, hidden)
    return hidden


def _add(layer: Layer, hidden: Floats, copy: Rows, visible: Visible, logits: Floats) -> None:
    """Add the logits that each pair gets from its copy of the hidden units."""
    firsts = np.flatnonzero(np.diff(copy, prepend=-1))
    add_logits(layer, np.append(firsts, len(copy)), visible, hidden[copy[firsts]], logits)


def fit_machines(training: Training, settings: RatingSettings, stops: Sequence[int], steps: Steps) -> list[Machine]:
    """One run of training, with a snapshot after each number of passes in `stops`."""
    trainer, last = Trainer(training, settings), max(stops)
    early = {stop: [np.zeros_like(mean) for mean in trainer.means] for stop in stops if stop < last}
    arrays = [*trainer.arrays(), *itertools.chain(*early.values())]
    with Workers(settings.threads) as workers:
        for done in steps(last, (lambda: arrays, trainer.random)):
            trainer.run_pass(done, 1 + done * settings.steps // last, workers)
            for kept, mean in zip(early.get(done + 1, ()), trainer.means, strict=False):
                kept[:] = mean
    return [
        _snapshot(trainer, early.get(stop, trainer.means), training.scale, settings.but(passes=stop)) for stop in stops
    ]


def _snapshot(trainer: Trainer, arrays: list[Floats], scale: Scale, settings: RatingSettings) -> Machine:
    if not all(np.isfinite(array.sum()) for array in arrays):
        raise TrainingError("The RBM's weights overflowed. Lower its rates, such as frequency_weight_rate.")
    layer, day_layer, (by_item, by_frequency) = Layer(*arrays[:4]), Layer(*arrays[4:8]), arrays[8:]
    item_bias = trainer.base + by_item[:, None] + by_frequency.reshape(len(by_item), -1, len(trainer.base))
    start = trainer.start if settings.side == "item" else trainer.start[:1]
    return Machine(settings, scale, layer, day_layer, item_bias, _hidden(layer, start, trainer.visible))
