"""Choose what a model trains on: every impression, a share of the skips, or likes against sampled items."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Floats, end_to_end
from dayzero.base.log import Queries
from dayzero.errors import InputError
from dayzero.models.engagement.settings import EngagementSettings
from dayzero.models.engagement.training.negatives import NegativeSampler
from dayzero.models.inputs import TrainingInputs

FEWEST_EXAMPLES = 20
_LIKES_AT_ONCE = 2**17


class Examples(NamedTuple):
    """What to learn from, in time order."""

    queries: Queries
    label: Floats
    offset: Floats
    """The log odds that sampling took away."""

    def take(self, rows: slice) -> "Examples":
        return Examples(self.queries.take(rows), self.label[rows], self.offset[rows])


ExampleParts = Callable[[], Iterator[Examples]]
"""Gives the same parts at each call."""


class ExampleStream(NamedTuple):
    parts: ExampleParts
    rows: int
    older: int
    """How many come before the validation period."""
    base_logit: float
    """Added to the offsets, it makes a network start out calibrated."""


def choose_examples(settings: EngagementSettings, inputs: TrainingInputs) -> ExampleStream:
    parts = _likes_and_negatives(settings, inputs) if inputs.likes_only else _impressions(settings, inputs)
    rows = likes = older = 0
    offsets = 0.0
    for part in parts():
        rows += len(part.label)
        likes += int(np.count_nonzero(part.label))
        offsets += float(part.offset.sum(dtype=np.float64))
        older += int(np.searchsorted(part.queries.time, inputs.validate_from or 0))
    if rows < FEWEST_EXAMPLES or likes in (0, rows):
        advice = "A few thousand give useful scores."
        if inputs.likes_only:
            advice = "A like counts only if its item was published or liked within --live-window before it."
        raise InputError(
            f"{inputs.name} gives {rows} rows to learn from, of which {likes} are likes. "
            f"Training needs at least {FEWEST_EXAMPLES}, of both classes. {advice}"
        )
    older = inputs.rows_before_validation(rows, older)
    base_logit = np.log(likes / (rows - likes)) - offsets / rows
    return ExampleStream(parts, rows, older, float(base_logit))


def _impressions(settings: EngagementSettings, inputs: TrainingInputs) -> ExampleParts:
    """The log's likes, and `keep_skips` of its skips."""

    def parts() -> Iterator[Examples]:
        random = np.random.default_rng(settings.seed)
        for log in inputs.shown:
            if settings.keep_skips < 1:
                drawn = random.random(len(log.value)) < settings.keep_skips
                log = log.take((log.value == 1) | drawn)
            offset = np.full(len(log.value), -np.log(settings.keep_skips), np.float32)
            yield Examples(log.queries(), log.value, offset)

    return parts


def _likes_and_negatives(settings: EngagementSettings, inputs: TrainingInputs) -> ExampleParts:
    """Each like, beside items that were live then.

    The offset is the log chance of each item being drawn, which lets the logit rank as if nothing was sampled.
    """
    if inputs.weights:
        raise InputError("This model takes every action as a like, so it cannot use --weight. Use --model auto.")
    likes = end_to_end(list(inputs.shown))
    sampler = NegativeSampler(likes, inputs.published, inputs.live_window)

    @functools.lru_cache(maxsize=1)
    def part(start: int) -> Examples:
        queries = likes.queries().take(slice(start, start + _LIKES_AT_ONCE))
        sample = sampler.sample(queries, settings.negatives, np.random.default_rng([settings.seed, start]))
        queries = queries.take(sample.like)._replace(item=sample.item)
        offset = -np.log(sample.chance * settings.negatives)
        return Examples(queries, sample.is_liked.astype(np.float32), offset.astype(np.float32))

    return lambda: map(part, range(0, len(likes.user), _LIKES_AT_ONCE))
