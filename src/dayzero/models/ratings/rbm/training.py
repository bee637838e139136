"""Training one machine: its parameters, its mini-batches and a pass over them."""

from functools import partial
from itertools import pairwise

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.units import DAY
from dayzero.models.ratings.member import Training
from dayzero.models.ratings.rbm.learning import Crowding, Rates, average, learn_layer, learn_units
from dayzero.models.ratings.rbm.units import Batch, Bias, Hidden, Layer, Softmax, Visible, contrast
from dayzero.models.ratings.settings import RatingSettings
from dayzero.models.ratings.table import FREQUENCIES, Offsets, cuts, offsets, periods, slots, tallies
from dayzero.models.ratings.workers import Ranges, Workers

_PATIENCE = 200.0
"""A visible unit with this many ratings in one mini-batch takes half steps."""
_DAY_SHRINKAGE = _FREQUENCY_SHRINKAGE = 5
"""Relative to that of the user's and the item's own biases."""


def level_sharing(levels: Floats, share: float) -> Floats:
    """A covariance over levels: part independent, part smooth, with a tilt from low ratings to high."""
    place = (levels - levels.mean()) / (np.ptp(levels) or 1)
    smooth = np.exp(-0.5 * np.square((place[:, None] - place) / 0.2)) + 8 * np.outer(place, place)
    return np.asarray((1 - share) * np.eye(len(levels)) + share * smooth, np.float32)


def new_bias(slot: Rows, size: int, levels: int, rate: float, decay: float, shrinkage: float) -> Bias:
    """Zero biases. Shrinkage acts as the precision of a Gaussian prior, whatever the number of ratings."""
    decays = (decay + shrinkage / tallies(slot, size).clip(1)).astype(np.float32)
    return Bias(np.zeros((size, levels), np.float32), slot, rate / (1 + rate * decays), decays)


def user_biases(user: Rows, users: int, day: Rows, levels: int, settings: RatingSettings) -> tuple[Bias, Bias]:
    """b_u^k and b_ut^k of Koren's eq. 20."""
    on, decay, shrinkage = settings.equation >= 20, settings.decay, settings.bias_shrinkage
    return (
        new_bias(user, users, levels, on * settings.user_rate, decay, shrinkage),
        new_bias(day, slots(day), levels, on * settings.day_rate, decay, shrinkage * _DAY_SHRINKAGE),
    )


def _item_biases(item: Rows, items: int, frequency: Array, levels: int, settings: RatingSettings) -> tuple[Bias, Bias]:
    """b_i^k of Koren's eq. 19, and b_if^k of eq. 21."""
    rate = (settings.equation >= 21) * settings.frequency_rate
    decay, shrinkage = settings.decay, settings.bias_shrinkage
    slot, size = item * FREQUENCIES + frequency, items * FREQUENCIES
    return (
        new_bias(item, items, levels, settings.item_rate, decay, shrinkage),
        new_bias(slot, size, levels, rate, decay, shrinkage * _FREQUENCY_SHRINKAGE),
    )


