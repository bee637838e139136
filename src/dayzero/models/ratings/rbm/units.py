"""The machine's two conditional distributions, and contrastive divergence between them.

A case is one machine: a user or, when transposed, an item. Its ratings are its visible units.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dayzero.base.arrays import Floats, Rows
from dayzero.base.hash_rng import mixed
from dayzero.base.kernels import kernel, prefetch_row, step
from dayzero.models.ratings.table import Bins, Offsets

Levels = NDArray[np.int8]

_AHEAD = 2  # ratings whose weights are on their way from memory
_RUN = 128
"""Ratings that go through the whole chain together, so that their weights stay in the cache."""


class Layer(NamedTuple):
    """Hidden units with one copy per group of ratings: per case, or per user-day in eq. 22."""

    weights: Floats
    """W, [visible, levels, hidden]."""
    conditional: Floats
    """D, [visible, hidden]."""
    bias: Floats
    """b_j, [hidden]."""
    gain: Floats
    """1 + C, [frequencies, hidden]."""


class Visible(NamedTuple):
    """Ratings as visible units. Level -1 is a contest pair, which acts through D alone."""

    unit: Rows
    level: Levels
    frequency: Bins


class Bias(NamedTuple):
    """A table of visible biases [slots, levels], with each rating's slot and each slot's rate and decay."""

    values: Floats
    slot: Rows
    rate: Floats
    decay: Floats


class Hidden(NamedTuple):
    """One layer's copies in a mini-batch, and their probabilities at both ends of the chain."""

    layer: Layer
    first: Offsets
    """Each case's first copy."""
    start: Offsets
    """Each copy's first rating."""
    data: Floats
    model: Floats


class Softmax(NamedTuple):
    """The visible end of the chain."""

    logits: Floats
    """[ratings, levels], without the case's own biases. After the chain, <v>_data - <v>_T."""
    own: tuple[Bias, Bias]
    """The biases that belong to a case: user and user-day or, when transposed, item and item-frequency."""
    sharing: Floats
    """[levels, levels]. Spreads a bias's gradient over nearby levels. The paper's is the identity."""
    sampled: Levels


class Batch(NamedTuple):
    """A mini-batch, with room for its chain."""

    visible: Visible
    hidden: tuple[Hidden, Hidden]
    """The case's units, then the day-specific ones."""
    softmax: Softmax
    shared: tuple[Bias, Bias]
    """The other two biases, which belong to a visible unit."""
    base: Floats
    """The log of each level's share, from which all biases depart."""


@kernel
def hidden_probabilities(layer: Layer, start: Offsets, visible: Visible, out: Floats) -> None:
    """p(h_j = 1) = sigmoid(b_j + sum_i v_i^k W_ij^k (1 + C_fj) + sum_i r_i D_ij). Per day, Koren's eq. 22."""
    weights, conditional, bias, gain = layer
    units, levels, frequencies = visible
    size = len(bias)
    for copy in range(len(start) - 1):
        for j in range(size):
            out[copy, j] = bias[j]
        for rating in range(start[copy], start[copy + 1]):
            unit, level, frequency = units[rating], max(levels[rating], 0), frequencies[rating]
            on, ahead = np.float32(levels[rating] >= 0), min(rating + _AHEAD, len(units) - 1)
            prefetch_row(weights[units[ahead]], max(levels[ahead], 0))
            prefetch_row(conditional, units[ahead])
            for j in range(size):
                out[copy, j] += on * weights[unit, level, j] * gain[frequency, j] + conditional[unit, j]
        for j in range(size):
            out[copy, j] = np.float32(1) / (np.float32(1) + np.exp(-out[copy, j]))


@kernel
def add_logits(layer: Layer, start: Offsets, visible: Visible, hidden: Floats, logits: Floats) -> None:
    """Add sum_j h_j W_ij^k (1 + C_fj), the hidden units' part of Koren's eqs. 19 to 21."""
    weights, gain, size = layer.weights, layer.gain, len(layer.bias)
    units, frequencies = visible.unit, visible.frequency
    scaled = np.empty(size, np.float32)
    for copy in range(len(start) - 1):
        for rating in range(start[copy], start[copy + 1]):
            frequency = frequencies[rating]
            if rating == start[copy] or frequency != frequencies[rating - 1]:
                for j in range(size):
                    scaled[j] = hidden[copy, j] * gain[frequency, j]
            unit, ahead = units[rating], units[min(rating + _AHEAD, len(units) - 1)]
            for level in range(logits.shape[1]):
                prefetch_row(weights[ahead], level)
                total = np.float32(0)
                for j in range(size):
                    total += scaled[j] * weights[unit, level, j]
                logits[rating, level] += total


