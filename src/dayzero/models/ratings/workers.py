"""Threads for kernels. Each thread writes its own rows, so the result does not depend on timing."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Self

import numba

from dayzero.models.ratings.table import Offsets

Ranges = list[tuple[int, int]]


class Workers:
    """A pool that runs one function over ranges of rows."""

    def __init__(self, threads: int | None) -> None:
        self.threads: int = threads or numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
        self._pool = ThreadPoolExecutor(max(self.threads - 1, 1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def share(self, cost: Offsets) -> Ranges:
        """A range of rows for each thread, of about equal work. `cost` is the running total of the work."""
        low, high = int(cost[0]), int(cost[-1])
        even = [2 * (low + (high - low) * part // self.threads) for part in range(1, self.threads)]
        return list(pairwise([0, *(cost[1:] + cost[:-1]).searchsorted(even).tolist(), len(cost) - 1]))

    def split(self, size: int) -> Ranges:
        """Equal ranges of a flat array, or just one if it is too small to be worth waking a thread."""
        parts = self.threads if size > 2**16 else 1
        return list(pairwise(size * part // parts for part in range(parts + 1)))

    def run(self, work: Callable[[int, int], None], ranges: Ranges) -> None:
        others = [self._pool.submit(work, *rows) for rows in ranges[1:]]
        work(*ranges[0])
        for other in others:
            other.result()
