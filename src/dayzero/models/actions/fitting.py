"""Fit the model for actions: replay the log through State, then train the ranker on the lists that it gave."""

import importlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from dayzero.base.arrays import Array, Times, Tree
from dayzero.errors import InputError
from dayzero.models.actions import ranker
from dayzero.models.actions.examples import ABSENT, TrainingLists
from dayzero.models.actions.model import ActionModel
from dayzero.models.actions.ranker import Ranker, RankerInputs
from dayzero.models.actions.replay import replay_lists, sample_queries, take_lists
from dayzero.models.actions.settings import ActionSettings
from dayzero.models.actions.state.features import PAIR_FEATURES, USER_FEATURES
from dayzero.models.actions.state.state import ActionState
from dayzero.models.inputs import TrainingInputs
from dayzero.models.neural.problem import OptimiserSettings, Problem, Trained, Worker
from dayzero.models.neural.schedule import BatchSizes, LazyBlock, Schedule
from dayzero.runtime.job import Job
from dayzero.runtime.temporary import room_for

_FEWEST_QUERIES = 20
_SCALED_AT_ONCE = 2048  # lists
_SCALER_SAMPLE = 4000  # lists


def fit(settings: ActionSettings, inputs: TrainingInputs, job: Job) -> ActionModel:
    state = empty_state(inputs, settings)
    queries, weights = sample_queries(inputs, state.tables.types, settings)
    # Only training needs PyTorch. It loads on another core while the log is replayed.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(importlib.import_module, "dayzero.models.neural.loop")
        lists = replay_lists(state, inputs, queries, weights, settings, job)

    usable = np.flatnonzero(lists.weight)
    older = _older_rows(queries.time[usable], inputs)
    lists, user, pairs = _standardised(lists, usable)
    trained = _train(lists, older, settings, job)
    return ActionModel(settings, state, Ranker(trained.weights, user, pairs), trained.validation_losses)


def empty_state(inputs: TrainingInputs, settings: ActionSettings) -> ActionState:
    type_counts: Counter[int] = Counter()
    for log in inputs.log:
        keys, counts = np.unique(log.type, return_counts=True)
        type_counts.update(dict(zip(keys.tolist(), counts.tolist(), strict=True)))
    state = ActionState.empty(inputs, type_counts, settings)
    users = len(inputs.users.key)
    items = len(inputs.items.key)
    state.resize(users, items)
    rows = np.arange(1, items, dtype=np.int32)
    state.set_items(rows, inputs.items.take(slice(1, None)), inputs.published[1:])
    state.set_users(np.arange(users, dtype=np.int32), inputs.users)
    return state


def _older_rows(times: Times, inputs: TrainingInputs) -> int:
    """How many of the queries come before the validation period."""
    if len(times) < _FEWEST_QUERIES:
        raise InputError(
            f"{inputs.name} gives {len(times)} actions to learn from, and training needs at least {_FEWEST_QUERIES}. "
            "A few thousand give useful lists."
        )
    older = int(np.searchsorted(times, inputs.validate_from or 0))
    return inputs.rows_before_validation(len(times), older)


def _standardised(lists: TrainingLists, rows: Array) -> tuple[TrainingLists, RankerInputs, RankerInputs]:
    """These rows of the lists as the ranker takes them, and how to make its user and pair inputs."""
    sample = take_lists(lists, rows[:: len(rows) // _SCALER_SAMPLE + 1])
    user = RankerInputs.fit(USER_FEATURES, sample.user.astype(np.float32))
    pairs = RankerInputs.fit(PAIR_FEATURES, sample.pairs[sample.offset > ABSENT].astype(np.float32))
    items = lists.offset.shape[1]
    scaled = np.empty((len(rows), items, len(pairs.names)), np.float16)
    for start in range(0, len(rows), _SCALED_AT_ONCE):
        part = lists.pairs[rows[start : start + _SCALED_AT_ONCE]].astype(np.float32)
        scaled[start : start + len(part)] = pairs.of(part.reshape(len(part) * items, -1)).reshape(len(part), items, -1)
    return (
        TrainingLists(user.of(lists.user[rows].astype(np.float32)), scaled, lists.offset[rows], lists.weight[rows]),
        user,
        pairs,
    )


def _train(lists: TrainingLists, older: int, settings: ActionSettings, job: Job) -> Trained:
    if not job.workers:
        from dayzero.models.neural.loop import train

        return train(partial(_problem, lists, older, settings), job)

    from dayzero.models.neural.distributed import train_on_ray

    folder = job.checkpoints.folder or job.temp.new_path()
    option = "--checkpoint" if job.checkpoints.folder else "--temp-dir"
    folder.mkdir(exist_ok=True)
    with room_for(sum(array.nbytes for array in lists), folder, option):
        for name, array in lists._asdict().items():
            np.save(folder / f"{name}.npy", array)
    return train_on_ray(partial(_problem_in, folder, older, settings), folder, job)


def _problem_in(folder: Path, older: int, settings: ActionSettings, worker: Worker) -> Problem:
    lists = TrainingLists(*(np.load(folder / f"{name}.npy", mmap_mode="r") for name in TrainingLists._fields))
    return _problem(lists, older, settings, worker)


def _problem(lists: TrainingLists, older: int, settings: ActionSettings, worker: Worker) -> Problem:
    def blocks(rows: range) -> list[LazyBlock]:
        shares = [rows[rank :: worker.workers] for rank in range(worker.workers)]
        parts = [take_lists(lists, slice(share.start, share.stop, share.step)) for share in shares if share]
        return [LazyBlock.of(part, len(part.weight)) for part in parts]

    size = min(settings.batch, max(older // 30, 8))
    sizes = BatchSizes(training=size, validation=512, all_validation=4000)
    latest = range(older, len(lists.weight))
    schedule = Schedule(blocks(range(older)), blocks(latest), _ListCollator(), sizes, settings.seed, worker)
    optimiser = OptimiserSettings(
        settings.epochs, settings.patience, settings.learning_rate, settings.weight_decay, settings.seed
    )
    return Problem(partial(ranker.loss, settings.hidden), schedule, optimiser)


class _ListCollator:
    def shuffled(self, block: TrainingLists, random: np.random.Generator) -> Array:
        return random.permutation(len(block.weight))

    def hold(self, tree: Tree) -> Tree:
        return tree

    def batch(self, block: TrainingLists, rows: Array, seed: int | None) -> TrainingLists:
        return take_lists(block, rows)
