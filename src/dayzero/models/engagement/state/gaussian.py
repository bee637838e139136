"""Gaussian beliefs under a logistic likelihood, updated in closed form (assumed-density filtering)."""

import math
from typing import Any

import numpy as np

from dayzero.base.arrays import Floats
from dayzero.base.hash_rng import uniform
from dayzero.base.kernels import step
from dayzero.base.logistic import sigmoid

SIZE = 8
_CURVATURE = 0.2  # p (1 - p) of a typical event
_JITTER = 0.4


def gaussian(size: int) -> np.dtype[Any]:
    """A covariance is symmetric, so about half is stored: `covariance[d, i]` is that of dimensions i and i + d.

    Dimensions wrap around, and row 0 holds the variances.
    """
    return np.dtype([("mean", np.float32, size), ("covariance", np.float32, (size // 2 + 1, size))])


GAUSSIAN = gaussian(SIZE)


@step
def logistic_step(mean: float, variance: float, label: int) -> tuple[float, float]:
    """The slope and the curvature of the log evidence for a label, given its logit's mean and variance.

    A weight whose covariance with the logit is s moves by s * slope, and its variance falls by s * s * curvature.
    """
    scale = 1 / math.sqrt(1 + math.pi / 8 * variance)
    forecast = sigmoid(mean * scale)
    return scale * (label - forecast), scale * scale * forecast * (1 - forecast)


@step
def variance_after(count: int, value: float, prior: float, floor: float) -> float:
    """A lone weight's variance from its count, which saves storing it. The floor lets the weight drift."""
    return max(prior / (1 + prior * _CURVATURE * value * value * count), floor)


@step
def project(belief: Any, regressors: Floats, out: Floats) -> float:
    """Write each dimension's covariance with `belief . regressors`, and return that product's variance."""
    size = len(belief.mean)
    for row in range(size):
        out[row] = belief.covariance[0, row] * regressors[row]
    for apart in range(1, size // 2 + 1):
        for row in range(size):
            out[row] += belief.covariance[apart, row] * regressors[(row + apart) % size]
    for apart in range(1, (size + 1) // 2):
        for row in range(size):
            before = (row + size - apart) % size
            out[row] += belief.covariance[apart, before] * regressors[before]
    variance = np.float32(0)
    for row in range(size):
        variance += out[row] * regressors[row]
    return max(float(variance), 0.0)


@step
def absorb(belief: Any, covariances: Floats, slope: float, curvature: float) -> None:
    """Take a `logistic_step`, given the covariances that `project` wrote."""
    size = len(belief.mean)
    for row in range(size):
        belief.mean[row] += covariances[row] * np.float32(slope)
    for apart in range(size // 2 + 1):
        for row in range(size):
            shared = covariances[row] * covariances[(row + apart) % size]
            belief.covariance[apart, row] -= np.float32(curvature) * shared


@step
def drift(belief: Any, dimension: int, amount: float) -> None:
    """Tastes change, so the variance grows a little with each event, but not without limit."""
    if belief.covariance[0, dimension] < 1:
        belief.covariance[0, dimension] += amount


@step
def jitter(belief: Any, first: int, seed: int) -> None:
    """Factors that all start at 0 would stay there, so a new user's start a little off it."""
    for factor in range(first, SIZE):
        belief.mean[factor] = _JITTER * (uniform(seed, factor) - 0.5)
