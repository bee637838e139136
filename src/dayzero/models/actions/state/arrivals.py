"""Items in the order in which they arrived: by publication, or else by when they were added."""

import numpy as np

from dayzero.base.arrays import Rows, Times, grown
from dayzero.base.units import NEVER


class Arrivals:
    """An index of `ActionTables.arrived`. An item whose time has changed may stand in it twice."""

    def __init__(self, arrived: Times) -> None:
        dated = np.flatnonzero(arrived != NEVER)
        self._rows = dated[np.argsort(arrived[dated], kind="stable")].astype(np.int32)
        self._times = arrived[self._rows]
        self._size = len(dated)

    @property
    def rows(self) -> Rows:
        return self._rows[: self._size]

    @property
    def times(self) -> Times:
        return self._times[: self._size]

    def between(self, after: int | None, until: int) -> Rows:
        """The items that arrived in this period, oldest first."""
        times = self.times
        start = 0 if after is None else times.searchsorted(after, "right")
        return self._rows[start : times.searchsorted(until, "right")]

    def add(self, rows: Rows, times: Times) -> None:
        """New items are nearly always the latest, so only the end is sorted again."""
        if not len(rows):
            return
        start = len(self.between(None, times.min()))
        rows = np.concatenate([self.rows[start:], rows])
        times = np.concatenate([self.times[start:], times])
        order = np.argsort(times, kind="stable")
        self._size = start + len(order)
        self._rows = grown(self._rows, self._size)
        self._times = grown(self._times, self._size)
        self.rows[start:] = rows[order]
        self.times[start:] = times[order]
