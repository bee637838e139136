"""Beliefs about each user and item, learned from who liked what.

The logit is `offset + user . item`, as in Matchbox (Stern et al. 2009), here with full covariances.
A new item starts at the prior, whatever its id, and warms up within a few events.
Several copies with different priors run side by side, and the network learns which to trust.
"""

from typing import Any

import numpy as np

from dayzero.arrays import Array, Floats, Rows, step
from dayzero.feed.state.gaussian import GAUSSIAN, SIZE, absorb, drift, logistic_step, nudge, spread

# The first dimensions have fixed meanings. The rest are free factors.
_USER_BIAS = 0  # the item's side is the constant 1
_ITEM_BIAS = 1  # the user's side starts at 1: how far this user follows the crowd
_FAME = 2  # the item's side is its log count, less the usual one
_FREE = 3

_FACTOR_VARIANCE = (0.0, 1.0, 0.4)  # for each copy
_BIAS_DRIFT = (0.01, 0.002, 0.0005)  # variance added to the user's bias by each event
_FACTOR_DRIFT = 0.006  # as a share of the prior variance
_USER_VARIANCES, _ITEM_VARIANCES = (0.6, 0.05, 0.02), (0.0, 0.5, 0.0)  # of the fixed dimensions
COPIES = len(_FACTOR_VARIANCE)

USER_SIGNALS = ("user_bias", "user_conformity", "user_fame_slope", "user_doubt")
SIGNALS = ("item_bias", "item_doubt", *(f"{what}_{n}" for n in range(COPIES) for what in ("logit", "factors")))


def priors() -> tuple[Array, Array]:
    """[1, copies] each: the beliefs about a user, and about an item, with no events."""
    user, item = np.zeros((2, 1, COPIES), GAUSSIAN)
    user["mean"][..., _ITEM_BIAS] = item["mean"][..., _USER_BIAS] = 1
    for copy, variance in enumerate(_FACTOR_VARIANCE):
        free = [variance] * (SIZE - _FREE)
        user["covariance"][0, copy] = np.diag([*_USER_VARIANCES, *free])
        item["covariance"][0, copy] = np.diag([*_ITEM_VARIANCES, *free])
    return user, item


def free_factors(items: Array, rows: Rows) -> Floats:
    return items["mean"][rows, 1:, _FREE:].reshape(len(rows), (COPIES - 1) * (SIZE - _FREE))


@step
def start_user(user: Array, seed: int) -> None:
    for copy in range(1, COPIES):
        nudge(user[copy], _FREE, seed + copy)


@step
def read_user(user: Array, out: Floats) -> None:
    """Write `USER_SIGNALS`."""
    for dimension in range(_FREE):
        out[dimension] = user[0].mean[dimension]
    out[_FREE] = user[0].covariance[_USER_BIAS, _USER_BIAS]


@step
def item_bias(item: Array) -> float:
    return np.float64(item[0].mean[_ITEM_BIAS])


@step
def _logit(user: Any, item: Any, fame: float) -> tuple[float, float]:
    """The whole product, and the free factors' part of it."""
    factors = 0.0
    for factor in range(_FREE, SIZE):
        factors += user.mean[factor] * item.mean[factor]
    fixed = user.mean[_USER_BIAS] + user.mean[_ITEM_BIAS] * item.mean[_ITEM_BIAS] + user.mean[_FAME] * fame
    return fixed + factors, factors


@step
def read(user: Array, item: Array, fame: float, offset: float, out: Floats) -> float:
    """Write `SIGNALS`, and return the logit of the first copy, which has no free factors."""
    out[0], out[1] = item_bias(item), item[0].covariance[_ITEM_BIAS, _ITEM_BIAS]
    for copy in range(COPIES):
        logit, factors = _logit(user[copy], item[copy], fame)
        out[2 + 2 * copy], out[3 + 2 * copy] = offset + logit, factors
    return float(out[2])


@step
def update(users: Array, items: Array, fame: float, offset: float, label: int, work: Floats) -> tuple[float, float]:
    """One step for both sides. Returns the first copy's logit before the step, and its slope."""
    logit = slope = 0.0
    for copy in range(COPIES - 1, -1, -1):
        user, item = users[copy], items[copy]
        item.mean[_FAME] = fame
        logit = offset + _logit(user, item, fame)[0]
        variance = spread(user, item.mean, work[0]) + spread(item, user.mean, work[1])
        for dimension in range(SIZE):
            variance += user.covariance[dimension, dimension] * item.covariance[dimension, dimension]
        slope, curvature = logistic_step(logit, variance, label)
        absorb(user, work[0], slope, curvature)
        absorb(item, work[1], slope, curvature)
        drift(user, _USER_BIAS, _BIAS_DRIFT[copy])
        for factor in range(_FREE, SIZE):
            drift(user, factor, _FACTOR_DRIFT * _FACTOR_VARIANCE[copy])
    return logit, slope
