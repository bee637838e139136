"""Fit an engagement model: replay the log through State, then train on what State knew at each row."""

import importlib
import operator
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from dayzero.arrays import Array, each_array, end_to_end
from dayzero.backlog import Backlog
from dayzero.feed import shelf
from dayzero.feed.baselines import Rate, Trees
from dayzero.feed.episodes import Block, Episodes
from dayzero.feed.examples import Examples, Lessons, choose_examples
from dayzero.feed.material import Material
from dayzero.feed.model import FeedModel, Predictor, state_needs
from dayzero.feed.network.bags import Bag
from dayzero.feed.network.design import Design
from dayzero.feed.settings import CHEAP_BASELINES
from dayzero.feed.state.state import State
from dayzero.job import Job
from dayzero.temporary import room_for

MOST_IN_MEMORY = 2**21  # training rows
_ITEMS_AT_ONCE = 2**16


def fit(design: Design, material: Material, job: Job) -> FeedModel:
    state = empty_state(design, material)
    facts: dict[str, Any] = {"offset": 0.0}
    predictor: Predictor = Rate(design)
    if design.name in CHEAP_BASELINES:
        for log in material.log:
            state.update(log)
    else:
        lessons = choose_examples(design, material)
        facts["offset"] = lessons.shift
        predictor, facts["validation_loss"] = _train(design, material, state, lessons, job)
    vectors = predictor.item_vectors(np.zeros(1, np.int32), material.items.take(slice(1))).repeat(design.sizes.items, 0)
    for rows in _item_rows(design):
        vectors[rows] = predictor.item_vectors(rows, material.items.take(rows))
    return FeedModel(predictor, state, vectors, _bags(material)[1], facts)


def _train(
    design: Design, material: Material, state: State, lessons: Lessons, job: Job
) -> tuple[Predictor, list[float]]:
    if job.workers:
        from dayzero.feed.network.distributed import train_on_ray

        folder = shelved(design, material, state, lessons, job)
        return train_on_ray(design, folder, job)
    # Only training needs PyTorch. It loads on another core while the log is replayed.
    with ThreadPoolExecutor(1) as pool:
        if design.name != "trees":
            training = pool.submit(importlib.import_module, "dayzero.feed.network.training")
        if lessons.rows <= MOST_IN_MEMORY:
            episodes = in_memory(material, state, lessons, job)
        else:
            _, episodes = shelf.open_shelf(shelved(design, material, state, lessons, job), _bags(material))
    if design.name == "trees":
        return Trees.fit(design, episodes, job.progress)
    return training.result().train(design, episodes, job)


def empty_state(design: Design, material: Material) -> State:
    sizes, user_width = design.sizes, material.users.key.shape[1]
    state = State.empty(material.extent, material.item_slots, user_width, *state_needs(design), design.settings)
    # Spare rows take no memory until they are used, and the first newcomer then need not copy every table.
    state.resize(sizes.users * 3 // 2, sizes.items * 3 // 2)
    for rows in _item_rows(design):
        state.set_items(rows, material.items.take(rows), material.published[rows])
    state.set_users(np.arange(sizes.users, dtype=np.int32), material.users)
    return state


def in_memory(material: Material, state: State, lessons: Lessons, job: Job) -> Episodes:
    backlog = Backlog(material.log)
    block = _replayed(state, backlog, end_to_end(list(lessons.parts())), lessons, job, done=0)
    for log in backlog.rest():
        state.update(log)
    return Episodes.in_memory(block, lessons.older, *_bags(material))


def shelved(design: Design, material: Material, state: State, lessons: Lessons, job: Job) -> Path:
    """Write the episodes to a folder: that of the checkpoints if there are any, as they describe its blocks."""
    folder, checkpoints = job.checkpoints.folder or job.temp.new_path(), job.checkpoints
    blank, context = state.blank_reading(0, 0), next(lessons.parts()).queries.context
    shape = shelf.Shape(state.history, blank.user.shape[1], blank.pair.shape[1], context.index.shape[1])
    writer = shelf.ShelfWriter(folder, shape, lessons.rows, lessons.older, design.sizes.users, job.workers or 1)

    def arrays() -> list[Array]:
        return [*state.in_use(design.sizes.users, design.sizes.items).values(), *writer.arrays()]

    saved = (checkpoints.restore("the replay", arrays) or {"rows": 0})["rows"]
    where = (folder, "--checkpoint") if checkpoints.folder else (job.temp.parent, "--temp-dir")
    states = 2 * sum(array.nbytes for array in arrays()) if checkpoints.folder and not saved else 0
    with room_for(writer.bytes_left() + states, *where), writer:
        backlog, done = Backlog(material.log), 0
        for examples in _slices(lessons):
            if (after := done + len(examples.label)) <= saved:
                backlog.drop(examples.queries.time[-1])
            else:
                writer.add(_replayed(state, backlog, examples, lessons, job, done))
                checkpoints.save("the replay", arrays, {"rows": after}, last=after == lessons.rows)
            done = after
        writer.finish(design, *_bags(material))
    for log in backlog.rest():
        state.update(log)
    return folder


def _slices(lessons: Lessons) -> Iterator[Examples]:
    for part in lessons.parts():
        for start in range(0, len(part.label), shelf.BLOCK_ROWS):
            yield each_array(operator.itemgetter(slice(start, start + shelf.BLOCK_ROWS)), part)


def _replayed(state: State, backlog: Backlog, examples: Examples, lessons: Lessons, job: Job, done: int) -> Block:
    """Fold the log up to the last of these examples, and read each at its own moment."""
    queries = examples.queries
    whole = state.blank_reading(len(queries.item), len(queries.item))
    for log, due in backlog.until(queries.time):
        for rows, reading in state.replay(log, queries.take(due)):
            for part, values in zip(whole, reading, strict=True):
                part[due][rows] = values
            job.progress("Replaying the log", done + min(due.start + rows.stop, due.stop), lessons.rows)
    context, offset = Bag(queries.context.index, queries.context.weight), examples.offset + np.float32(lessons.shift)
    return Block(queries.user, queries.item, context, whole, examples.label, offset)


def _bags(material: Material) -> tuple[Bag, Bag]:
    """The tokens of the items, and of the users."""
    return Bag(material.items.index, material.items.weight), Bag(material.users.index, material.users.weight)


def _item_rows(design: Design) -> list[Array]:
    return np.array_split(np.arange(design.sizes.items, dtype=np.int32), design.sizes.items // _ITEMS_AT_ONCE + 1)
