"""Batches from blocks of rows that each fit in memory. Any step's batch follows from the seed alone."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from dayzero.base.arrays import Array, Tree, each_array, end_to_end
from dayzero.models.neural.layers import Tensor
from dayzero.models.neural.problem import Batch, Worker

Block = Any
"""A named tuple of arrays, to any depth, with one row in each for each training row."""

# These keep the random streams apart.
_EPOCHS = 0
_CLOSING = 1
_SAMPLING = 2


class LazyBlock(NamedTuple):
    """A block that is loaded only when it is used."""

    rows: int
    load: Callable[[], Block]

    @classmethod
    def of(cls, block: Block, rows: int) -> Self:
        return cls(rows, lambda: block)


class Collator(Protocol):
    """Makes batches of a block's rows."""

    def shuffled(self, block: Block, random: np.random.Generator) -> Array:
        """The numbers of all the block's rows, in a random order."""

    def hold(self, tree: Tree) -> Tree:
        """Put arrays where batches are assembled. In the host's memory, that is where they are."""

    def batch(self, block: Block, rows: Tensor, seed: int | None) -> Batch:
        """`block` and `rows` are held. `seed` is for dropout, and is None in validation."""


class BatchSizes(NamedTuple):
    """In rows."""

    training: int
    """Of one worker's step."""
    validation: int
    all_validation: int
    """The most rows to validate on, over all workers."""


class _BlockPass(NamedTuple):
    block: LazyBlock
    seed: int
    steps: range
    """Which of the block's steps to take."""


class Schedule:
    """One worker's `Batches`. Workers take different blocks.

    `older` are the rows before the validation period, and `latest` those in it. No block is empty.
    """

    def __init__(
        self,
        older: Sequence[LazyBlock],
        latest: Sequence[LazyBlock],
        collator: Collator,
        sizes: BatchSizes,
        seed: int,
        worker: Worker,
    ) -> None:
        self._older = older
        self._latest = latest
        self._collator = collator
        self._sizes = sizes
        self._seed = seed
        self._worker = worker
        # The newest rows say most about the future, so they are learned last, beside as many older ones.
        self._mixed = [
            LazyBlock(new.rows + min(new.rows, old.rows), partial(self._mix, old, new))
            for new, old in zip(latest, itertools.cycle(older))
        ]
        self.steps_per_epoch = self._steps_per_worker(older)
        self.closing_steps = self._steps_per_worker(self._mixed)

    def epochs(self, start: int, stop: int) -> Iterator[Batch]:
        return self._batches(self._visits(self._own(self._older), _EPOCHS, start, stop))

    def closing(self, start: int) -> Iterator[Batch]:
        visits = self._visits(self._own(self._mixed), _CLOSING, start, self.closing_steps)
        return self._batches(visits)

    def validation(self) -> list[Batch]:
        first = self._own(self._latest)[0]
        rows = min(first.rows, self._sizes.all_validation // self._worker.workers)
        block = self._collator.hold(self._sample(first, rows))
        parts = np.array_split(np.arange(rows), max(round(rows / self._sizes.validation), 1))
        return [self._collator.batch(block, self._collator.hold(part), None) for part in parts]

    def _own(self, blocks: Sequence[LazyBlock]) -> Sequence[LazyBlock]:
        return blocks[self._worker.rank % len(blocks) :: self._worker.workers]

    def _steps(self, block: LazyBlock) -> int:
        return max(round(block.rows / self._sizes.training), 1)

    def _steps_per_worker(self, blocks: Sequence[LazyBlock]) -> int:
        return math.ceil(sum(map(self._steps, blocks)) / self._worker.workers)

    def _random(self, *names: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, self._worker.rank, *names])

    def _sample(self, lazy: LazyBlock, most: int) -> Block:
        block = lazy.load()
        rows = self._collator.shuffled(block, self._random(_SAMPLING))[:most]
        return each_array(lambda array: array[rows], block)

    def _mix(self, older: LazyBlock, latest: LazyBlock) -> Block:
        return end_to_end([self._sample(older, latest.rows), latest.load()])

    def _visits(self, blocks: Sequence[LazyBlock], stream: int, start: int, stop: int) -> Iterator[_BlockPass]:
        before = 0
        for epoch in itertools.count(1):
            random = self._random(stream, epoch)
            for number in random.permutation(len(blocks)):
                if before >= stop:
                    return
                seed = int(random.integers(2**62))
                steps = self._steps(blocks[number])
                if wanted := range(max(start - before, 0), min(stop - before, steps)):
                    yield _BlockPass(blocks[number], seed, wanted)
                before += steps

    def _batches(self, visits: Iterator[_BlockPass]) -> Iterator[Batch]:
        """The next block is loaded and shuffled on another thread."""
        with ThreadPoolExecutor(1) as pool:
            loads = (pool.submit(self._load, visit) for visit in visits)
            coming = next(loads, None)
            while coming:
                visit, block, order = coming.result()
                coming = next(loads, None)
                block = self._collator.hold(block)
                order = self._collator.hold(order)
                steps = self._steps(visit.block)
                for step in visit.steps:
                    rows = order[len(order) * step // steps : len(order) * (step + 1) // steps]
                    yield self._collator.batch(block, rows, visit.seed + step)

    def _load(self, visit: _BlockPass) -> tuple[_BlockPass, Block, Array]:
        block = visit.block.load()
        return visit, block, self._collator.shuffled(block, np.random.default_rng(visit.seed))
