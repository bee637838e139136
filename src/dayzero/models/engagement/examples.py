"""Choose what a model trains on: every impression, a share of the skips, or likes against sampled items."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Array, Floats, end_to_end
from dayzero.base.kernels import kernel
from dayzero.base.log import Queries
from dayzero.base.units import NEVER
from dayzero.errors import InputError
from dayzero.models.engagement.network.design import NetworkConfig
from dayzero.models.engagement.settings import EngagementSettings
from dayzero.models.inputs import TrainingInputs
from dayzero.models.neural.bags import Bag

VALIDATION_SHARE = 0.1
FEWEST_EXAMPLES = 20
_LIKES_AT_ONCE = 2**17


class Examples(NamedTuple):
    """What to learn from, in time order."""

    queries: Queries
    label: Floats
    offset: Floats
    """The log odds that sampling took away."""


Parts = Callable[[], Iterator[Examples]]
"""Gives the same parts at each call."""


class ExampleStream(NamedTuple):
    parts: Parts
    rows: int
    older: int
    """How many come before the validation period."""
    shift: float
    """The base rate's logit. Added to the offsets, it makes a network start out calibrated."""


def token_bags(inputs: TrainingInputs) -> tuple[Bag, Bag]:
    """The tokens of the items and of the users, as the networks take them."""
    return Bag(inputs.items.index, inputs.items.weight), Bag(inputs.users.index, inputs.users.weight)


def choose_examples(design: NetworkConfig, inputs: TrainingInputs) -> ExampleStream:
    parts = (_likes_against_live_items if design.likes_only else _impressions)(inputs, design.settings)
    rows, likes, offsets, older = 0, 0, 0.0, 0
    for part in parts():
        rows, likes = rows + len(part.label), likes + int(np.count_nonzero(part.label))
        offsets += float(part.offset.sum(dtype=np.float64))
        older += int(np.searchsorted(part.queries.time, inputs.validate_from or 0))
    if rows < FEWEST_EXAMPLES or likes in (0, rows):
        advice = "A like counts only if its item was published or liked within --live-window before it."
        raise InputError(
            f"{inputs.name} gives {rows} rows to learn from, of which {likes} are likes. "
            f"Training needs at least {FEWEST_EXAMPLES}, of both classes. "
            + (advice if design.likes_only else "A few thousand give useful scores.")
        )
    if inputs.validate_from is None:
        older = int(rows * (1 - VALIDATION_SHARE))
    elif not 0 < older < rows:
        raise InputError(f"--validate-from leaves no training rows {'after' if older else 'before'} it.")
    return ExampleStream(parts, rows, older, float(np.log(likes / (rows - likes)) - offsets / rows))


def _impressions(inputs: TrainingInputs, settings: EngagementSettings) -> Parts:
    """The log's likes, and `keep_skips` of its skips."""

    def parts() -> Iterator[Examples]:
        random = np.random.default_rng(settings.seed)
        for log in inputs.shown:
            if settings.keep_skips < 1:
                log = log.take((log.value == 1) | (random.random(len(log.value)) < settings.keep_skips))
            yield Examples(log.queries(), log.value, np.full(len(log.value), -np.log(settings.keep_skips), np.float32))

    return parts


def _likes_against_live_items(inputs: TrainingInputs, settings: EngagementSettings) -> Parts:
    """Each like, beside items that were live then: published or liked within the window.

    Three things keep the counts from giving the sample away. Sampled items never enter State. A like is used
    only if its own item was live. And an item that the user had already liked is never sampled.

    Half the sample is drawn by recent activity, where the hard cases are, and half evenly. The offset is
    the log chance of each item being drawn, which lets the logit rank as if no sampling had happened.
    """
    log, published = end_to_end(list(inputs.shown)), inputs.published
    dated = np.flatnonzero(published != NEVER).astype(np.int32)
    when, what = np.concatenate([log.known_at, published[dated] - 1]), np.concatenate([log.item, dated])
    order = np.argsort(when, kind="stable")
    when, what = when[order], what[order]
    pairs, first = np.unique(log.user.astype(np.int64) << 32 | log.item, return_index=True)

    @functools.lru_cache(maxsize=1)
    def part(begin: int) -> Examples:
        likes = log.queries().take(slice(begin, begin + _LIKES_AT_ONCE))
        start, stop = np.searchsorted(when, [likes.time - inputs.live_window, likes.time])
        draws = np.random.default_rng([settings.seed, begin]).random((len(likes.item), settings.negatives))
        items, chances = _sample(what, len(published), start, stop, likes.item, draws)
        asked = likes.user[:, None].astype(np.int64) << 32 | items
        found = np.searchsorted(pairs, asked).clip(max=len(pairs) - 1)
        usable = (pairs[found] != asked) | (log.time[first[found]] > likes.time[:, None])
        usable[:, 0] = True
        like, column = np.nonzero(usable & (chances[:, :1] > 0))
        queries = likes.take(like)._replace(item=items[like, column])
        offset = -np.log(chances[like, column] * settings.negatives)
        return Examples(queries, (column == 0).astype(np.float32), offset.astype(np.float32))

    return lambda: map(part, range(0, len(log.user), _LIKES_AT_ONCE))


@kernel
def _sample(
    activity: Array, catalogue: int, start: Array, stop: Array, liked: Array, draws: Array
) -> tuple[Array, Array]:
    """Slide a window over the activity. Returns items and their chances of being drawn, each like's own first."""
    items = np.zeros((len(liked), draws.shape[1] + 1), np.int32)
    chances = np.zeros(items.shape, np.float32)
    counts = np.zeros(catalogue, np.int64)
    live, place = np.zeros(len(counts), np.int64), np.zeros(len(counts), np.int64)
    size, entered, left = 0, start[0], start[0]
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
