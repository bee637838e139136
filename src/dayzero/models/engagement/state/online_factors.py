"""Factors of each user and item, learned online from who liked what.

The logit is `offset + user . item`, as in Matchbox (Stern et al. 2009), here with full covariances.
A new item starts at the prior, whatever its id, and warms up within a few events.
Three copies run side by side, a plain one with no free factors and two with different priors,
and the network learns which to trust.
"""

from typing import Any, NamedTuple

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.kernels import prefetch, step
from dayzero.models.engagement.state.gaussian import GAUSSIAN, absorb, drift, gaussian, jitter, logistic_step, project

# The first dimensions have fixed meanings. The rest are free factors.
_USER_BIAS = 0  # the item's side is the constant 1
_ITEM_BIAS = 1  # the user's side starts at 1: how far this user follows the crowd
_POPULARITY = 2  # the item's side is its log count, less the usual one
_FREE = 3

FACTORS = np.dtype([("plain", gaussian(_FREE)), ("bold", GAUSSIAN), ("steady", GAUSSIAN)])
_COPY_STARTS = tuple(field[1] for field in (FACTORS.fields or {}).values())
_MEAN_BYTES = GAUSSIAN["mean"].itemsize


class _Copy(NamedTuple):
    factor_variance: float
    """The prior of each free factor."""
    bias_drift: float
    """The variance that each event adds to the user's bias."""


_PLAIN = _Copy(factor_variance=0.0, bias_drift=0.01)
_BOLD = _Copy(factor_variance=1.0, bias_drift=0.002)
_STEADY = _Copy(factor_variance=0.4, bias_drift=0.0005)
_FACTOR_DRIFT = 0.006  # as a share of the prior variance
_USER_VARIANCES = (0.6, 0.05, 0.02)  # of the fixed dimensions
_ITEM_VARIANCES = (0.0, 0.5, 0.0)

USER_FEATURES = ("user_bias", "user_conformity", "user_popularity_slope", "user_variance")
_BIAS_OF_USER = USER_FEATURES.index("user_bias")
_CONFORMITY = USER_FEATURES.index("user_conformity")
_POPULARITY_SLOPE = USER_FEATURES.index("user_popularity_slope")
_VARIANCE_OF_USER = USER_FEATURES.index("user_variance")

FEATURES = ("item_bias", "item_variance", "logit_plain", "logit_bold", "factors_bold", "logit_steady", "factors_steady")
_BIAS_OF_ITEM = FEATURES.index("item_bias")
_VARIANCE_OF_ITEM = FEATURES.index("item_variance")
_LOGIT_PLAIN = FEATURES.index("logit_plain")
_LOGIT_BOLD = FEATURES.index("logit_bold")
_FACTORS_BOLD = FEATURES.index("factors_bold")
_LOGIT_STEADY = FEATURES.index("logit_steady")
_FACTORS_STEADY = FEATURES.index("factors_steady")


def user_prior() -> Array:
    return _prior(_ITEM_BIAS, _USER_VARIANCES)


def item_prior() -> Array:
    return _prior(_USER_BIAS, _ITEM_VARIANCES)


def _prior(starts_at_one: int, fixed_variances: tuple[float, ...]) -> Array:
    """One row: what is believed before any event."""
    prior = np.zeros(1, FACTORS)
    for name, copy in (("plain", _PLAIN), ("bold", _BOLD), ("steady", _STEADY)):
        prior[name]["mean"][0, starts_at_one] = 1
        variances = prior[name]["covariance"][0, 0]
        variances[:_FREE] = fixed_variances
        variances[_FREE:] = copy.factor_variance
    return prior


def free_factors(items: Array, rows: Rows) -> Floats:
    return np.hstack([items[copy]["mean"][rows, _FREE:] for copy in ("bold", "steady")])


@step
def prefetch_means(factors: Array, row: int) -> None:
    """Start loading what `read` needs, which is under half of a row."""
    for start in _COPY_STARTS:
        prefetch(factors, row, start)
        prefetch(factors, row, start + _MEAN_BYTES - 1)


@step
def start_user(user: Any, seed: int) -> None:
    jitter(user.bold, _FREE, seed + 1)
    jitter(user.steady, _FREE, seed + 2)


@step
def read_user(user: Any, out: Floats) -> None:
    """Write `USER_FEATURES`."""
    out[_BIAS_OF_USER] = user.plain.mean[_USER_BIAS]
    out[_CONFORMITY] = user.plain.mean[_ITEM_BIAS]
    out[_POPULARITY_SLOPE] = user.plain.mean[_POPULARITY]
    out[_VARIANCE_OF_USER] = user.plain.covariance[0, _USER_BIAS]


@step
def item_bias(item: Any) -> float:
    return np.float64(item.plain.mean[_ITEM_BIAS])


@step
def _fixed_product(user: Any, item: Any, log_popularity: float) -> float:
    biases = user.mean[_USER_BIAS] + user.mean[_ITEM_BIAS] * item.mean[_ITEM_BIAS]
    return biases + user.mean[_POPULARITY] * log_popularity


@step
def _free_product(user: Any, item: Any) -> float:
    total = 0.0
    for factor in range(_FREE, len(user.mean)):
        total += user.mean[factor] * item.mean[factor]
    return total


@step
def read(user: Any, item: Any, log_popularity: float, offset: float, out: Floats) -> float:
    """Write `FEATURES`, and return the plain copy's logit."""
    bold = _free_product(user.bold, item.bold)
    steady = _free_product(user.steady, item.steady)
    out[_BIAS_OF_ITEM] = item_bias(item)
    out[_VARIANCE_OF_ITEM] = item.plain.covariance[0, _ITEM_BIAS]
    out[_LOGIT_PLAIN] = offset + _fixed_product(user.plain, item.plain, log_popularity)
    out[_LOGIT_BOLD] = offset + _fixed_product(user.bold, item.bold, log_popularity) + bold
    out[_FACTORS_BOLD] = bold
    out[_LOGIT_STEADY] = offset + _fixed_product(user.steady, item.steady, log_popularity) + steady
    out[_FACTORS_STEADY] = steady
    return float(out[_LOGIT_PLAIN])


@step
def update(user: Any, item: Any, log_popularity: float, offset: float, label: int, work: Floats) -> tuple[float, float]:
    """One step for both sides. Returns the plain copy's logit before the step, and its slope."""
    users = (user.bold, user.steady)
    items = (item.bold, item.steady)
    copies = (_BOLD, _STEADY)
    for at in range(len(copies)):  # one call site, as each is compiled in full
        _update_copy(users[at], items[at], copies[at], log_popularity, offset, label, work)
    return _update_copy(user.plain, item.plain, _PLAIN, log_popularity, offset, label, work)


@step
def _update_copy(
    user: Any, item: Any, copy: _Copy, log_popularity: float, offset: float, label: int, work: Floats
) -> tuple[float, float]:
    user_covariances = work[0]
    item_covariances = work[1]
    item.mean[_POPULARITY] = log_popularity
    logit = offset + _fixed_product(user, item, log_popularity) + _free_product(user, item)
    variance = project(user, item.mean, user_covariances) + project(item, user.mean, item_covariances)
    for dimension in range(len(user.mean)):
        variance += user.covariance[0, dimension] * item.covariance[0, dimension]

    slope, curvature = logistic_step(logit, variance, label)
    absorb(user, user_covariances, slope, curvature)
    absorb(item, item_covariances, slope, curvature)

    drift(user, _USER_BIAS, copy.bias_drift)
    for factor in range(_FREE, len(user.mean)):
        drift(user, factor, _FACTOR_DRIFT * copy.factor_variance)
    return logit, slope