@kernel
def sample_visible(softmax: Softmax, levels: Levels, seed: int, first: int, last: int, learn: bool) -> None:
    """Add the case's own biases to the logits, and draw from the softmax of Koren's eqs. 19 to 21.

    With `learn`, those biases are updated online, after each rating, and the logits become the gradient.
    """
    logits, (case, part), sharing, sampled = softmax
    size = logits.shape[1]
    odds = np.empty(size, np.float32)
    for rating in range(first, last):
        sampled[rating] = -1
        if levels[rating] < 0:
            continue
        one, two = case.slot[rating], part.slot[rating]
        top, total = np.float32(-np.inf), np.float32(0)
        for k in range(size):
            odds[k] = logits[rating, k] + case.values[one, k] + part.values[two, k]
            top = max(top, odds[k])
        for k in range(size):
            odds[k] = np.exp(odds[k] - top)
            total += odds[k]
        left, level = _uniform(seed, rating) * total, 0
        for k in range(size - 1):
            left -= odds[k]
            level += left >= 0
        sampled[rating] = level
        for k in range(size if learn else 0):
            expected = np.float32(0)
            for other in range(size):
                expected += sharing[k, other] * odds[other]
            logits[rating, k] = error = sharing[k, levels[rating]] - expected / total
            case.values[one, k] += case.rate[one] * (error - case.decay[one] * case.values[one, k])
            part.values[two, k] += part.rate[two] * (error - part.decay[two] * part.values[two, k])


@kernel
def contrast(batch: Batch, steps: int, seed: int, first: int, last: int) -> None:
    """Run cases `first:last` through `steps` steps of Gibbs sampling, starting from the data (CD-T)."""
    data, softmax, start = batch.visible, batch.softmax, batch.hidden[0].start
    sample = Visible(data.unit, softmax.sampled, data.frequency)
    while first < last:
        stop = first + 1
        while stop < last and start[stop] - start[first] < _RUN:
            stop += 1
        for done in range(steps + 1):
            if done < steps:
                _fill_biases(batch.base, batch.shared, softmax.logits, start[first], start[stop])
            for number in range(2):
                layer, firsts, starts, positive, negative = batch.hidden[number]
                if len(layer.bias):
                    low, high = firsts[first], firsts[stop]
                    copies, chance = starts[low : high + 1], negative if done else positive
                    hidden_probabilities(layer, copies, sample if done else data, chance[low:high])
                    if done < steps:
                        _sample_hidden(chance, negative, seed + 3 * done + number, low, high)
                        add_logits(layer, copies, data, negative[low:high], softmax.logits)
            if done < steps:
                final = done == steps - 1
                sample_visible(softmax, data.level, seed + 3 * done + 2, start[first], start[stop], final)
        first = stop


@step
def _fill_biases(base: Floats, shared: tuple[Bias, Bias], logits: Floats, first: int, last: int) -> None:
    unit, part = shared
    for rating in range(first, last):
        one, two = unit.slot[rating], part.slot[rating]
        for k in range(len(base)):
            logits[rating, k] = base[k] + unit.values[one, k] + part.values[two, k]


@step
def _sample_hidden(chance: Floats, out: Floats, seed: int, first: int, last: int) -> None:
    size = out.shape[1]
    for copy in range(first, last):
        for j in range(size):
            out[copy, j] = _uniform(seed, copy * size + j) < chance[copy, j]


@step
def _uniform(seed: int, index: int) -> np.float32:
    """A hash in place of a stream, so that a draw does not depend on which thread makes it."""
    bits = mixed(index, np.uint64(seed) * np.uint64(0xD1342543DE82EF95))
    return np.float32(np.int32(bits >> np.uint64(40))) * np.float32(2.0**-24)