class Trainer:
    """A machine in training. Given a seed, the result is the same for any number of threads."""

    def __init__(self, training: Training, settings: RatingSettings) -> None:
        ratings, levels = training.ratings, len(training.scale.levels)
        self.settings, self.random = settings, np.random.default_rng(settings.seed)
        transposed = settings.side == "item"
        order = np.argsort(ratings.item, kind="stable") if transposed else slice(None)
        user, item, frequency = ratings.user[order], ratings.item[order], ratings.frequency[order]
        day = periods(ratings.user, ratings.time, DAY)[order]
        self.start = offsets(item, training.items) if transposed else ratings.start
        self.visible = Visible(user if transposed else item, training.scale.level(ratings.value[order]), frequency)
        self.base = np.log(training.scale.shares)
        self.sharing = level_sharing(training.scale.levels, settings.level_sharing)
        self.user_biases = user_biases(user, ratings.users, day, levels, settings)
        self.item_biases = _item_biases(item, training.items, frequency, levels, settings)

        counts = tallies(self.visible.unit, ratings.users if transposed else training.items)
        self.layers = self._new_layer(counts, settings.hidden), self._new_layer(counts, settings.day_units)
        self.rates = (
            self._rates(counts, settings.rate, settings.decay),
            self._rates(counts, settings.day_unit_rate, settings.day_unit_decay),
        )
        self.crowding = Crowding(_PATIENCE, np.zeros(len(counts), np.int32), np.ones(len(counts), np.float32))
        self._days = offsets(day, slots(day)) if settings.day_units else None
        self._batches = list(pairwise(cuts(self.start, settings.batch).tolist()))
        self._live = [*self.layers[0], *self.layers[1], *(bias.values for bias in self.item_biases)]
        self.means = [array.copy() for array in self._live] if settings.averaging else self._live
        """Moving averages of both layers and both item biases: what a snapshot predicts from."""
        self._shares: dict[tuple[int, int], tuple[Ranges, Ranges]] = {}

    def _new_layer(self, counts: Array, hidden: int) -> Layer:
        weights = self.random.standard_normal((len(counts), len(self.base), hidden), np.float32)
        weights *= (0.05 * np.sign(counts)).astype(np.float32)[:, None, None]
        conditional = np.zeros((len(counts), hidden), np.float32)
        gain = np.ones((FREQUENCIES, hidden), np.float32)
        return Layer(weights, conditional, np.zeros(hidden, np.float32), gain)

    def _rates(self, counts: Array, rate: float, decay: float) -> Rates:
        settings = self.settings
        decays = (decay + settings.shrinkage / counts.clip(1)).astype(np.float32)
        gain_rate = settings.frequency_weight_rate * settings.frequency_weights
        return Rates(rate, rate * settings.conditional, gain_rate, decays)

    def arrays(self) -> list[Array]:
        """All that a pass changes."""
        return [*self._live, *self.means, *(bias.values for bias in self.user_biases)]

    def run_pass(self, done: int, steps: int, workers: Workers) -> None:
        """One more pass, after `done` others, of CD-`steps` over the mini-batches in random order."""
        for number in self.random.permutation(len(self._batches)):
            batch, seed = self.batch(*self._batches[number]), int(self.random.integers(2**62))
            key = number, workers.threads
            if key not in self._shares:
                self._shares[key] = _share(batch, workers)
            cases, units = self._shares[key]
            workers.run(partial(contrast, batch, steps, seed), cases)
            workers.run(partial(learn_units, batch, self.rates, self.crowding), units)
            for hidden, rates in zip(batch.hidden, self.rates, strict=True):
                learn_layer(hidden, batch.visible, batch.softmax.sampled, rates, self.crowding.patience)
        if self.settings.averaging:
            kept = min(self.settings.averaging, done / (done + 3))
            for mean, live in zip(self.means, self._live, strict=True):
                workers.run(partial(average, mean.ravel(), live.ravel(), kept), workers.split(mean.size))

    def batch(self, first: int, last: int) -> Batch:
        """Cases `first:last`, as views of the training arrays."""
        start = self.start[first : last + 1]
        span, count = slice(start[0], start[-1]), start[-1] - start[0]
        users, items = (
            (whole._replace(slot=whole.slot[span]), part._replace(slot=part.slot[span]))
            for whole, part in (self.user_biases, self.item_biases)
        )
        own, shared = (items, users) if self.settings.side == "item" else (users, items)
        logits = np.empty((count, len(self.base)), np.float32)
        return Batch(
            Visible(self.visible.unit[span], self.visible.level[span], self.visible.frequency[span]),
            (_hidden(self.layers[0], start, None), _hidden(self.layers[1], start, self._days)),
            Softmax(logits, own, self.sharing, np.empty(count, np.int8)),
            shared,
            self.base,
        )


def _share(batch: Batch, workers: Workers) -> tuple[Ranges, Ranges]:
    """Each thread's cases and visible units. Either costs as much as a few ratings, on top of its own."""
    start = batch.hidden[0].start
    units, counts = np.unique(batch.visible.unit, return_counts=True)
    edges = np.append(units, units.max(initial=0) + 1).tolist()
    by_unit = workers.share(np.append(0, np.cumsum(counts + 4)))
    return workers.share(start + 2 * np.arange(len(start))), [(edges[a], edges[b]) for a, b in by_unit]


def _hidden(layer: Layer, cases: Offsets, days: Offsets | None) -> Hidden:
    """A copy of the layer for each case, or for each of their days."""
    first, start = np.arange(len(cases)), cases
    if days is not None:
        first = np.searchsorted(days, cases, side="right") - 1
        start = days[first[0] : first[-1] + 1]
    data, model = np.empty((2, len(start) - 1, len(layer.bias)), np.float32)
    return Hidden(layer, first - first[0], start - cases[0], data, model)
