"""Gaussian beliefs under a logistic likelihood, updated in closed form (assumed-density filtering)."""

import math
from typing import Any

import numpy as np

from dayzero.arrays import Floats, step
from dayzero.feed.state.chance import uniform

SIZE = 8
GAUSSIAN = np.dtype([("mean", np.float32, SIZE), ("covariance", np.float32, (SIZE, SIZE))])
_CURVATURE = 0.2  # p (1 - p) of a typical event
_NUDGE = 0.4


@step
def chance(logit: float) -> float:
    return 1 / (1 + math.exp(min(-logit, 60.0)))


@step
def logistic_step(mean: float, variance: float, label: int) -> tuple[float, float]:
    """The slope and the curvature of the log evidence for a label, given its logit's mean and variance.

    A weight whose covariance with the logit is s moves by s * slope, and its variance falls by s * s * curvature.
    """
    scale = 1 / math.sqrt(1 + math.pi / 8 * variance)
    forecast = chance(mean * scale)
    return scale * (label - forecast), scale * scale * forecast * (1 - forecast)


@step
def variance_after(count: int, value: float, prior: float, floor: float) -> float:
    """A lone weight's variance from its count, which saves storing it. The floor lets the weight drift."""
    return max(prior / (1 + prior * _CURVATURE * value * value * count), floor)


@step
def spread(belief: Any, regressors: Floats, out: Floats) -> float:
    """Write each dimension's covariance with `belief . regressors`, and return that product's variance."""
    variance = np.float32(0)
    for row in range(SIZE):
        total = np.float32(0)
        for column in range(SIZE):
            total += belief.covariance[row, column] * regressors[column]
        out[row] = total
        variance += total * regressors[row]
    return max(float(variance), 0.0)


@step
def absorb(belief: Any, covariances: Floats, slope: float, curvature: float) -> None:
    for row in range(SIZE):
        belief.mean[row] += covariances[row] * np.float32(slope)
        shrink = covariances[row] * np.float32(curvature)
        for column in range(SIZE):
            belief.covariance[row, column] -= shrink * covariances[column]


@step
def drift(belief: Any, dimension: int, amount: float) -> None:
    """Tastes change, so doubt grows a little with each event, but not without limit."""
    if belief.covariance[dimension, dimension] < 1:
        belief.covariance[dimension, dimension] += amount


@step
def nudge(belief: Any, first: int, seed: int) -> None:
    """Factors that all start at 0 would stay there, so a new user's start a little off it."""
    for factor in range(first, SIZE):
        belief.mean[factor] = _NUDGE * (uniform(seed, factor) - 0.5)
