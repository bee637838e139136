"""Weight updates from a mini-batch's finished chains. Threads take disjoint ranges of visible units."""

from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Floats, Rows
from dayzero.base.kernels import kernel, prefetch_row
from dayzero.models.ratings.rbm.units import (
    LAYERS,
    HiddenStates,
    RbmBatch,
    VisibleBias,
    VisibleUnits,
    step_bias,
)
from dayzero.models.ratings.scale import Levels
from dayzero.models.ratings.table import Offsets


class LayerRates(NamedTuple):
    """The learning rates of one layer's W, D and C."""

    weights: float
    conditional: float
    gain: float
    decay: Floats
    """Per visible unit."""


class StepDamping(NamedTuple):
    """A unit rated n times in a batch divides its steps by 1 + n / half_at, or their sum would overshoot."""

    half_at: float
    ratings: Rows
    """Scratch, per visible unit. Zero between batches."""
    factor: Floats


@kernel
def update_units(
    batch: RbmBatch, rates: tuple[LayerRates, LayerRates], damping: StepDamping, first: int, last: int
) -> None:
    """Update W, D and the visible biases of units `first:last`."""
    data = batch.data
    count = damping.ratings
    for unit in data.unit:
        if first <= unit < last:
            count[unit] += 1
    for unit in data.unit:
        if first <= unit < last:
            damping.factor[unit] = 1 / (1 + count[unit] / damping.half_at)

    for number in range(LAYERS):
        hidden = batch.hidden[number]
        if len(hidden.layer.bias):
            _update_weights(hidden, data, batch.visible.sampled, rates[number], damping, first, last)
    _update_bias(batch.unit_biases.overall, data, batch.visible.logits, damping.factor, first, last)
    _update_bias(batch.unit_biases.specific, data, batch.visible.logits, damping.factor, first, last)

    for unit in data.unit:
        if first <= unit < last:
            count[unit] = 0


@kernel
def _update_weights(
    hidden: HiddenStates,
    data: VisibleUnits,
    sampled: Levels,
    rates: LayerRates,
    damping: StepDamping,
    first: int,
    last: int,
) -> None:
    """W += rate (<v h>_data - <v h>_T) and D += rate (<h>_data - <h>_T) r, after weight decay."""
    weights = hidden.layer.weights
    conditional = hidden.layer.conditional
    gain = hidden.layer.gain
    size = len(hidden.layer.bias)
    order, copies = _by_unit(data.unit, hidden.start, damping.ratings, first, last)
    for place, rating in enumerate(order):
        unit = data.unit[rating]
        copy = copies[place]
        rate = np.float32(rates.weights) * damping.factor[unit]

        if not place or unit != data.unit[order[place - 1]]:
            count = damping.ratings[unit]
            next_unit = data.unit[order[min(place + count, len(order) - 1)]]
            prefetch_row(weights, next_unit)
            prefetch_row(conditional, next_unit)
            kept = np.float32(1 / (1 + rate * count * rates.decay[unit]))
            for level in range(weights.shape[1]):
                for j in range(size):
                    weights[unit, level, j] *= kept
            for j in range(size):
                conditional[unit, j] *= kept

        seen = data.level[rating]
        if seen >= 0:
            drawn = sampled[rating]
            frequency = data.frequency[rating]
            for j in range(size):
                weights[unit, seen, j] += rate * gain[frequency, j] * hidden.positive[copy, j]
            for j in range(size):
                weights[unit, drawn, j] -= rate * gain[frequency, j] * hidden.negative[copy, j]

        rate = np.float32(rates.conditional) * damping.factor[unit]
        for j in range(size):
            conditional[unit, j] += rate * (hidden.positive[copy, j] - hidden.negative[copy, j])


@kernel
def _by_unit(units: Rows, start: Offsets, count: Rows, first: int, last: int) -> tuple[Rows, Rows]:
    """The ratings of units `first:last` and their copies, grouped by unit so that its weights load once."""
    next_place = np.full(last - first, -1, np.int32)
    order = np.empty(len(units), np.int32)
    copies = np.empty(len(units), np.int32)
    size = 0
    for copy in range(len(start) - 1):
        for rating in range(start[copy], start[copy + 1]):
            unit = units[rating]
            if first <= unit < last:
                if next_place[unit - first] < 0:
                    next_place[unit - first] = size
                    size += count[unit]
                place = next_place[unit - first]
                order[place] = rating
                copies[place] = copy
                next_place[unit - first] += 1
    return order[:size], copies[:size]


@kernel
def _update_bias(bias: VisibleBias, data: VisibleUnits, error: Floats, damping: Floats, first: int, last: int) -> None:
    """Rating by rating."""
    for rating, slot in enumerate(bias.slot):
        unit = data.unit[rating]
        if first <= unit < last and data.level[rating] >= 0:
            rate = bias.rate[slot] * damping[unit]
            for level in range(bias.values.shape[1]):
                step_bias(bias, slot, level, rate, error[rating, level])


@kernel
def update_layer(hidden: HiddenStates, data: VisibleUnits, sampled: Levels, rates: LayerRates, half_at: float) -> None:
    """Update what all visible units share: the hidden biases, and C, online after each rating."""
    layer = hidden.layer
    start = hidden.start
    size = len(layer.bias)
    copies = len(start) - 1
    rate = np.float32(rates.weights / (1 + copies / half_at))
    for copy in range(copies):
        if start[copy] < start[copy + 1]:
            for j in range(size):
                layer.bias[j] += rate * (hidden.positive[copy, j] - hidden.negative[copy, j])
        if not rates.gain:
            continue
        for rating in range(start[copy], start[copy + 1]):
            seen = data.level[rating]
            if seen < 0:
                continue
            unit = data.unit[rating]
            drawn = sampled[rating]
            frequency = data.frequency[rating]
            for j in range(size):
                positive = layer.weights[unit, seen, j] * hidden.positive[copy, j]
                negative = layer.weights[unit, drawn, j] * hidden.negative[copy, j]
                layer.gain[frequency, j] += np.float32(rates.gain) * (positive - negative)


@kernel
def update_average(mean: Floats, new: Floats, kept: float, first: int, last: int) -> None:
    """Move a flat moving average towards `new`."""
    mean = mean[first:last]
    new = new[first:last]
    taken = np.float32(1 - kept)
    for place in range(len(mean)):
        mean[place] += taken * (new[place] - mean[place])
