"""Weight updates from a mini-batch's finished chains. Threads take disjoint ranges of visible units."""

from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Floats, Rows
from dayzero.base.kernels import kernel, prefetch_row
from dayzero.models.ratings.rbm.units import Batch, Bias, Hidden, Levels, Visible
from dayzero.models.ratings.table import Offsets


class Rates(NamedTuple):
    """How one layer learns."""

    weights: float
    conditional: float
    gain: float
    decay: Floats
    """Per visible unit."""


class Crowding(NamedTuple):
    """A unit rated n times in a batch divides its steps by 1 + n / patience, or their sum would overshoot."""

    patience: float
    ratings: Rows
    """Scratch, per visible unit. Zero between batches."""
    slowing: Floats


@kernel
def learn_units(batch: Batch, rates: tuple[Rates, Rates], crowding: Crowding, first: int, last: int) -> None:
    """Update W, D and the visible biases of units `first:last`."""
    visible, (patience, count, slowing) = batch.visible, crowding
    for unit in visible.unit:
        if first <= unit < last:
            count[unit] += 1
    for unit in visible.unit:
        if first <= unit < last and count[unit]:
            slowing[unit] = 1 / (1 + count[unit] / patience)
    for number in range(2):
        hidden = batch.hidden[number]
        if len(hidden.layer.bias):
            _learn_weights(hidden, visible, batch.softmax.sampled, rates[number], crowding, first, last)
        _learn_bias(batch.shared[number], visible, batch.softmax.logits, slowing, first, last)
    for unit in visible.unit:
        if first <= unit < last:
            count[unit] = 0


@kernel
def _learn_weights(
    hidden: Hidden, visible: Visible, sampled: Levels, rates: Rates, crowding: Crowding, first: int, last: int
) -> None:
    """W += rate (<v h>_data - <v h>_T) and D += rate (<h>_data - <h>_T) r, after weight decay."""
    (weights, conditional, bias, gain), _, start, data, model = hidden
    count, slowing = crowding.ratings, crowding.slowing
    size, (order, copies) = len(bias), _by_unit(visible.unit, start, count, first, last)
    for place, rating in enumerate(order):
        unit, copy = visible.unit[rating], copies[place]
        step = np.float32(rates.weights) * slowing[unit]
        if not place or unit != visible.unit[order[place - 1]]:
            following = visible.unit[order[min(place + count[unit], len(order) - 1)]]
            prefetch_row(weights, following)
            prefetch_row(conditional, following)
            kept = np.float32(1 / (1 + step * count[unit] * rates.decay[unit]))
            for level in range(weights.shape[1]):
                for j in range(size):
                    weights[unit, level, j] *= kept
            for j in range(size):
                conditional[unit, j] *= kept
        seen, drawn, frequency = visible.level[rating], sampled[rating], visible.frequency[rating]
        if seen >= 0:
            for j in range(size):
                weights[unit, seen, j] += step * gain[frequency, j] * data[copy, j]
            for j in range(size):
                weights[unit, drawn, j] -= step * gain[frequency, j] * model[copy, j]
        step = np.float32(rates.conditional) * slowing[unit]
        for j in range(size):
            conditional[unit, j] += step * (data[copy, j] - model[copy, j])


@kernel
def _by_unit(units: Rows, start: Offsets, count: Rows, first: int, last: int) -> tuple[Rows, Rows]:
    """The ratings of units `first:last` and their copies, with each unit's together, so its weights load once."""
    places, size = np.full(last - first, -1, np.int32), 0
    order, copies = np.empty(len(units), np.int32), np.empty(len(units), np.int32)
    for copy in range(len(start) - 1):
        for rating in range(start[copy], start[copy + 1]):
            unit = units[rating]
            if first <= unit < last:
                if places[unit - first] < 0:
                    places[unit - first], size = size, size + count[unit]
                order[places[unit - first]], copies[places[unit - first]] = rating, copy
                places[unit - first] += 1
    return order[:size], copies[:size]


@kernel
def _learn_bias(bias: Bias, visible: Visible, error: Floats, slowing: Floats, first: int, last: int) -> None:
    """b += rate (<v>_data - <v>_T), rating by rating."""
    values, slots, rate, decay = bias
    for rating in range(len(slots)):
        unit, slot = visible.unit[rating], slots[rating]
        if first <= unit < last and visible.level[rating] >= 0:
            step, shrink = rate[slot] * slowing[unit], decay[slot]
            for k in range(values.shape[1]):
                values[slot, k] += step * (error[rating, k] - shrink * values[slot, k])


@kernel
def average(mean: Floats, new: Floats, kept: float, first: int, last: int) -> None:
    """Move a flat moving average towards `new`."""
    mean, new, taken = mean[first:last], new[first:last], np.float32(1 - kept)
    for place in range(len(mean)):
        mean[place] += taken * (new[place] - mean[place])


@kernel
def learn_layer(hidden: Hidden, visible: Visible, sampled: Levels, rates: Rates, patience: float) -> None:
    """Update what all visible units share: the hidden biases, and C, online after each rating."""
    (weights, _, bias, gain), _, start, data, model = hidden
    step = np.float32(rates.weights / (1 + (len(start) - 1) / patience))
    for copy in range(len(start) - 1):
        if start[copy] < start[copy + 1]:
            for j in range(len(bias)):
                bias[j] += step * (data[copy, j] - model[copy, j])
        for rating in range(start[copy], start[copy + 1] if rates.gain else 0):
            unit, seen, drawn = visible.unit[rating], visible.level[rating], sampled[rating]
            frequency = visible.frequency[rating]
            for j in range(len(bias) if seen >= 0 else 0):
                slope = weights[unit, seen, j] * data[copy, j] - weights[unit, drawn, j] * model[copy, j]
                gain[frequency, j] += np.float32(rates.gain) * slope
