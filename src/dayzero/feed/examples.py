"""Choose what a model trains on: every impression, a share of the skips, or likes against sampled items."""

import numpy as np

from dayzero.arrays import Array, Times, kernel
from dayzero.engine import NEVER, Log
from dayzero.feed.episodes import Examples
from dayzero.feed.settings import FeedSettings


def impressions(log: Log, settings: FeedSettings) -> Examples:
    """The log's likes, and `keep_skips` of its skips."""
    kept = (log.value == 1) | (np.random.default_rng(settings.seed).random(len(log.value)) < settings.keep_skips)
    rows = np.flatnonzero(kept)
    rows = rows[np.argsort(log.time[rows], kind="stable")]
    offset = np.full(len(rows), -np.log(settings.keep_skips), np.float32)
    return Examples(log.queries().take(rows), log.value[rows], offset)


def likes_against_live_items(log: Log, published: Times, window: int, settings: FeedSettings) -> Examples:
    """Each like, beside items that were live then: published or liked within the window.

    Three things keep the counts from giving the sample away. Sampled items never enter State. A like is used
    only if its own item was live. And an item that the user had already liked is never sampled.

    Half the sample is drawn by recent activity, where the hard cases are, and half evenly. The offset is
    the log chance of each item being drawn, which lets the logit rank as if no sampling had happened.
    """
    dated = np.flatnonzero(published != NEVER)
    when, what = np.concatenate([log.known_at, published[dated] - 1]), np.concatenate([log.item, dated])
    order = np.argsort(when, kind="stable")
    when, what = when[order], what[order]
    likes = np.argsort(log.time, kind="stable")
    stop, start = np.searchsorted(when, log.time[likes]), np.searchsorted(when, log.time[likes] - window)
    random = np.random.default_rng(settings.seed)
    items, chances = _sample(what, start, stop, log.item[likes], random.random((len(likes), settings.negatives)))

    pairs = log.user.astype(np.int64) << 32 | log.item
    by_pair = np.lexsort((log.time, pairs))
    asked = log.user[likes, None].astype(np.int64) << 32 | items
    first = by_pair[np.searchsorted(pairs[by_pair], asked).clip(max=len(pairs) - 1)]
    usable = (pairs[first] != asked) | (log.time[first] > log.time[likes, None])
    usable[:, 0] = True
    like, column = np.nonzero(usable & (chances[:, :1] > 0))
    queries = log.queries().take(likes[like])._replace(item=items[like, column])
    offset = -np.log(chances[like, column] * settings.negatives)
    return Examples(queries, (column == 0).astype(np.float32), offset.astype(np.float32))


@kernel
def _sample(activity: Array, start: Array, stop: Array, liked: Array, draws: Array) -> tuple[Array, Array]:
    """Slide a window over the activity. Returns items and their chances of being drawn, each like's own first."""
    items = np.zeros((len(liked), draws.shape[1] + 1), np.int32)
    chances = np.zeros(items.shape, np.float32)
    counts = np.zeros(activity.max() + 1, np.int64)
    live, place = np.zeros(len(counts), np.int64), np.zeros(len(counts), np.int64)
    size = entered = left = 0
    for like in range(len(liked)):
        for item in activity[entered : stop[like]]:
            if not counts[item]:
                live[size], place[item] = item, size
                size += 1
            counts[item] += 1
        for item in activity[left : start[like]]:
            counts[item] -= 1
            if not counts[item]:
                size -= 1
                live[place[item]], place[live[size]] = live[size], place[item]
        entered, left = stop[like], start[like]
        if not counts[liked[like]]:
            continue
        for column in range(items.shape[1]):
            item = liked[like]
            if column:
                draw = 2 * draws[like, column - 1]
                item = live[int(draw * size)] if draw < 1 else activity[left + int((draw - 1) * (entered - left))]
            items[like, column], chances[like, column] = (item, (1 / size + counts[item] / (entered - left)) / 2)
    return items, chances
