"""Replay the log through State, and keep the training lists. Memory follows the sample, not the log."""

from collections.abc import Iterator

import numpy as np

from dayzero.base.arrays import Array, Floats, each_array, end_to_end
from dayzero.base.log import Log, Queries
from dayzero.errors import InputError
from dayzero.models.actions.examples import Replay, TrainingLists, read_lists
from dayzero.models.actions.settings import ActionSettings
from dayzero.models.actions.state import pair_cache
from dayzero.models.actions.state.features import PAIR_FEATURES, USER_FEATURES, feature_names
from dayzero.models.actions.state.state import ActionState
from dayzero.models.inputs import TrainingInputs
from dayzero.models.replay import Backlog, known_before
from dayzero.runtime.job import Job

_CHUNK = 2048  # queries
_STAGE = "the replay"
_EARLIEST_SHARE = 0.1  # how much the first action counts, against the last


def sample_queries(inputs: TrainingInputs, types: Array, settings: ActionSettings) -> tuple[Queries, Floats]:
    """Actions to learn from, in time order, with their weights. Later actions and weightier types count for more."""
    total = sum(importance.sum() for _, importance in _importances(inputs, types))
    if not total:
        raise InputError(f"Every action of {inputs.name} has a weight of 0 or less, so there is nothing to aim for.")
    random = np.random.default_rng(settings.seed)
    parts = []
    weights = []
    for log, importance in _importances(inputs, types):
        expected = importance * (settings.queries / total)
        chosen = random.random(len(expected)) < expected
        parts.append(log.queries().take(chosen))
        weights.append(np.maximum(expected[chosen], 1))
    return end_to_end(parts), np.concatenate(weights, dtype=np.float32)


def _importances(inputs: TrainingInputs, types: Array) -> Iterator[tuple[Log, Array]]:
    before = 0
    for log in inputs.shown:
        importance = _EARLIEST_SHARE + (before + np.arange(len(log.user))) / inputs.size.events
        for action_type in types[types["weight"] != 1]:
            importance[log.type == action_type["key"]] *= max(action_type["weight"], 0)
        before += len(log.user)
        yield log, importance


def replay_lists(
    state: ActionState, inputs: TrainingInputs, queries: Queries, weights: Floats, settings: ActionSettings, job: Job
) -> TrainingLists:
    """Fold the whole log. Features are kept as 16-bit floats."""
    items = len(inputs.published)
    state.reserve(min(items, inputs.size.events))
    seen = pair_cache.new_cache(inputs.size.events)
    replay = Replay(seen, state.arrivals.rows, state.arrivals.times, items, settings.seed << 32)
    lists = _blank_lists(weights, settings, np.float16)

    def arrays() -> list[Array]:
        return [*state.tables, seen, *lists]

    saved = (job.checkpoints.restore(_STAGE, arrays) or {"queries": 0})["queries"]
    backlog = Backlog(inputs.log)
    for start in range(0, len(weights), _CHUNK):
        stop = min(start + _CHUNK, len(weights))
        if stop <= saved:
            backlog.drop(queries.time[stop - 1])
            continue
        chunk = queries.take(slice(start, stop))
        read = _blank_lists(weights[start:stop], settings, np.float32)
        for log, due in backlog.until(chunk.time):
            known = known_before(log, chunk.time[due])
            read_lists(state.tables, replay, log, chunk.take(due), known, take_lists(read, due))
        for whole, part in zip(lists, read, strict=True):
            whole[start:stop] = part
        job.progress("Replaying the log", stop, len(weights))
        job.checkpoints.save(_STAGE, arrays, {"queries": stop}, last=stop == len(weights))
    for log in backlog.rest():
        state.update(log)
    return lists


def take_lists(lists: TrainingLists, rows: Array | slice) -> TrainingLists:
    return each_array(lambda array: array[rows], lists)


def _blank_lists(weights: Floats, settings: ActionSettings, dtype: type) -> TrainingLists:
    shape = (len(weights), settings.negatives + 1)
    return TrainingLists(
        user=np.zeros((len(weights), len(feature_names(USER_FEATURES))), dtype),
        pairs=np.zeros((*shape, len(feature_names(PAIR_FEATURES))), dtype),
        offset=np.zeros(shape, np.float32),
        weight=weights.copy(),
    )
