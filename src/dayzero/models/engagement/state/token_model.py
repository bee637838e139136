"""What tokens mean to everyone, learned online: a weight for each, and factors that meet each user's taste.

So a word or an author that first appears after `fit` is learned too, and an item with no events
has factors from the start.
"""

from typing import Any, NamedTuple

import numpy as np

from dayzero.base.arrays import Array, Floats
from dayzero.base.kernels import add_scaled, step
from dayzero.models.engagement.state.gaussian import (
    GAUSSIAN,
    SIZE,
    absorb,
    drift,
    logistic_step,
    project,
    variance_after,
)
from dayzero.models.engagement.state.hash_table import ENTRY_HEAD, claim, find

ENTRY = np.dtype(
    [
        *ENTRY_HEAD,
        ("count", np.float32),
        ("weight", np.float32),
        ("factors", np.float32, SIZE),
        ("learned", np.float32),  # how far the factors' variance has fallen, so that a blank entry is the prior
    ]
)
EVERYONE = 0
"""The owner of every entry."""

_WEIGHT_VARIANCE = 0.06
_WEIGHT_FLOOR = 0.003
_FACTOR_VARIANCE = 0.1
_FACTOR_DRIFT = 1e-5
_TASTE_VARIANCE = 0.5
_TASTE_DRIFT = 0.003


class TokenSum(NamedTuple):
    """It holds no array: a step counts no references, so a kernel would free one that a step returned."""

    weight: float
    variance: float
    """Of each summed factor."""


def taste_prior() -> Array:
    taste = np.zeros(1, GAUSSIAN)
    taste["covariance"][:, 0] = _TASTE_VARIANCE
    return taste


@step
def look_up(table: Array, key: Array, value: Floats, factors: Floats) -> TokenSum:
    """Sum these tokens. Their factors are summed into `factors`."""
    weight = variance = 0.0
    for factor in range(SIZE):
        factors[factor] = 0
    for token in range(len(key)):
        entry = find(table, EVERYONE, key[token])
        weight += entry.weight * value[token]
        variance += (_FACTOR_VARIANCE - entry.learned) * value[token] ** 2
        add_scaled(factors, entry.factors, value[token])
    return TokenSum(weight, variance)


@step
def match(taste: Any, factors: Floats) -> float:
    total = 0.0
    for factor in range(SIZE):
        total += taste.mean[factor] * factors[factor]
    return total


@step
def update_weight(table: Array, key: int, value: float, slope: float) -> Any:
    """Returns the token's entry."""
    entry = claim(table, EVERYONE, key)
    entry.weight += variance_after(entry.count, value, _WEIGHT_VARIANCE, _WEIGHT_FLOOR) * value * slope
    entry.count += 1
    return entry


@step
def update(
    table: Array,
    key: Array,
    value: Floats,
    factors: Floats,
    factor_variance: float,
    taste: Any,
    base_logit: float,
    base_slope: float,
    label: int,
    work: Floats,
) -> None:
    """The weights follow the slope of the base logit. The factors and the taste learn what that logit missed."""
    strength = match(taste, taste.mean)
    variance = project(taste, factors, work) + factor_variance * strength
    slope, curvature = logistic_step(base_logit + match(taste, factors), variance, label)
    for token in range(len(key)):
        entry = update_weight(table, key[token], value[token], base_slope)
        gain = (_FACTOR_VARIANCE - entry.learned) * value[token]
        add_scaled(entry.factors, taste.mean, gain * slope)
        learned = entry.learned + gain * gain * curvature * strength / SIZE
        entry.learned = max(learned - _FACTOR_DRIFT, 0)
    absorb(taste, work, slope, curvature)
    for factor in range(SIZE):
        drift(taste, factor, _TASTE_DRIFT)
