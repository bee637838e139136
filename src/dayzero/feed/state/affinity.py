"""Online logistic weights on tokens: one set that everyone shares, and one for each user.

Each weight takes a Newton step whose size shrinks with the weight's count, down to a floor that lets it drift.
A user's weights are LWA's idea, a linear classifier for each user, with a closed-form inner learner.
"""

import math

import numpy as np

from dayzero.arrays import Array, Floats, step
from dayzero.feed.state.memory import EVERYONE, TREND_UNIT, claim, find

GROUPS = ("text", "tags", "category", "number", "kin", "close_kin", "twin", "context", "repeat")
"""Tokens are pooled by kind. `repeat` is the item itself, shown again."""
KIN = GROUPS.index("kin")
PER_GROUP = ("weight", "evidence", "trend")
SIGNALS = tuple(f"{group}_{what}" for group in GROUPS for what in PER_GROUP)

import os
P = dict(SV=0.03, SF=0.002, OV=0.3, OF=0.04, TR=0.25, FAMW=0.3) | eval(os.environ.get("AFF", "{}"))
_SHARED_VARIANCE, _SHARED_FLOOR = P["SV"], P["SF"]
_OWN_VARIANCE, _OWN_FLOOR = P["OV"], P["OF"]
_TREND_RATE = P["TR"]
FAMILY_WEIGHT = P["FAMW"]
_CURVATURE = 0.2  # p (1 - p) of a typical event


@step
def _variance(count: int, value: float, prior: float, floor: float) -> float:
    return max(1 / (1 / prior + _CURVATURE * value * value * count), floor)


@step
def shared_logit(memory: Array, key: Array, value: Floats) -> float:
    logit = 0.0
    for token in range(len(key)):
        slot = find(memory, EVERYONE, key[token])
        if slot >= 0:
            logit += memory[slot].weight * value[token]
    return logit


@step
def update_shared(memory: Array, key: Array, value: Floats, error: float) -> None:
    for token in range(len(key)):
        if key[token]:
            entry = claim(memory, EVERYONE, key[token])
            entry.weight += _variance(entry.count, value[token], _SHARED_VARIANCE, _SHARED_FLOOR) * value[token] * error
            entry.count = min(entry.count + 1, 65535)


@step
def read_affinity(memory: Array, owner: int, key: Array, value: Floats, group: Array, out: Floats) -> float:
    """Write `SIGNALS` to zeroed `out`, and return the user's correction to the logit.

    A rare token says more about an item than a common one, so it counts for more in the trend.
    """
    for token in range(len(key)):
        slot = find(memory, owner, key[token])
        if slot >= 0:
            entry, at = memory[slot], group[token] * len(PER_GROUP)
            rarity = 1 / math.sqrt(np.float32(entry.count))
            out[at] += entry.weight * value[token]
            out[at + 1] += rarity
            out[at + 2] += rarity * entry.trend * (1 / TREND_UNIT)
    logit = 0.0
    for at in range(0, len(SIGNALS), len(PER_GROUP)):
        logit += out[at]
        out[at + 2] /= out[at + 1] + 0.3
    return logit


@step
def update_affinity(memory: Array, owner: int, key: Array, value: Floats, offset: float, label: int) -> None:
    """Correct the user's weights for what the logit `offset` got wrong."""
    logit, variance = offset, 0.0
    for token in range(len(key)):
        count = 0
        slot = find(memory, owner, key[token])
        if slot >= 0:
            count = memory[slot].count
            logit += memory[slot].weight * value[token]
        variance += _variance(count, value[token], _OWN_VARIANCE, _OWN_FLOOR) * value[token] ** 2
    error, _ = logistic_step(logit, variance, label)
    for token in range(len(key)):
        entry = claim(memory, owner, key[token])
        entry.weight += _variance(entry.count, value[token], _OWN_VARIANCE, _OWN_FLOOR) * value[token] * error
        entry.count = min(entry.count + 1, 65535)
        entry.trend += int(max(_TREND_RATE, 1 / entry.count) * ((2 * label - 1) * TREND_UNIT - entry.trend))


@step
def logistic_step(mean: float, variance: float, label: int) -> tuple[float, float]:
    """Assumed-density filtering under a logistic likelihood, for a logit with this mean and variance.

    Returns the slope and the curvature of the log evidence. A weight with covariance s with the logit
    moves by s * slope, and its variance falls by s * s * curvature.
    """
    scale = 1 / math.sqrt(1 + math.pi / 8 * variance)
    chance = 1 / (1 + math.exp(min(-mean * scale, 60.0)))
    return scale * (label - chance), scale * scale * chance * (1 - chance)
