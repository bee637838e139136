"""Beliefs about each user and item, learned from who liked what.

The logit is `offset + user . item`, as in Matchbox (Stern et al. 2009), here with full covariances.
A new item starts at the prior, whatever its id, and warms up within a few events.
Three copies run side by side, a plain one with no free factors and two with different priors,
and the network learns which to trust.
"""

from typing import Any

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.kernels import step
from dayzero.models.engagement.state.gaussian import GAUSSIAN, absorb, drift, gaussian, logistic_step, nudge, spread

# The first dimensions have fixed meanings. The rest are free factors.
_USER_BIAS = 0  # the item's side is the constant 1
_ITEM_BIAS = 1  # the user's side starts at 1: how far this user follows the crowd
_FAME = 2  # the item's side is its log count, less the usual one
_FREE = 3

BELIEFS = np.dtype([("plain", gaussian(_FREE)), ("bold", GAUSSIAN), ("steady", GAUSSIAN)])
_FACTOR_VARIANCE = (0.0, 1.0, 0.4)  # for each copy
_BIAS_DRIFT = (0.01, 0.002, 0.0005)  # variance added to the user's bias by each event
_FACTOR_DRIFT = 0.006  # as a share of the prior variance
_USER_VARIANCES, _ITEM_VARIANCES = (0.6, 0.05, 0.02), (0.0, 0.5, 0.0)  # of the fixed dimensions

USER_SIGNALS = ("user_bias", "user_conformity", "user_fame_slope", "user_doubt")
SIGNALS = ("item_bias", "item_doubt", "logit_0", "logit_1", "factors_1", "logit_2", "factors_2")


def priors() -> tuple[Array, Array]:
    """One row each: the beliefs about a user, and about an item, with no events."""
    user, item = np.zeros((2, 1), BELIEFS)
    for copy, variance in zip(BELIEFS.names or (), _FACTOR_VARIANCE, strict=True):
        for side, one, fixed in ((user[copy], _ITEM_BIAS, _USER_VARIANCES), (item[copy], _USER_BIAS, _ITEM_VARIANCES)):
            side["mean"][0, one] = 1
            side["covariance"][0, 0, :_FREE], side["covariance"][0, 0, _FREE:] = fixed, variance
    return user, item


def free_factors(items: Array, rows: Rows) -> Floats:
    return np.hstack([items[copy]["mean"][rows, _FREE:] for copy in ("bold", "steady")])


@step
def start_user(user: Any, seed: int) -> None:
    nudge(user.bold, _FREE, seed + 1)
    nudge(user.steady, _FREE, seed + 2)


@step
def read_user(user: Any, out: Floats) -> None:
    """Write `USER_SIGNALS`."""
    for dimension in range(_FREE):
        out[dimension] = user.plain.mean[dimension]
    out[_FREE] = user.plain.covariance[0, _USER_BIAS]


@step
def item_bias(item: Any) -> float:
    return np.float64(item.plain.mean[_ITEM_BIAS])


@step
def _logit(user: Any, item: Any, fame: float) -> tuple[float, float]:
    """One copy's whole product, and the free factors' part of it."""
    factors = 0.0
    for factor in range(_FREE, len(user.mean)):
        factors += user.mean[factor] * item.mean[factor]
    fixed = user.mean[_USER_BIAS] + user.mean[_ITEM_BIAS] * item.mean[_ITEM_BIAS] + user.mean[_FAME] * fame
    return fixed + factors, factors


@step
def read(user: Any, item: Any, fame: float, offset: float, out: Floats) -> float:
    """Write `SIGNALS`, and return the plain copy's logit."""
    out[0], out[1] = item_bias(item), item.plain.covariance[0, _ITEM_BIAS]
    out[2] = offset + _logit(user.plain, item.plain, fame)[0]
    bold, out[4] = _logit(user.bold, item.bold, fame)
    steady, out[6] = _logit(user.steady, item.steady, fame)
    out[3], out[5] = offset + bold, offset + steady
    return float(out[2])


@step
def update(user: Any, item: Any, fame: float, offset: float, label: int, work: Floats) -> tuple[float, float]:
    """One step for both sides. Returns the plain copy's logit before the step, and its slope."""
    for copy in range(2):
        _update_copy(
            (user.bold, user.steady)[copy], (item.bold, item.steady)[copy], copy + 1, fame, offset, label, work
        )
    return _update_copy(user.plain, item.plain, 0, fame, offset, label, work)


@step
def _update_copy(
    user: Any, item: Any, copy: int, fame: float, offset: float, label: int, work: Floats
) -> tuple[float, float]:
    item.mean[_FAME] = fame
    logit = offset + _logit(user, item, fame)[0]
    variance = spread(user, item.mean, work[0]) + spread(item, user.mean, work[1])
    for dimension in range(len(user.mean)):
        variance += user.covariance[0, dimension] * item.covariance[0, dimension]
    slope, curvature = logistic_step(logit, variance, label)
    absorb(user, work[0], slope, curvature)
    absorb(item, work[1], slope, curvature)
    drift(user, _USER_BIAS, _BIAS_DRIFT[copy])
    for factor in range(_FREE, len(user.mean)):
        drift(user, factor, _FACTOR_DRIFT * _FACTOR_VARIANCE[copy])
    return logit, slope
