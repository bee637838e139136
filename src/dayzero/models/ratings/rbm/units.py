"""The machine's two conditional distributions, and contrastive divergence between them.

A case is one machine: a user or, when transposed, an item. Its ratings are its visible units.
"""

from typing import NamedTuple, Self

import numpy as np

from dayzero.base.arrays import Arrays, Floats, Rows
from dayzero.base.hash_rng import mixed
from dayzero.base.kernels import kernel, prefetch_row, step
from dayzero.models.ratings.scale import Levels
from dayzero.models.ratings.table import Bins, Offsets

LAYERS = 2
"""A case's own hidden units, then the day-specific ones."""
_PREFETCHED = 2
"""Ratings whose weights are on their way from memory."""
_CHAIN_RUN = 128
"""Ratings that go through the whole chain together, so that their weights stay in the cache."""


class HiddenLayer(NamedTuple):
    """Hidden units with one copy per group of ratings: per case, or per user-day in eq. 22."""

    weights: Floats
    """W, [visible, levels, hidden]."""
    conditional: Floats
    """D, [visible, hidden]."""
    bias: Floats
    """b_j, [hidden]."""
    gain: Floats
    """1 + C, [frequencies, hidden]."""

    def pack(self) -> Arrays:
        return {"weights": self.weights, "conditional": self.conditional, "bias": self.bias, "gain": self.gain}

    @classmethod
    def unpack(cls, arrays: Arrays) -> Self:
        return cls(
            weights=arrays["weights"],
            conditional=arrays["conditional"],
            bias=arrays["bias"],
            gain=arrays["gain"],
        )


class VisibleUnits(NamedTuple):
    """Ratings as visible units. Level -1 is a contest pair, which acts through D alone."""

    unit: Rows
    level: Levels
    frequency: Bins


class VisibleBias(NamedTuple):
    """A table of biases [slots, levels], with each rating's slot and each slot's rate and decay."""

    values: Floats
    slot: Rows
    rate: Floats
    decay: Floats


class BiasPair(NamedTuple):
    """A user's biases and those of the user's days, or an item's and those of its frequencies."""

    overall: VisibleBias
    specific: VisibleBias


class HiddenStates(NamedTuple):
    """One layer's copies in a mini-batch, and their probabilities at both ends of the chain."""

    layer: HiddenLayer
    first_copy: Offsets
    """Of each case."""
    start: Offsets
    """Each copy's first rating."""
    positive: Floats
    negative: Floats


class VisibleStates(NamedTuple):
    """The visible end of the chain."""

    logits: Floats
    """[ratings, levels], without the case's own biases. After the chain, <v>_data - <v>_T."""
    case_biases: BiasPair
    """The user's or, when transposed, the item's."""
    sharing: Floats
    """[levels, levels]. Spreads a bias's gradient over nearby levels. The paper's is the identity."""
    sampled: Levels


class RbmBatch(NamedTuple):
    """A mini-batch, with room for its chain."""

    data: VisibleUnits
    hidden: tuple[HiddenStates, HiddenStates]
    """For each of the `LAYERS`."""
    visible: VisibleStates
    unit_biases: BiasPair
    """The item's or, when transposed, the user's."""
    base_logits: Floats
    """The log of each level's share, from which all biases depart."""


@kernel
def hidden_probabilities(layer: HiddenLayer, start: Offsets, visible: VisibleUnits, out: Floats) -> None:
    """p(h_j = 1) = sigmoid(b_j + sum_i v_i^k W_ij^k (1 + C_fj) + sum_i r_i D_ij). Per day, Koren's eq. 22."""
    weights = layer.weights
    conditional = layer.conditional
    gain = layer.gain
    size = len(layer.bias)
    for copy in range(len(start) - 1):
        for j in range(size):
            out[copy, j] = layer.bias[j]
        for rating in range(start[copy], start[copy + 1]):
            ahead = min(rating + _PREFETCHED, len(visible.unit) - 1)
            prefetch_row(weights[visible.unit[ahead]], max(visible.level[ahead], 0))
            prefetch_row(conditional, visible.unit[ahead])

            unit = visible.unit[rating]
            level = max(visible.level[rating], 0)
            frequency = visible.frequency[rating]
            has_level = np.float32(visible.level[rating] >= 0)
            for j in range(size):
                out[copy, j] += has_level * weights[unit, level, j] * gain[frequency, j] + conditional[unit, j]
        for j in range(size):
            out[copy, j] = np.float32(1) / (np.float32(1) + np.exp(-out[copy, j]))


