"""Merge a log that arrives in parts with queries that arrive in parts."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from dayzero.base.arrays import Times
from dayzero.base.log import Log


class Backlog:
    """The events that are still to be folded. There is at least one part, and at most two are held at a time."""

    def __init__(self, parts: Iterable[Log]) -> None:
        parts = iter(parts)
        self._log = next(parts)
        self._parts = (part for part in parts if len(part.user))

    def until(self, times: Times) -> Iterator[tuple[Log, slice]]:
        """Take the events known before the last of these rising times, in pieces.

        Each piece comes with the positions of the times that need no later piece.
        """
        if not len(times):
            return
        start = 0
        while (due := int(np.searchsorted(self._log.known_at, times[-1]))) == len(self._log.user):
            if (following := next(self._parts, None)) is None:
                break
            stop = max(int(np.searchsorted(times, following.known_at[0], "right")), start)
            yield self._log, slice(start, stop)
            self._log, start = following, stop
        piece, self._log = self._log.take(slice(due)), self._log.take(slice(due, None))
        yield piece, slice(start, len(times))

    def steps(self, times: Times) -> Iterator[tuple[Log, slice]]:
        """The same in the smallest pieces: once a piece is folded, its times need no other event and no fewer."""
        for log, due in self.until(times):
            known = np.searchsorted(log.known_at, times[due])
            ends, starts = np.unique(known, return_index=True)
            bounds = [*(due.start + starts).tolist(), due.stop]
            folded = 0
            for end, (start, stop) in zip(ends.tolist(), itertools.pairwise(bounds), strict=True):
                yield log.take(slice(folded, end)), slice(start, stop)
                folded = end
            if folded < len(log.user):
                yield log.take(slice(folded, None)), slice(due.stop, due.stop)

    def drop(self, time: int) -> None:
        """Pass over the events known before this time."""
        for _ in self.until(np.array([time])):
            pass

    def rest(self) -> Iterator[Log]:
        yield self._log
        yield from self._parts
