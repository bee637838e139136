"""Ids and the row numbers that stand for them inside the library."""

import array
import contextlib
import heapq
import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from dayzero.base.arrays import Array, Rows
from dayzero.data.values import as_ids


class Ids:
    """Row 0 is the blank row, which any unknown id gets. A row with no id has the name ""."""

    def __init__(self, names: Iterable[str] = (), free: Iterable[int] = ()) -> None:
        self.names, self.free = ["", *names], sorted(free)
        self._rows = {name: row for row, name in enumerate(self.names) if name}

    def __len__(self) -> int:
        return len(self.names)

    def row(self, name: str) -> int:
        return self._rows.get(name, 0)

    def find(self, names: Sequence[str]) -> Rows:
        return np.fromiter(map(self._rows.get, names, itertools.repeat(0)), np.int32, len(names))

    def match(self, ids: Iterable[object]) -> tuple[Sequence[str], Rows]:
        """Ids of any type as text, and their rows. Known ids given as text, the usual case, take the quick way."""
        if type(ids) is list and len(ids) > 1:
            with contextlib.suppress(KeyError, TypeError):
                return ids, np.frombuffer(array.array("i", operator.itemgetter(*ids)(self._rows)), np.int32)
        names = as_ids(ids)
        return names, self.find(names)

    def add(self, names: Sequence[str]) -> tuple[Rows, list[int]]:
        """The rows of these ids, and those of the rows that are new."""
        rows, new = self.find(names), []
        for position in np.flatnonzero(rows == 0).tolist():
            name = names[position]
            if name not in self._rows:
                row = self._rows[name] = heapq.heappop(self.free) if self.free else len(self.names)
                self.names[row : row + 1] = [name]
                new.append(row)
            rows[position] = self._rows[name]
        return rows, new

    def remove(self, row: int, reuse: bool) -> None:
        del self._rows[self.names[row]]
        self.names[row] = ""
        if reuse:
            heapq.heappush(self.free, row)

    def in_use(self) -> Array:
        return np.fromiter(map(bool, self.names), bool, len(self.names))

    def __deepcopy__(self, memo: object) -> Self:
        return type(self)(self.names[1:], self.free)
