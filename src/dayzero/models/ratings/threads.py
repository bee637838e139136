"""Threads for kernels. Each thread writes its own rows, so the result does not depend on timing."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Self

import numba

from dayzero.models.ratings.table import Offsets

Ranges = list[tuple[int, int]]

_WORTH_A_THREAD = 2**16


class KernelThreads:
    """A pool that runs one function over ranges of rows. The calling thread takes the first range."""

    def __init__(self, count: int | None) -> None:
        self.count: int = count or numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
        self._pool = ThreadPoolExecutor(max(self.count - 1, 1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def by_cost(self, running_cost: Offsets) -> Ranges:
        """A range of rows for each thread, of about equal work."""
        first = int(running_cost[0])
        total = int(running_cost[-1]) - first
        targets = [first + total * part // self.count for part in range(1, self.count)]
        midpoints = (running_cost[1:] + running_cost[:-1]) / 2
        inner = midpoints.searchsorted(targets).tolist()
        return list(pairwise([0, *inner, len(midpoints)]))

    def evenly(self, size: int) -> Ranges:
        """Equal ranges of a flat array, or just one if it is small."""
        parts = self.count if size > _WORTH_A_THREAD else 1
        return list(pairwise(size * part // parts for part in range(parts + 1)))

    def run(self, work: Callable[[int, int], None], ranges: Ranges) -> None:
        others = [self._pool.submit(work, *rows) for rows in ranges[1:]]
        work(*ranges[0])
        for other in others:
            other.result()
