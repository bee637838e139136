"""What each user made of each token: a logistic weight, and a running mean of the label.

The weights are LWA's idea, a linear classifier for each user, with a closed-form inner learner:
one diagonal Newton step after each event.
"""

import math

import numpy as np

from dayzero.base.arrays import Array, Floats
from dayzero.base.kernels import step
from dayzero.models.engagement.state.gaussian import logistic_step, variance_after
from dayzero.models.engagement.state.memory import ENTRY_HEAD, claim, find

AFFINITY = np.dtype([*ENTRY_HEAD, ("count", np.uint16), ("trend", np.int16), ("weight", np.float32)])
GROUPS = ("context", "text", "tags", "category", "number", "kin", "close_kin", "twin", "repeat")
"""Tokens are pooled by kind. Three are families of similar texts, and `repeat` is the item itself."""
KIN, _NUMBER = GROUPS.index("kin"), GROUPS.index("number")
SIGNALS = tuple(f"{group}_{what}" for group in GROUPS for what in ("weight", "evidence", "trend"))

_VARIANCE, _FLOOR = 0.3, 0.04
_TREND_RATE, _TREND_UNIT = 0.4, 32_000


@step
def read(table: Array, owner: int, key: Array, value: Floats, group: Array, out: Floats) -> float:
    """Write `SIGNALS` to zeroed `out`, and return the user's correction to the logit.

    A token that the user has met less often says more about an item, so it counts for more in the trend.
    """
    for token in range(len(key)):
        entry, at = find(table, owner, key[token]), np.uint8(3 * group[token])
        if entry.count:
            # A number's share of a bin fades out smoothly, so that close numbers get close scores.
            rarity = (abs(value[token]) if group[token] == _NUMBER else np.float32(1)) / math.sqrt(
                np.float32(entry.count)
            )
            out[at] += entry.weight * value[token]
            out[at + 1] += rarity
            out[at + 2] += rarity * np.float32(entry.trend)
    logit = 0.0
    for first in range(0, len(SIGNALS), 3):
        logit += out[first]
        out[first + 2] /= (out[first + 1] + 0.3) * _TREND_UNIT
    return logit


@step
def update(table: Array, owner: int, key: Array, value: Floats, offset: float, label: int) -> None:
    """Correct the user's weights for what the logit `offset` missed."""
    logit, variance = offset, 0.0
    for token in range(len(key)):
        entry = find(table, owner, key[token])
        logit += entry.weight * value[token]
        variance += variance_after(entry.count, value[token], _VARIANCE, _FLOOR) * value[token] ** 2
    slope, _ = logistic_step(logit, variance, label)
    for token in range(len(key)):
        entry = claim(table, owner, key[token])
        entry.weight += variance_after(entry.count, value[token], _VARIANCE, _FLOOR) * value[token] * slope
        entry.count = min(entry.count + 1, 65535)
        entry.trend += int(max(_TREND_RATE, 1 / entry.count) * ((2 * label - 1) * _TREND_UNIT - entry.trend))
