"""How often, how lately and how well: the same tally for each user and each item."""

import math
from typing import Any

import numpy as np

from dayzero.base.arrays import Array, Floats
from dayzero.base.kernels import step

HALF_LIVES = 3
_TREND_RATES = (1.0, 0.4, 0.12, 0.03)
_TRENDS = len(_TREND_RATES)

COUNTS = np.dtype(
    [
        ("total", np.int64, 2),  # skips, likes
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
SIGNALS = (
    *(f"{what}{life}" for life in ("", "_slow", "_fast", "_now") for what in ("rate", "count")),
    "since_first",
    "since_last",
    "gap",
    *(f"{what}_{number}" for what in ("trend", "surprise") for number in range(_TRENDS)),
)
_NEVER_SEEN = 22.0  # log seconds: about a century


@step
def log_seconds(microseconds: int) -> float:
    return math.log(np.float32(1 + max(microseconds, 0) * 1e-6))


@step
def _write_tally(skips: float, likes: float, odds: float, out: Floats, at: int) -> None:
    """The smoothed log odds of a like, and the log count. The rarer class gets one prior event."""
    prior_likes, prior_skips = max(odds, 1.0), max(1 / odds, 1.0)
    out[at] = math.log(np.float32((likes + prior_likes) / (skips + prior_skips)))
    out[at + 1] = math.log(np.float32(1 + skips + likes))


@step
def read_counts(counts: Any, time: int, half_lives: Array, odds: float, out: Floats) -> None:
    """Write `SIGNALS`."""
    _write_tally(counts.total[0], counts.total[1], odds, out, 0)
    elapsed = max(time - counts.last, 0)
    for life in range(HALF_LIVES):
        kept = _kept(elapsed, half_lives[life])
        _write_tally(counts.decayed[life, 0] * kept, counts.decayed[life, 1] * kept, odds, out, 2 + 2 * life)
    at = 2 + 2 * HALF_LIVES
    out[at] = log_seconds(time - counts.first) if counts.serial else 0
    out[at + 1] = log_seconds(elapsed) if counts.serial else _NEVER_SEEN
    out[at + 2] = counts.gap
    for trend in range(_TRENDS):
        out[at + 3 + trend] = counts.trend[trend]
        out[at + 3 + _TRENDS + trend] = counts.surprise[trend]


@step
def _kept(elapsed: int, half_life: float) -> float:
    halvings = elapsed / half_life
    return math.exp(np.float32(-0.6931472 * halvings)) if halvings < 30 else 0.0


@step
def update_counts(counts: Any, time: int, label: int, forecast: float, half_lives: Array) -> None:
    """Count an event. One that arrives late is decayed to the time of the newest."""
    elapsed = time - counts.last
    for life in range(HALF_LIVES):
        kept = _kept(abs(elapsed), half_lives[life])
        if elapsed > 0:
            counts.decayed[life, 0] *= kept
            counts.decayed[life, 1] *= kept
        counts.decayed[life, label] += 1.0 if elapsed > 0 else kept
    counts.total[label] += 1
    counts.gap = log_seconds(elapsed)
    counts.first, counts.last = min(counts.first, time), max(counts.last, time)
    for trend in range(_TRENDS):
        counts.trend[trend] += _TREND_RATES[trend] * (2 * label - 1 - counts.trend[trend])
        counts.surprise[trend] += _TREND_RATES[trend] * (label - forecast - counts.surprise[trend])
