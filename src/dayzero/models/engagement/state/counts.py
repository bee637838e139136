"""How often, how lately and how well: the same counts for each user and each item."""

import math
from typing import Any

import numpy as np

from dayzero.base.arrays import Array, Floats
from dayzero.base.kernels import step

SKIP = 0
LIKE = 1

_SPEEDS = ("slow", "fast", "now")
HALF_LIVES = len(_SPEEDS)
_TREND_RATES = (1.0, 0.4, 0.12, 0.03)
_TRENDS = len(_TREND_RATES)
_NEVER_SEEN = 22.0  # log seconds: about a century

COUNTS = np.dtype(
    [
        ("total", np.int64, 2),  # by label
        ("first", np.int64),
        ("last", np.int64),
        ("serial", np.uint32),  # order of first appearance, from 1; unlike a row number, it follows from the log
        ("gap", np.float32),  # log seconds between the last two events
        ("decayed", np.float32, (HALF_LIVES, 2)),  # as of `last`
        ("trend", np.float32, _TRENDS),  # running means of the label, by event rather than by time
        ("surprise", np.float32, _TRENDS),  # the same, of the label less the online forecast
    ],
    align=True,
)

FEATURES = (
    "rate",
    "count",
    *(f"{what}_{speed}" for speed in _SPEEDS for what in ("rate", "count")),
    "since_first",
    "since_last",
    "gap",
    *(f"trend_{number}" for number in range(_TRENDS)),
    *(f"surprise_{number}" for number in range(_TRENDS)),
)
_RATE = FEATURES.index("rate")
_COUNT = FEATURES.index("count")
_DECAYED_RATE = tuple(FEATURES.index(f"rate_{speed}") for speed in _SPEEDS)
_DECAYED_COUNT = tuple(FEATURES.index(f"count_{speed}") for speed in _SPEEDS)
_SINCE_FIRST = FEATURES.index("since_first")
_SINCE_LAST = FEATURES.index("since_last")
_GAP = FEATURES.index("gap")
_TREND = FEATURES.index("trend_0")
_SURPRISE = FEATURES.index("surprise_0")


@step
def log_seconds(microseconds: int) -> float:
    return math.log(np.float32(1 + max(microseconds, 0) * 1e-6))


@step
def log_odds(skips: float, likes: float, usual_odds: float) -> float:
    """Of a like, smoothed towards the usual odds. The rarer class gets one prior event."""
    prior_likes = max(usual_odds, 1.0)
    prior_skips = max(1 / usual_odds, 1.0)
    return math.log(np.float32((likes + prior_likes) / (skips + prior_skips)))


@step
def log_count(skips: float, likes: float) -> float:
    return math.log(np.float32(1 + skips + likes))


@step
def decay(elapsed: int, half_life: float) -> float:
    """What is left of a count after this long."""
    halvings = elapsed / half_life
    return math.exp(np.float32(-0.6931472 * halvings)) if halvings < 30 else 0.0


@step
def read(counts: Any, time: int, half_lives: Array, usual_odds: float, out: Floats) -> None:
    """Write `FEATURES`."""
    out[_RATE] = log_odds(counts.total[SKIP], counts.total[LIKE], usual_odds)
    out[_COUNT] = log_count(counts.total[SKIP], counts.total[LIKE])
    elapsed = max(time - counts.last, 0)
    for life in range(HALF_LIVES):
        kept = decay(elapsed, half_lives[life])
        skips = counts.decayed[life, SKIP] * kept
        likes = counts.decayed[life, LIKE] * kept
        out[_DECAYED_RATE[life]] = log_odds(skips, likes, usual_odds)
        out[_DECAYED_COUNT[life]] = log_count(skips, likes)
    out[_SINCE_FIRST] = log_seconds(time - counts.first) if counts.serial else 0
    out[_SINCE_LAST] = log_seconds(elapsed) if counts.serial else _NEVER_SEEN
    out[_GAP] = counts.gap
    for trend in range(_TRENDS):
        out[_TREND + trend] = counts.trend[trend]
        out[_SURPRISE + trend] = counts.surprise[trend]


@step
def start(counts: Any, serial: int, time: int) -> None:
    counts.serial = serial
    counts.first = time
    counts.last = time


@step
def update(counts: Any, time: int, label: int, forecast: float, half_lives: Array) -> None:
    """Count an event. One that arrives late is decayed to the time of the newest."""
    elapsed = time - counts.last
    for life in range(HALF_LIVES):
        kept = decay(abs(elapsed), half_lives[life])
        if elapsed > 0:
            counts.decayed[life, SKIP] *= kept
            counts.decayed[life, LIKE] *= kept
        counts.decayed[life, label] += 1.0 if elapsed > 0 else kept
    counts.total[label] += 1
    counts.gap = log_seconds(elapsed)
    counts.first = min(counts.first, time)
    counts.last = max(counts.last, time)
    for trend in range(_TRENDS):
        rate = _TREND_RATES[trend]
        counts.trend[trend] += rate * (2 * label - 1 - counts.trend[trend])
        counts.surprise[trend] += rate * (label - forecast - counts.surprise[trend])


@step
def retract_skip(counts: Any, time: int, half_lives: Array) -> None:
    """Take a skip out of the counts. The running means cannot be rewound, and it fades from them."""
    if not counts.total[SKIP]:
        return
    counts.total[SKIP] -= 1
    for life in range(HALF_LIVES):
        kept = decay(max(counts.last - time, 0), half_lives[life])
        counts.decayed[life, SKIP] = max(counts.decayed[life, SKIP] - kept, 0)
