"""Each user's likes and skips, at most k of each (Vartak et al., section 3.2). Newest first; 0 is empty."""

from dayzero.base.arrays import Rows, Times
from dayzero.base.hash_rng import uniform
from dayzero.base.kernels import step

WINDOW_POOL = 8
"""A uniform sample within an age window is drawn from the latest `WINDOW_POOL` * k events."""


@step
def update_history(items: Rows, times: Times, item: int, time: int, reservoir: bool, count: int, seed: int) -> None:
    """Add the `count`th event of a class. A reservoir keeps each past event with equal chance."""
    if not len(items):
        return
    leaving = len(items) - 1
    if reservoir and count > len(items):
        leaving = int(uniform(seed, count) * count)
        if leaving >= len(items):
            return
    for slot in range(leaving, 0, -1):
        items[slot] = items[slot - 1]
    items[0] = item
    if len(times):
        for slot in range(leaving, 0, -1):
            times[slot] = times[slot - 1]
        times[0] = time


@step
def read_history(items: Rows, times: Times, oldest: int, seed: int, out: Rows) -> None:
    """Write the items shown at or after `oldest`, or a uniform sample where there are too many."""
    if not len(times):
        for slot in range(len(out)):
            out[slot] = items[slot]
        return
    left = 0
    for slot in range(len(items)):
        left += items[slot] != 0 and times[slot] >= oldest
    taken = 0
    for slot in range(len(items)):
        if items[slot] != 0 and times[slot] >= oldest:
            if uniform(seed, slot) * left < len(out) - taken:
                out[taken] = items[slot]
                taken += 1
            left -= 1