@kernel
def add_logits(layer: HiddenLayer, start: Offsets, visible: VisibleUnits, hidden: Floats, logits: Floats) -> None:
    """Add sum_j h_j W_ij^k (1 + C_fj), the hidden units' part of Koren's eqs. 19 to 21."""
    weights = layer.weights
    size = len(layer.bias)
    scaled = np.empty(size, np.float32)
    for copy in range(len(start) - 1):
        for rating in range(start[copy], start[copy + 1]):
            frequency = visible.frequency[rating]
            if rating == start[copy] or frequency != visible.frequency[rating - 1]:
                for j in range(size):
                    scaled[j] = hidden[copy, j] * layer.gain[frequency, j]
            unit = visible.unit[rating]
            unit_ahead = visible.unit[min(rating + _PREFETCHED, len(visible.unit) - 1)]
            for level in range(logits.shape[1]):
                prefetch_row(weights[unit_ahead], level)
                total = np.float32(0)
                for j in range(size):
                    total += scaled[j] * weights[unit, level, j]
                logits[rating, level] += total


@kernel
def sample_visible(states: VisibleStates, levels: Levels, seed: int, first: int, last: int, learn: bool) -> None:
    """Add the case's own biases to the logits, and draw from the softmax of Koren's eqs. 19 to 21.

    With `learn`, those biases are updated online, after each rating, and the logits become the gradient.
    """
    logits = states.logits
    sharing = states.sharing
    overall = states.case_biases.overall
    specific = states.case_biases.specific
    size = logits.shape[1]
    odds = np.empty(size, np.float32)
    for rating in range(first, last):
        states.sampled[rating] = -1
        if levels[rating] < 0:
            continue
        overall_slot = overall.slot[rating]
        specific_slot = specific.slot[rating]

        highest = np.float32(-np.inf)
        for k in range(size):
            odds[k] = logits[rating, k] + overall.values[overall_slot, k] + specific.values[specific_slot, k]
            highest = max(highest, odds[k])
        total = np.float32(0)
        for k in range(size):
            odds[k] = np.exp(odds[k] - highest)
            total += odds[k]

        left = _uniform(seed, rating) * total
        level = 0
        for k in range(size - 1):
            left -= odds[k]
            level += left >= 0
        states.sampled[rating] = level

        if learn:
            for k in range(size):
                expected = np.float32(0)
                for other in range(size):
                    expected += sharing[k, other] * odds[other]
                error = sharing[k, levels[rating]] - expected / total
                logits[rating, k] = error
                step_bias(overall, overall_slot, k, overall.rate[overall_slot], error)
                step_bias(specific, specific_slot, k, specific.rate[specific_slot], error)


@step
def step_bias(bias: VisibleBias, slot: int, level: int, rate: float, error: float) -> None:
    """b += rate (<v>_data - <v>_T - decay b)."""
    bias.values[slot, level] += rate * (error - bias.decay[slot] * bias.values[slot, level])


@kernel
def contrastive_divergence(batch: RbmBatch, steps: int, seed: int, first: int, last: int) -> None:
    """Run cases `first:last` through `steps` steps of Gibbs sampling, starting from the data (CD-T)."""
    data = batch.data
    visible = batch.visible
    start = batch.hidden[0].start
    sample = VisibleUnits(data.unit, visible.sampled, data.frequency)
    while first < last:
        stop = first + 1
        while stop < last and start[stop] - start[first] < _CHAIN_RUN:
            stop += 1
        for done in range(steps + 1):
            goes_on = done < steps
            step_seed = seed + (LAYERS + 1) * done
            if goes_on:
                _fill_biases(batch.base_logits, batch.unit_biases, visible.logits, start[first], start[stop])
            for number in range(LAYERS):
                hidden = batch.hidden[number]
                if not len(hidden.layer.bias):
                    continue
                low = hidden.first_copy[first]
                high = hidden.first_copy[stop]
                copies = hidden.start[low : high + 1]
                probabilities = hidden.negative if done else hidden.positive
                hidden_probabilities(hidden.layer, copies, sample if done else data, probabilities[low:high])
                if goes_on:
                    _sample_hidden(probabilities, hidden.negative, step_seed + number, low, high)
                    add_logits(hidden.layer, copies, data, hidden.negative[low:high], visible.logits)
            if goes_on:
                is_last = done == steps - 1
                sample_visible(visible, data.level, step_seed + LAYERS, start[first], start[stop], is_last)
        first = stop


@step
def _fill_biases(base_logits: Floats, biases: BiasPair, logits: Floats, first: int, last: int) -> None:
    overall = biases.overall
    specific = biases.specific
    for rating in range(first, last):
        overall_slot = overall.slot[rating]
        specific_slot = specific.slot[rating]
        for k in range(len(base_logits)):
            logits[rating, k] = base_logits[k] + overall.values[overall_slot, k] + specific.values[specific_slot, k]


@step
def _sample_hidden(probabilities: Floats, out: Floats, seed: int, first: int, last: int) -> None:
    size = out.shape[1]
    for copy in range(first, last):
        for j in range(size):
            out[copy, j] = _uniform(seed, copy * size + j) < probabilities[copy, j]


@step
def _uniform(seed: int, index: int) -> np.float32:
    """A hash in place of a stream, so that a draw does not depend on which thread makes it."""
    bits = mixed(index, np.uint64(seed) * np.uint64(0xD1342543DE82EF95))
    top_24_bits = np.int32(bits >> np.uint64(40))
    return np.float32(top_24_bits) * np.float32(2.0**-24)
