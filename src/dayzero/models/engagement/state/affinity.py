"""What each user made of each token: a logistic weight, and a running mean of the label.

The weights are LWA's idea, a linear classifier for each user, with a closed-form inner learner:
one diagonal Newton step after each event.
"""

import math

import numpy as np

from dayzero.base.arrays import Array, Floats
from dayzero.base.kernels import step
from dayzero.models.engagement.state.gaussian import logistic_step, variance_after
from dayzero.models.engagement.state.hash_table import ENTRY_HEAD, claim, find, find_unforeseen

ENTRY = np.dtype([*ENTRY_HEAD, ("count", np.uint16), ("trend", np.int16), ("weight", np.float32)])
"""Its owner is the user's serial number."""

GROUPS = ("context", "text", "tags", "category", "number", "minhash_2", "minhash_4", "minhash_10", "repeat")
"""Tokens are pooled by kind. MinHash bands go by their size, and `repeat` is the item itself."""
CONTEXT = GROUPS.index("context")
_NUMBER = GROUPS.index("number")
FIRST_MINHASH = GROUPS.index("minhash_2")
REPEAT = GROUPS.index("repeat")

_OF_EACH_GROUP = ("weight", "evidence", "trend")
FEATURES = tuple(f"{group}_{what}" for group in GROUPS for what in _OF_EACH_GROUP)
_GROUP_WIDTH = len(_OF_EACH_GROUP)
_WEIGHT = _OF_EACH_GROUP.index("weight")
_EVIDENCE = _OF_EACH_GROUP.index("evidence")
_TREND = _OF_EACH_GROUP.index("trend")

_VARIANCE = 0.3
_FLOOR = 0.04
_TREND_RATE = 0.4
_TREND_UNIT = 32_000  # stands for 1 in an entry's whole number
_PRIOR_EVIDENCE = 0.3
_MOST_COUNTED = 65_535


@step
def read(table: Array, owner: int, key: Array, value: Floats, group: Array, out: Floats) -> float:
    """Write `FEATURES` to zeroed `out`, and return the user's correction to the logit.

    A token that the user has met less often says more about an item, so it counts for more in the trend.
    """
    for token in range(len(key)):
        entry = find_unforeseen(table, owner, key[token])
        # A number's share of a bin fades out smoothly, so that close numbers get close scores.
        share = abs(value[token]) if group[token] == _NUMBER else np.float32(1)
        rarity = share * np.float32(entry.count > 0) / math.sqrt(np.float32(max(entry.count, 1)))
        first = np.uint8(_GROUP_WIDTH * group[token])
        out[first + _WEIGHT] += entry.weight * value[token]
        out[first + _EVIDENCE] += rarity
        out[first + _TREND] += rarity * np.float32(entry.trend)

    correction = 0.0
    for start in range(0, len(FEATURES), _GROUP_WIDTH):
        correction += out[start + _WEIGHT]
        out[start + _TREND] /= (out[start + _EVIDENCE] + _PRIOR_EVIDENCE) * _TREND_UNIT
    return correction


@step
def update(table: Array, owner: int, key: Array, value: Floats, offset: float, label: int) -> None:
    """Correct the user's weights for what the logit `offset` missed."""
    logit = offset
    variance = 0.0
    for token in range(len(key)):
        entry = find(table, owner, key[token])
        logit += entry.weight * value[token]
        variance += variance_after(entry.count, value[token], _VARIANCE, _FLOOR) * value[token] ** 2
    slope, _ = logistic_step(logit, variance, label)
    target = (2 * label - 1) * _TREND_UNIT
    for token in range(len(key)):
        entry = claim(table, owner, key[token])
        gain = variance_after(entry.count, value[token], _VARIANCE, _FLOOR) * value[token]
        entry.weight += gain * slope
        entry.count = min(entry.count + 1, _MOST_COUNTED)
        rate = max(_TREND_RATE, 1 / entry.count)
        entry.trend += int(rate * (target - entry.trend))
