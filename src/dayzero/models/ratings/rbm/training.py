"""Training one machine: its parameters, its mini-batches and passes over them."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Array, Floats, each_array, flat
from dayzero.base.units import DAY
from dayzero.errors import TrainingError
from dayzero.models.ratings.member import RatingData, StepCounter
from dayzero.models.ratings.rbm.biases import item_biases, level_sharing, user_biases
from dayzero.models.ratings.rbm.model import Rbm, infer_hidden
from dayzero.models.ratings.rbm.units import (
    BiasPair,
    HiddenLayer,
    HiddenStates,
    RbmBatch,
    VisibleStates,
    VisibleUnits,
    contrastive_divergence,
)
from dayzero.models.ratings.rbm.updates import (
    LayerRates,
    StepDamping,
    update_average,
    update_layer,
    update_units,
)
from dayzero.models.ratings.settings import RatingSettings
from dayzero.models.ratings.table import (
    FREQUENCY_BINS,
    Offsets,
    bincount,
    offsets,
    period_count,
    periods,
    split_groups,
)
from dayzero.models.ratings.threads import KernelThreads, Ranges

_HALF_STEPS_AT = 200.0
"""A visible unit with this many ratings in one mini-batch takes half steps."""
_FIRST_WEIGHT_STD = 0.05
# What a case and a visible unit cost a thread, in ratings, on top of their own.
_CASE_COST = 2
_UNIT_COST = 4


class RbmWeights(NamedTuple):
    """What a snapshot predicts from."""

    layer: HiddenLayer
    day_layer: HiddenLayer
    item_bias: Floats
    frequency_bias: Floats


class _ThreadRanges(NamedTuple):
    """Each thread's share of one mini-batch."""

    cases: Ranges
    units: Ranges


def fit_rbms(data: RatingData, settings: RatingSettings, stops: Sequence[int], steps: StepCounter) -> list[Rbm]:
    """One run of training, with a snapshot after each number of passes in `stops`."""
    trainer = RbmTrainer(data, settings)
    passes = max(stops)
    early = {stop: each_array(np.zeros_like, trainer.averages) for stop in stops if stop < passes}
    changed = [*trainer.arrays(), *flat(tuple(early.values()))]
    with KernelThreads(settings.threads) as threads:
        for done in steps(passes, (lambda: changed, trainer.random)):
            chain_steps = 1 + done * settings.steps // passes
            trainer.run_pass(done, chain_steps, threads)
            if done + 1 in early:
                each_array(np.copyto, early[done + 1], trainer.averages)
    return [trainer.snapshot(early.get(stop, trainer.averages), stop) for stop in stops]


