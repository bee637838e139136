"""What tokens mean to everyone, learned online: a weight for each, and factors that meet each user's taste.

So a word or an author that first appears after `fit` is learned too, and an item with no events
has factors from the start.
"""

from typing import Any

import numpy as np

from dayzero.base.arrays import Array, Floats
from dayzero.base.kernels import step
from dayzero.models.engagement.state.gaussian import (
    GAUSSIAN,
    SIZE,
    absorb,
    drift,
    logistic_step,
    spread,
    variance_after,
)
from dayzero.models.engagement.state.memory import ENTRY_HEAD, claim, find

# `learned` is how far the variance of the factors has fallen from its prior, so a blank entry is the prior.
MEANING = np.dtype(
    [*ENTRY_HEAD, ("count", np.float32), ("weight", np.float32), ("factors", np.float32, SIZE), ("learned", np.float32)]
)
EVERYONE = 0
"""The owner of every entry."""
_WEIGHT_VARIANCE, _WEIGHT_FLOOR = 0.06, 0.003
_FACTOR_VARIANCE, _FACTOR_DRIFT = 0.1, 1e-5
_TASTE_VARIANCE, _TASTE_DRIFT = 0.5, 0.003


def taste_prior() -> Array:
    taste = np.zeros(1, GAUSSIAN)
    taste["covariance"][:, 0] = _TASTE_VARIANCE
    return taste


@step
def look_up(lexicon: Array, key: Array, value: Floats, factors: Floats) -> tuple[float, float]:
    """Write the tokens' summed factors. Returns their summed weight, and the variance of each summed factor."""
    weight = variance = 0.0
    for factor in range(SIZE):
        factors[factor] = 0
    for token in range(len(key)):
        entry = find(lexicon, EVERYONE, key[token])
        weight += entry.weight * value[token]
        variance += (_FACTOR_VARIANCE - entry.learned) * value[token] ** 2
        for factor in range(SIZE):
            factors[factor] += entry.factors[factor] * value[token]
    return weight, variance


@step
def match(taste: Any, factors: Floats) -> float:
    total = 0.0
    for factor in range(SIZE):
        total += taste.mean[factor] * factors[factor]
    return total


@step
def update_weight(lexicon: Array, key: int, value: float, slope: float) -> Any:
    entry = claim(lexicon, EVERYONE, key)
    entry.weight += variance_after(entry.count, value, _WEIGHT_VARIANCE, _WEIGHT_FLOOR) * value * slope
    entry.count += 1
    return entry


@step
def update(
    lexicon: Array, key: Array, value: Floats, taste: Any, looked_up: tuple[Floats, float],
    base: tuple[float, float], label: int, work: Floats,
) -> None:  # fmt: skip
    """The weights follow the slope of the base logit. The factors and the taste learn what that logit missed."""
    (factors, doubt), (offset, weight_slope) = looked_up, base
    strength = match(taste, taste.mean)
    variance = spread(taste, factors, work) + doubt * strength
    slope, curvature = logistic_step(offset + match(taste, factors), variance, label)
    for token in range(len(key)):
        entry = update_weight(lexicon, key[token], value[token], weight_slope)
        pull = (_FACTOR_VARIANCE - entry.learned) * value[token]
        for factor in range(SIZE):
            entry.factors[factor] += np.float32(pull * slope) * taste.mean[factor]
        entry.learned = max(entry.learned + pull * pull * curvature * strength / SIZE - _FACTOR_DRIFT, 0)
    absorb(taste, work, slope, curvature)
    for factor in range(SIZE):
        drift(taste, factor, _TASTE_DRIFT)
