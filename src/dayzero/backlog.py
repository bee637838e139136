"""Merge a log that arrives in parts with queries that arrive in parts."""

from collections.abc import Iterable, Iterator

import numpy as np

from dayzero.arrays import Times
from dayzero.engine import Log


class Backlog:
    """The events that are still to be folded. There is at least one part, and at most two are held at a time."""

    def __init__(self, parts: Iterable[Log]) -> None:
        self._parts = (part for part in parts if len(part.user))
        self._log = next(self._parts)

    def until(self, times: Times) -> Iterator[tuple[Log, slice]]:
        """Take the events known before the last of these rising times, in pieces.

        Each piece comes with the positions of the times that need no later piece.
        """
        start = 0
        while (due := int(np.searchsorted(self._log.known_at, times[-1]))) == len(self._log.user):
            if (following := next(self._parts, None)) is None:
                break
            stop = max(int(np.searchsorted(times, following.known_at[0], "right")), start)
            yield self._log, slice(start, stop)
            self._log, start = following, stop
        piece, self._log = self._log.take(slice(due)), self._log.take(slice(due, None))
        yield piece, slice(start, len(times))

    def drop(self, time: int) -> None:
        """Pass over the events known before this time."""
        for _ in self.until(np.array([time])):
            pass

    def rest(self) -> Iterator[Log]:
        yield self._log
        yield from self._parts
