"""Each user's likes and skips, at most k of each (Vartak et al., section 3.2). Newest first; 0 is empty.

`items` are the slots of one user and class. `times` match them where there is an age window, and are empty otherwise.
"""

from dayzero.base.arrays import Rows, Times
from dayzero.base.hash_rng import uniform
from dayzero.base.kernels import step

WINDOW_POOL = 8
"""A uniform sample within an age window is drawn from the latest `WINDOW_POOL` * k events."""
SPARE_SLOTS = 4
"""Hold the events that left last, so that one can come back when a newer one is retracted."""


@step
def update(items: Rows, times: Times, item: int, time: int, reservoir: bool, count: int, seed: int) -> None:
    """Add the `count`th event of a class. A reservoir keeps each past event with equal chance."""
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
def remove(items: Rows, times: Times, item: int, time: int) -> None:
    """Take out the item's newest event, or where times are kept its event of this time."""
    found = False
    for slot in range(len(items)):
        if found:
            items[slot - 1] = items[slot]
            if len(times):
                times[slot - 1] = times[slot]
        elif items[slot] == item:
            found = not len(times) or times[slot] == time
    if found:
        items[len(items) - 1] = 0


@step
def read(items: Rows, times: Times, oldest: int, seed: int, out: Rows) -> None:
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
