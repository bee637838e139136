"""Sample items against each like, from those that were live then: published or liked within the window.

Three things keep the counts from giving the sample away. Sampled items never enter State. A like is used
only if its own item was live. And an item that the user had already liked is never sampled.
"""

from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows, Times
from dayzero.base.kernels import kernel
from dayzero.base.log import Log, Queries
from dayzero.base.units import NEVER

_OWN = 0  # the column of a like's own item


class SampledRows(NamedTuple):
    """For each usable like, a row for its own item and then one for each negative."""

    like: Array
    item: Rows
    is_liked: Array
    chance: Floats
    """Of the item, in one draw."""


class NegativeSampler:
    """Half the sample is drawn by recent activity, where the hard cases are, and half evenly."""

    def __init__(self, likes: Log, published: Times, live_window: int) -> None:
        self._live_window = live_window
        self._catalogue = len(published)
        dated = np.flatnonzero(published != NEVER).astype(np.int32)
        # An item is live at the very moment of its publication.
        times = np.concatenate([likes.known_at, published[dated] - 1])
        order = np.argsort(times, kind="stable")
        self._activity_times = times[order]
        self._activity = np.concatenate([likes.item, dated])[order]

        self._pairs, first = np.unique(_pair_keys(likes.user, likes.item), return_index=True)
        self._first_liked = likes.time[first]

    def sample(self, likes: Queries, negatives: int, random: np.random.Generator) -> SampledRows:
        start, stop = np.searchsorted(self._activity_times, [likes.time - self._live_window, likes.time])
        draws = random.random((len(likes.item), negatives))
        items, chances = _draw(self._activity, self._catalogue, start, stop, likes.item, draws)
        usable = ~self._had_liked(likes, items)
        usable[:, _OWN] = True
        was_live = chances[:, _OWN, None] > 0
        like, column = np.nonzero(usable & was_live)
        return SampledRows(like, items[like, column], column == _OWN, chances[like, column])

    def _had_liked(self, likes: Queries, items: Rows) -> Array:
        asked = _pair_keys(likes.user[:, None], items)
        found = np.searchsorted(self._pairs, asked).clip(max=len(self._pairs) - 1)
        return (self._pairs[found] == asked) & (self._first_liked[found] <= likes.time[:, None])


def _pair_keys(users: Rows, items: Rows) -> Array:
    return users.astype(np.int64) << 32 | items


@kernel
def _draw(activity: Rows, catalogue: int, start: Array, stop: Array, liked: Rows, draws: Array) -> tuple[Rows, Floats]:
    """Slide a window over the activity. Returns items and their chances, all 0 for a like whose item is not live."""
    items = np.zeros((len(liked), draws.shape[1] + 1), np.int32)
    chances = np.zeros(items.shape, np.float32)
    counts = np.zeros(catalogue, np.int64)  # of each item in the window
    live = np.zeros(catalogue, np.int64)  # its first `size` are the distinct items in the window
    place = np.zeros(catalogue, np.int64)  # of each item in `live`
    size = 0
    entered = left = start[0]
    for like in range(len(liked)):
        for item in activity[entered : stop[like]]:
            if not counts[item]:
                live[size] = item
                place[item] = size
                size += 1
            counts[item] += 1
        for item in activity[left : start[like]]:
            counts[item] -= 1
            if not counts[item]:
                size -= 1
                moved = live[size]
                live[place[item]] = moved
                place[moved] = place[item]
        entered = stop[like]
        left = start[like]
        if not counts[liked[like]]:
            continue
        for column in range(items.shape[1]):
            draw = 2 * draws[like, column - 1]
            if column == _OWN:
                item = liked[like]
            elif draw < 1:
                item = live[int(draw * size)]
            else:
                item = activity[left + int((draw - 1) * (entered - left))]
            items[like, column] = item
            chances[like, column] = (1 / size + counts[item] / (entered - left)) / 2
    return items, chances
