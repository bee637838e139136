"""Ids and the row numbers that stand for them inside the library."""

import heapq
import itertools
import operator
import struct
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from dayzero.base.arrays import Array, Arrays, Rows, pack_texts, unpack_texts
from dayzero.data.values import as_ids


class Ids:
    """Row 0 is the blank row, which any unknown id gets. A row with no id has the name ""."""

    def __init__(self, names: Iterable[str] = (), free: Iterable[int] = ()) -> None:
        self.names = ["", *names]
        self._free = sorted(free)
        self._rows = {name: row for row, name in enumerate(self.names) if name}

    def __len__(self) -> int:
        """The number of rows, with or without an id."""
        return len(self.names)

    @property
    def count(self) -> int:
        """The number of ids."""
        return len(self._rows)

    def row(self, name: str) -> int:
        return self._rows.get(name, 0)

    def find(self, names: Sequence[str]) -> Rows:
        return _as_rows(map(self._rows.get, names, itertools.repeat(0)), len(names))

    def unknown(self, names: Iterable[str]) -> set[str]:
        return set(names).difference(self._rows)

    def match(self, ids: Iterable[object]) -> tuple[Sequence[str], Rows]:
        """Ids of any type as text, and their rows. Known ids given as text, the usual case, take the quick way."""
        if type(ids) is list and len(ids) > 1:
            try:
                return ids, _as_rows(operator.itemgetter(*ids)(self._rows), len(ids))
            except (KeyError, TypeError):
                pass
        names = as_ids(ids)
        return names, self.find(names)

    def add(self, names: Sequence[str]) -> tuple[Rows, list[int]]:
        """The rows of these ids, and those of the rows that are new."""
        rows = self.find(names)
        new: list[int] = []
        if np.count_nonzero(rows) == len(rows):
            return rows, new
        for position in np.flatnonzero(rows == 0).tolist():
            name = names[position]
            if name not in self._rows:
                new.append(self._place(name))
            rows[position] = self._rows[name]
        return rows, new

    def _place(self, name: str) -> int:
        if self._free:
            row = heapq.heappop(self._free)
            self.names[row] = name
        else:
            row = len(self.names)
            self.names.append(name)
        self._rows[name] = row
        return row

    def remove(self, row: int, reuse: bool) -> None:
        del self._rows[self.names[row]]
        self.names[row] = ""
        if reuse:
            heapq.heappush(self._free, row)

    def in_use(self) -> Array:
        """Whether each row has an id."""
        return np.fromiter(map(bool, self.names), bool, len(self.names))

    def pack(self) -> Arrays:
        names = pack_texts(itertools.islice(self.names, 1, None))
        return {"names": names, "free": np.array(self._free, np.int32)}

    @classmethod
    def unpack(cls, arrays: Arrays) -> Self:
        return cls(unpack_texts(arrays["names"]), arrays["free"].tolist())

    def __deepcopy__(self, memo: object) -> Self:
        return type(self)(self.names[1:], self._free)


def _as_rows(numbers: Iterable[int], count: int) -> Rows:
    """Several times as quick as NumPy's own ways."""
    rows = np.empty(count, np.int32)
    struct.pack_into(f"{count}i", rows, 0, *numbers)
    return rows