class RbmTrainer:
    """A machine in training. Given a seed, the result is the same for any number of threads."""

    def __init__(self, data: RatingData, settings: RatingSettings) -> None:
        self.random = np.random.default_rng(settings.seed)
        self._settings = settings
        self._scale = data.scale
        self.base_logits = np.log(data.scale.shares)
        self._sharing = level_sharing(data.scale.levels, settings.level_sharing)

        ratings = data.ratings
        transposed = settings.is_transposed
        by_case = np.argsort(ratings.item, kind="stable") if transposed else slice(None)
        user = ratings.user[by_case]
        item = ratings.item[by_case]
        frequency = ratings.frequency[by_case]
        day = periods(ratings.user, ratings.time, DAY)[by_case]
        level = data.scale.level(ratings.value[by_case])
        self._data = VisibleUnits(user if transposed else item, level, frequency)
        self._case_start = offsets(item, data.items) if transposed else ratings.start
        self._day_start = offsets(day, period_count(day)) if settings.day_units else None
        self._batches = list(pairwise(split_groups(self._case_start, settings.batch).tolist()))
        self._thread_ranges: dict[tuple[int, int], _ThreadRanges] = {}

        levels = len(data.scale.levels)
        self.user_biases = user_biases(user, ratings.users, day, levels, settings)
        self.item_biases = item_biases(item, data.items, frequency, levels, settings)

        units = ratings.users if transposed else data.items
        counts = bincount(self._data.unit, units)
        self.weights = RbmWeights(
            layer=self._new_layer(counts, settings.hidden),
            day_layer=self._new_layer(counts, settings.day_units),
            item_bias=self.item_biases.overall.values,
            frequency_bias=self.item_biases.specific.values,
        )
        self.averages = each_array(np.copy, self.weights) if settings.averaging else self.weights
        self.rates = (
            self._layer_rates(counts, settings.rate, settings.decay),
            self._layer_rates(counts, settings.day_unit_rate, settings.day_unit_decay),
        )
        self.damping = StepDamping(_HALF_STEPS_AT, np.zeros(units, np.int32), np.ones(units, np.float32))

    def _new_layer(self, counts: Array, hidden: int) -> HiddenLayer:
        units = len(counts)
        weights = self.random.standard_normal((units, len(self.base_logits), hidden), np.float32)
        weights *= (_FIRST_WEIGHT_STD * np.sign(counts)).astype(np.float32)[:, None, None]
        return HiddenLayer(
            weights=weights,
            conditional=np.zeros((units, hidden), np.float32),
            bias=np.zeros(hidden, np.float32),
            gain=np.ones((FREQUENCY_BINS, hidden), np.float32),
        )

    def _layer_rates(self, counts: Array, rate: float, decay: float) -> LayerRates:
        settings = self._settings
        return LayerRates(
            weights=rate,
            conditional=rate if settings.conditional else 0.0,
            gain=settings.frequency_weight_rate if settings.frequency_weights else 0.0,
            decay=(decay + settings.shrinkage / counts.clip(1)).astype(np.float32),
        )

    def arrays(self) -> list[Array]:
        """All that a pass changes."""
        return [*flat(self.weights), *flat(self.averages), *(bias.values for bias in self.user_biases)]

    def run_pass(self, done: int, chain_steps: int, threads: KernelThreads) -> None:
        """One more pass, after `done` others, over the mini-batches in random order."""
        for number in self.random.permutation(len(self._batches)):
            batch = self.batch(*self._batches[number])
            seed = int(self.random.integers(2**62))
            key = (number, threads.count)
            if key not in self._thread_ranges:
                self._thread_ranges[key] = _thread_ranges(batch, threads)
            ranges = self._thread_ranges[key]
            threads.run(partial(contrastive_divergence, batch, chain_steps, seed), ranges.cases)
            threads.run(partial(update_units, batch, self.rates, self.damping), ranges.units)
            for hidden, rates in zip(batch.hidden, self.rates, strict=True):
                update_layer(hidden, batch.data, batch.visible.sampled, rates, self.damping.half_at)
        if self._settings.averaging:
            kept = min(self._settings.averaging, done / (done + 3))
            for mean, new in zip(flat(self.averages), flat(self.weights), strict=True):
                threads.run(partial(update_average, mean.ravel(), new.ravel(), kept), threads.evenly(mean.size))

    def batch(self, first: int, last: int) -> RbmBatch:
        """Cases `first:last`, as views of the training arrays."""
        start = self._case_start[first : last + 1]
        span = slice(start[0], start[-1])
        size = start[-1] - start[0]
        case_biases = _within(self.user_biases, span)
        unit_biases = _within(self.item_biases, span)
        if self._settings.is_transposed:
            case_biases, unit_biases = unit_biases, case_biases
        logits = np.empty((size, len(self.base_logits)), np.float32)
        return RbmBatch(
            data=VisibleUnits(self._data.unit[span], self._data.level[span], self._data.frequency[span]),
            hidden=(
                _hidden_states(self.weights.layer, start, None),
                _hidden_states(self.weights.day_layer, start, self._day_start),
            ),
            visible=VisibleStates(logits, case_biases, self._sharing, np.empty(size, np.int8)),
            unit_biases=unit_biases,
            base_logits=self.base_logits,
        )

    def snapshot(self, weights: RbmWeights, passes: int) -> Rbm:
        if not all(np.isfinite(array.sum()) for array in flat(weights)):
            raise TrainingError("The RBM's weights overflowed. Lower its rates, such as frequency_weight_rate.")
        items, levels = weights.item_bias.shape
        frequency_bias = weights.frequency_bias.reshape(items, FREQUENCY_BINS, levels)
        item_start = self._case_start if self._settings.is_transposed else self._case_start[:1]
        return Rbm(
            settings=self._settings.but(passes=passes),
            scale=self._scale,
            layer=weights.layer,
            day_layer=weights.day_layer,
            item_bias=self.base_logits + weights.item_bias[:, None] + frequency_bias,
            item_hidden=infer_hidden(weights.layer, item_start, self._data),
        )


def _within(biases: BiasPair, span: slice) -> BiasPair:
    """The same biases, with the slots of these ratings only."""
    return BiasPair(*(bias._replace(slot=bias.slot[span]) for bias in biases))


def _thread_ranges(batch: RbmBatch, threads: KernelThreads) -> _ThreadRanges:
    start = batch.hidden[0].start
    cases = threads.by_cost(start + _CASE_COST * np.arange(len(start)))
    units, counts = np.unique(batch.data.unit, return_counts=True)
    edges = np.append(units, units.max(initial=0) + 1).tolist()
    places = threads.by_cost(np.append(0, np.cumsum(counts + _UNIT_COST)))
    return _ThreadRanges(cases, units=[(edges[low], edges[high]) for low, high in places])


def _hidden_states(layer: HiddenLayer, case_start: Offsets, day_start: Offsets | None) -> HiddenStates:
    """A copy of the layer for each case, or for each of their days."""
    if day_start is None:
        first_copy = np.arange(len(case_start))
        start = case_start
    else:
        first_copy = np.searchsorted(day_start, case_start, side="right") - 1
        start = day_start[first_copy[0] : first_copy[-1] + 1]
    shape = (len(start) - 1, len(layer.bias))
    return HiddenStates(
        layer=layer,
        first_copy=first_copy - first_copy[0],
        start=start - case_start[0],
        positive=np.empty(shape, np.float32),
        negative=np.empty(shape, np.float32),
    )
