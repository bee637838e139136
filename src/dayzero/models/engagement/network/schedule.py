"""The order of training. Any step's batch follows from the seed alone, so a fit can resume at any step."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dayzero.base.arrays import Array, end_to_end
from dayzero.models.engagement.episodes import Block, Shelved, TrainingSet
from dayzero.models.engagement.network.batches import Batch, Dealer

if TYPE_CHECKING:  # training must run without pydantic
    from dayzero.models.engagement.settings import EngagementSettings


_VALIDATION_ROWS, _VALIDATION_BATCH, _VALIDATION_RUN = 40_000, 4096, 64
_LEAST_BATCH, _LARGEST_BATCH = 2048, 16_384  # outside these, a row costs more
_OLDER, _MIXED, _SAMPLED = range(3)  # keep the random streams apart


class _Visit(NamedTuple):
    block: Shelved
    seed: int
    steps: range
    """Which of the block's steps to take."""


def batch_size(settings: "EngagementSettings", rows: int, workers: int) -> int:
    """One worker's rows in a step. A small log takes a hundred steps an epoch; a large one, larger steps."""
    usual = max(min(rows // 1000, _LARGEST_BATCH) // workers, _LEAST_BATCH)
    return min(settings.batch or usual, max(rows // (100 * workers), 32))


class Schedule:
    """One worker's share of every step. Workers take different blocks."""

    def __init__(
        self, settings: "EngagementSettings", episodes: TrainingSet, dealer: Dealer, rank: int, workers: int
    ) -> None:
        self._settings, self._dealer, self._rank, self._workers = settings, dealer, rank, workers
        self._size = batch_size(settings, sum(block.rows for block in episodes.older), workers)
        self._older, self._latest = episodes.older, episodes.latest
        # The newest rows say most about the future, so they are learned last, beside as many older ones.
        self._mixed = [
            Shelved(latest.rows + min(latest.rows, older.rows), partial(self._mix, older, latest))
            for latest, older in zip(episodes.latest, itertools.cycle(episodes.older))
        ]
        self.per_epoch, self.closing_steps = (
            -(-sum(map(self._steps, blocks)) // workers) for blocks in (self._older, self._mixed)
        )

    def epochs(self, start: int, stop: int) -> Iterator[Batch]:
        """These steps of the passes over the older rows."""
        return self._batches(self._visits(self._own(self._older), _OLDER, start, stop))

    def closing(self, start: int) -> Iterator[Batch]:
        return self._batches(self._visits(self._own(self._mixed), _MIXED, start, self.closing_steps))

    def validation(self) -> list[Batch]:
        block = self._own(self._latest)[0].load()
        block = block.take(block.shuffled(_VALIDATION_RUN, self._random(_SAMPLED))[: _VALIDATION_ROWS // self._workers])
        held, rows = self._dealer.hold(block), np.arange(len(block.label))
        parts = np.array_split(rows, max(round(len(rows) / _VALIDATION_BATCH), 1))
        return [self._dealer.batch(held, self._dealer.hold(part), 0, 0) for part in parts]

    def _own(self, blocks: Sequence[Shelved]) -> Sequence[Shelved]:
        return blocks[self._rank % len(blocks) :: self._workers]

    def _steps(self, block: Shelved) -> int:
        return max(round(block.rows / self._size), 1)

    def _random(self, *names: int) -> np.random.Generator:
        return np.random.default_rng([self._settings.seed, self._rank, *names])

    def _mix(self, older: Shelved, latest: Shelved) -> Block:
        block = older.load()
        block = block.take(block.shuffled(self._settings.block, self._random(_SAMPLED))[: latest.rows])
        return end_to_end([block, latest.load()])

    def _visits(self, blocks: Sequence[Shelved], stream: int, start: int, stop: int) -> Iterator[_Visit]:
        before = 0
        for epoch in itertools.count(1):
            random = self._random(stream, epoch)
            for number in random.permutation(len(blocks)):
                if before >= stop:
                    return
                seed, steps = int(random.integers(2**62)), self._steps(blocks[number])
                if wanted := range(max(start - before, 0), min(stop - before, steps)):
                    yield _Visit(blocks[number], seed, wanted)
                before += steps

    def _batches(self, visits: Iterator[_Visit]) -> Iterator[Batch]:
        """The next block is loaded and shuffled on another thread."""

        def loaded(visit: _Visit) -> tuple[_Visit, Block, Array]:
            block = visit.block.load()
            return visit, block, block.shuffled(self._settings.block, np.random.default_rng(visit.seed))

        with ThreadPoolExecutor(1) as pool:
            loads = (pool.submit(loaded, visit) for visit in visits)
            coming = next(loads, None)
            while coming:
                visit, block, order = coming.result()
                coming, block, order = next(loads, None), self._dealer.hold(block), self._dealer.hold(order)
                size, steps = visit.block.rows, self._steps(visit.block)
                for step in visit.steps:
                    rows = order[size * step // steps : size * (step + 1) // steps]
                    yield self._dealer.batch(block, rows, self._settings.token_dropout, visit.seed + step)
