"""Gaussian beliefs about each user and item, updated in closed form by every event.

The logit is `offset + user . item`, as in Matchbox (Stern et al. 2009), here with full covariances.
A new item starts at the prior in row 0, whatever its id, and warms up within a few events.
Several copies with different priors run side by side, and the network learns which to trust.
"""

from typing import Any

import numpy as np

from dayzero.arrays import Array, Floats, step
from dayzero.feed.state.affinity import logistic_step
from dayzero.feed.state.chance import uniform

# The first dimensions have fixed meanings. The rest are free factors.
USER_BIAS = 0  # the item's side is the constant 1
ITEM_BIAS = 1  # the user's side starts at 1: how much this user follows the crowd
FAME = 2  # the item's side is its log count, less the usual one
_FREE, SIZE = 3, 8

import os
P = dict(FV=(0.0, 0.8, 0.35), UD=(0.01, 0.002, 0.0005), FD=0.002, NU=0.15, UB=0.6, IB=0.5, CR=0.05, FA=0.02, ID=0.0) | eval(os.environ.get("BEL", "{}"))
_FACTOR_VARIANCE = P["FV"]
_BIAS_DRIFT = P["UD"]
_FACTOR_DRIFT = P["FD"]
_NUDGE = P["NU"]
_ITEM_DRIFT = P["ID"]
COPIES = len(_FACTOR_VARIANCE)

BELIEF = np.dtype([("mean", np.float32, (COPIES, SIZE)), ("covariance", np.float32, (COPIES, SIZE, SIZE))])
USER_SIGNALS = ("bias", "conformity", "fame_slope", "bias_doubt")
PAIR_SIGNALS = ("item_bias", "item_doubt", *(f"{what}_{n}" for n in range(COPIES) for what in ("logit", "taste")))


def priors() -> tuple[Array, Array]:
    """One row each: the belief about a user, and about an item, with no events."""
    user, item = np.zeros(1, BELIEF), np.zeros(1, BELIEF)
    user["mean"][..., ITEM_BIAS] = item["mean"][..., USER_BIAS] = 1
    for copy, variance in enumerate(_FACTOR_VARIANCE):
        free = [variance] * (SIZE - _FREE)
        user["covariance"][0, copy] = np.diag([P["UB"], P["CR"], P["FA"], *free])
        item["covariance"][0, copy] = np.diag([0, P["IB"], 0, *free])
    return user, item


@step
def nudge(user: Any, seed: int) -> None:
    """Factors that all start at 0 would stay there, so a new user's start a little off it."""
    for copy in range(COPIES):
        for factor in range(_FREE, SIZE if _FACTOR_VARIANCE[copy] else 0):
            user.mean[copy, factor] = _NUDGE * 3.46 * (uniform(seed, copy * SIZE + factor) - 0.5)


@step
def read_user_belief(user: Any, out: Floats) -> None:
    for dimension in range(_FREE):
        out[dimension] = user.mean[0, dimension]
    out[_FREE] = user.covariance[0, USER_BIAS, USER_BIAS]


@step
def _logit(user: Any, item: Any, copy: int, fame: float) -> tuple[float, float]:
    """The fixed dimensions' part, and the free factors' part."""
    fixed = user.mean[copy, USER_BIAS] + user.mean[copy, ITEM_BIAS] * item.mean[copy, ITEM_BIAS]
    taste = 0.0
    for factor in range(_FREE, SIZE):
        taste += user.mean[copy, factor] * item.mean[copy, factor]
    return fixed + user.mean[copy, FAME] * fame, taste


@step
def read_beliefs(user: Any, item: Any, fame: float, offset: float, out: Floats) -> float:
    """Write `PAIR_SIGNALS`, and return the first copy's logit."""
    out[0], out[1] = item.mean[0, ITEM_BIAS], item.covariance[0, ITEM_BIAS, ITEM_BIAS]
    for copy in range(COPIES):
        fixed, taste = _logit(user, item, copy, fame)
        out[2 + 2 * copy], out[3 + 2 * copy] = offset + fixed + taste, taste
    return out[2]  # type: ignore[no-any-return]


@step
def update_beliefs(user: Any, item: Any, fame: float, offset: float, label: int, scratch: Floats) -> tuple[float, float]:
    """One filtering step for both. Returns the first copy's logit before the step, and its error."""
    first = (0.0, 0.0)
    for copy in range(COPIES):
        item.mean[copy, FAME] = fame
        fixed, taste = _logit(user, item, copy, fame)
        variance = _spread(user, item, copy, scratch, 0) + _spread(item, user, copy, scratch, SIZE)
        for dimension in range(SIZE):
            variance += user.covariance[copy, dimension, dimension] * item.covariance[copy, dimension, dimension]
        slope, curvature = logistic_step(offset + fixed + taste, variance, label)
        _absorb(user, copy, scratch, 0, slope, curvature)
        _absorb(item, copy, scratch, SIZE, slope, curvature)
        _drift(user, copy, USER_BIAS, _BIAS_DRIFT[copy])
        _drift(item, copy, ITEM_BIAS, _ITEM_DRIFT)
        for factor in range(_FREE, SIZE):
            _drift(user, copy, factor, _FACTOR_DRIFT * _FACTOR_VARIANCE[copy])
        if copy == 0:
            first = (offset + fixed + taste, slope)
    return first


@step
def _drift(belief: Any, copy: int, dimension: int, amount: float) -> None:
    """Tastes change, so doubt grows a little with each event, but not without limit."""
    if belief.covariance[copy, dimension, dimension] < 1:
        belief.covariance[copy, dimension, dimension] += amount


@step
def _spread(own: Any, other: Any, copy: int, scratch: Floats, at: int) -> float:
    """Write the covariance of each of `own`'s dimensions with the logit, and return the logit's variance."""
    variance = 0.0
    for row in range(SIZE):
        total = np.float32(0)
        for column in range(SIZE):
            total += own.covariance[copy, row, column] * other.mean[copy, column]
        scratch[at + row] = total
        variance += total * other.mean[copy, row]
    return max(variance, 0.0)


@step
def _absorb(belief: Any, copy: int, scratch: Floats, at: int, slope: float, curvature: float) -> None:
    for row in range(SIZE):
        belief.mean[copy, row] += scratch[at + row] * slope
        shrink = np.float32(scratch[at + row] * curvature)
        for column in range(SIZE):
            belief.covariance[copy, row, column] -= shrink * scratch[at + column]
