"""The rule of every replay: a query follows the events known strictly before its moment, and no others."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from dayzero.base.arrays import Array, Floats, Times
from dayzero.base.log import Log, Queries
from dayzero.models.interface import Model


class Timeline(Protocol):
    """Events in the order in which they became known, such as a `Log`."""

    @property
    def known_at(self) -> Times: ...

    def take(self, rows: slice, /) -> Self: ...


_Part = TypeVar("_Part", bound=Timeline)


def known_before(events: Timeline, times: Times) -> Array:
    """How many of the events come before a query at each of these times."""
    return np.searchsorted(events.known_at, times)


class Backlog(Generic[_Part]):
    """The events that are still to be folded. There is at least one part, and at most two are held at a time."""

    def __init__(self, parts: Iterable[_Part]) -> None:
        parts = iter(parts)
        self._part = next(parts)
        self._later = (part for part in parts if len(part.known_at))

    def until(self, times: Times) -> Iterator[tuple[_Part, slice]]:
        """Take the events known before the last of these rising times, in pieces.

        Each piece comes with the positions of the times that need no later piece.
        """
        if not len(times):
            return
        start = 0
        while (due := int(known_before(self._part, times[-1]))) == len(self._part.known_at):
            if (following := next(self._later, None)) is None:
                break
            stop = start + int(np.count_nonzero(known_before(following, times[start:]) == 0))
            yield self._part, slice(start, stop)
            self._part = following
            start = stop
        piece = self._part.take(slice(due))
        self._part = self._part.take(slice(due, None))
        yield piece, slice(start, len(times))

    def steps(self, times: Times) -> Iterator[tuple[_Part, slice]]:
        """The same in the smallest pieces: once a piece is folded, its times need no other event and no fewer."""
        for piece, due in self.until(times):
            ends, starts = np.unique(known_before(piece, times[due]), return_index=True)
            bounds = [*(due.start + starts).tolist(), due.stop]
            folded = 0
            for end, (start, stop) in zip(ends.tolist(), itertools.pairwise(bounds), strict=True):
                yield piece.take(slice(folded, end)), slice(start, stop)
                folded = end
            if folded < len(piece.known_at):
                yield piece.take(slice(folded, None)), slice(due.stop, due.stop)

    def drop(self, time: int) -> None:
        """Pass over the events known before this time."""
        for _ in self.until(np.array([time])):
            pass

    def rest(self) -> Iterator[_Part]:
        yield self._part
        yield from self._later


def replayed_scores(model: Model, log: Log, queries: Queries) -> Floats:
    """`Model.replay`, for a model that has no quicker way than to update and score in turn."""
    scores = np.zeros(len(queries.item), np.float32)
    backlog = Backlog([log])
    for events, due in backlog.steps(queries.time):
        model.update(events)
        scores[due] = model.score(queries.take(due))
    for events in backlog.rest():
        model.update(events)
    return scores
