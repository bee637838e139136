"""Replay the log through State, and keep what it knew at each training row: in memory, or on a shelf."""

import operator
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dayzero.base.arrays import Array, each_array, end_to_end
from dayzero.models.engagement import shelf
from dayzero.models.engagement.episodes import Block, TrainingSet
from dayzero.models.engagement.examples import Examples, ExampleStream, token_bags
from dayzero.models.engagement.network.design import NetworkConfig
from dayzero.models.engagement.state.state import State
from dayzero.models.inputs import TrainingInputs
from dayzero.models.neural.bags import Bag
from dayzero.models.replay import Backlog
from dayzero.runtime.job import Job
from dayzero.runtime.temporary import room_for


def in_memory(inputs: TrainingInputs, state: State, lessons: ExampleStream, job: Job) -> TrainingSet:
    backlog = Backlog(inputs.log)
    block = _replayed(state, backlog, end_to_end(list(lessons.parts())), lessons, job, done=0)
    for log in backlog.rest():
        state.update(log)
    return TrainingSet.in_memory(block, lessons.older, *token_bags(inputs))


def shelved(design: NetworkConfig, inputs: TrainingInputs, state: State, lessons: ExampleStream, job: Job) -> Path:
    """Write the episodes to a folder: that of the checkpoints if there are any, as they describe its blocks."""
    folder, checkpoints = job.checkpoints.folder or job.temp.new_path(), job.checkpoints
    blank, context = state.blank_reading(0, 0), next(lessons.parts()).queries.context
    shape = shelf.Shape(state.history, blank.user.shape[1], blank.pair.shape[1], context.index.shape[1])
    writer = shelf.ShelfWriter(folder, shape, lessons.rows, lessons.older, design.sizes.users, job.workers or 1)

    def arrays() -> list[Array]:
        return [*state.in_use(design.sizes.users, design.sizes.items).values(), *writer.arrays()]

    saved = (checkpoints.restore("the replay", arrays) or {"rows": 0})["rows"]
    writer.check()
    where = (folder, "--checkpoint") if checkpoints.folder else (job.temp.parent, "--temp-dir")
    states = 2 * sum(array.nbytes for array in arrays()) if checkpoints.folder and not saved else 0
    with room_for(writer.bytes_left() + states, *where), writer:
        backlog, done = Backlog(inputs.log), 0
        for examples in _slices(lessons):
            if (after := done + len(examples.label)) <= saved:
                backlog.drop(examples.queries.time[-1])
            else:
                writer.add(_replayed(state, backlog, examples, lessons, job, done))
                checkpoints.save("the replay", arrays, {"rows": after}, last=after == lessons.rows)
            done = after
        writer.finish(design, *token_bags(inputs))
    for log in backlog.rest():
        state.update(log)
    return folder


def _slices(lessons: ExampleStream) -> Iterator[Examples]:
    for part in lessons.parts():
        for start in range(0, len(part.label), shelf.BLOCK_ROWS):
            yield each_array(operator.itemgetter(slice(start, start + shelf.BLOCK_ROWS)), part)


def _replayed(state: State, backlog: Backlog, examples: Examples, lessons: ExampleStream, job: Job, done: int) -> Block:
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
