"""Replay the log through State, and keep what it knew at each training row: in memory, or in a folder."""

from collections.abc import Iterator

import numpy as np

from dayzero.base.arrays import Array, end_to_end
from dayzero.models.engagement.config import ModelConfig
from dayzero.models.engagement.state.state import State
from dayzero.models.engagement.training import block_store
from dayzero.models.engagement.training.block_store import BlockStore, BlockWriter, RowWidths
from dayzero.models.engagement.training.examples import Examples, choose_examples
from dayzero.models.engagement.training.training_set import TrainingRows, TrainingSet
from dayzero.models.inputs import TrainingInputs
from dayzero.models.neural.bags import Bag
from dayzero.models.replay import Backlog
from dayzero.runtime.job import Job
from dayzero.runtime.temporary import room_for

MOST_IN_MEMORY = 2**21  # training rows
_STAGE = "the replay"


class TrainingReplay:
    """One pass over the log, by any of its three methods. `state` starts empty, and ends with the whole log folded."""

    def __init__(self, config: ModelConfig, inputs: TrainingInputs, state: State, job: Job) -> None:
        self.examples = choose_examples(config.settings, inputs)
        self._config = config
        self._state = state
        self._job = job
        self._backlog = Backlog(inputs.log)
        self._item_tokens = Bag.of(inputs.items)
        self._user_tokens = Bag.of(inputs.users)

    def training_set(self) -> TrainingSet:
        """In memory, unless the rows are too many."""
        if self.examples.rows <= MOST_IN_MEMORY:
            return self.in_memory()
        return self.on_disk().training_set(self._item_tokens, self._user_tokens)

    def in_memory(self) -> TrainingSet:
        rows = self._replayed(end_to_end(list(self.examples.parts())), done=0)
        self._fold_the_rest()
        return TrainingSet.in_memory(rows, self.examples.older, self._item_tokens, self._user_tokens)

    def on_disk(self) -> BlockStore:
        """In the folder of the checkpoints if there are any, as they describe its blocks."""
        checkpoints = self._job.checkpoints
        folder = checkpoints.folder or self._job.temp.new_path()
        sizes = self._config.sizes
        examples = self.examples
        workers = self._job.workers or 1
        writer = BlockWriter(folder, self._widths(), examples.rows, examples.older, sizes.users, workers)

        def arrays() -> list[Array]:
            return [*self._state.in_use(sizes.users, sizes.items), *writer.arrays()]

        saved = checkpoints.restore(_STAGE, arrays)
        writer.check()
        room = self._job.temp.room_for(writer.bytes_left())
        if checkpoints.folder:
            two_checkpoints = 0 if saved else 2 * sum(array.nbytes for array in arrays())
            room = room_for(writer.bytes_left() + two_checkpoints, folder, "--checkpoint")
        with room, writer:
            for rows, done in self._blocks_after(saved["rows"] if saved else 0):
                writer.add(rows)
                checkpoints.save(_STAGE, arrays, {"rows": done}, last=done == examples.rows)
            writer.finish(self._config, self._item_tokens, self._user_tokens)
        self._fold_the_rest()
        return BlockStore(folder)

    def _widths(self) -> RowWidths:
        features = self._config.features
        context = next(self.examples.parts()).queries.context
        return RowWidths(
            history=self._state.history,
            user_features=len(features.user),
            pair_features=len(features.pair),
            context=context.index.shape[1],
        )

    def _blocks_after(self, saved: int) -> Iterator[tuple[TrainingRows, int]]:
        """The rows that a checkpoint lacks, a block's worth at a time, each with how many rows are then done."""
        done = 0
        for part in self.examples.parts():
            for start in range(0, len(part.label), block_store.BLOCK_ROWS):
                examples = part.take(slice(start, start + block_store.BLOCK_ROWS))
                after = done + len(examples.label)
                if after <= saved:
                    self._backlog.drop(examples.queries.time[-1])
                else:
                    yield self._replayed(examples, done), after
                done = after

    def _replayed(self, examples: Examples, done: int) -> TrainingRows:
        """Fold the log up to the last of these examples, and read each at its own moment."""
        queries = examples.queries
        features = self._state.blank_features(len(queries.item))
        for log, due in self._backlog.until(queries.time):
            for rows, found in self._state.replay(log, queries.take(due)):
                for whole, part in zip(features, found, strict=True):
                    whole[due][rows] = part
                reached = min(due.start + rows.stop, due.stop)
                self._job.progress("Replaying the log", done + reached, self.examples.rows)
        offset = examples.offset + np.float32(self.examples.base_logit)
        return TrainingRows(
            user=queries.user,
            item=queries.item,
            context=Bag.of(queries.context),
            features=features,
            label=examples.label,
            offset=self._state.with_context(offset, queries.context),
        )

    def _fold_the_rest(self) -> None:
        for log in self._backlog.rest():
            self._state.update(log)
