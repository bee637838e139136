"""Ids and the row numbers that stand for them inside the library."""

import contextlib
import heapq
import itertools
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from dayzero.base.arrays import Array, Arrays, Rows, pack_texts, unpack_texts
from dayzero.catalogue.id_index import IdIndex
from dayzero.data.values import as_ids

_AT_ONCE = 20_000  # ids, as no other thread runs while they are joined


class Ids:
    """Row 0 is the blank row, which any unknown id gets. A row with no id has the name ""."""

    def __init__(self, names: Iterable[str] = (), free: Iterable[int] = ()) -> None:
        self.names = ["", *names]
        self._free = sorted(free)
        self.count = len(self.names) - self.names.count("")
        """The number of ids."""
        self._index = self._new_index(0)

    def __len__(self) -> int:
        """The number of rows, with or without an id."""
        return len(self.names)

    def row(self, name: str) -> int:
        return self._index.find([name]).item()

    def find(self, names: Sequence[str]) -> Rows:
        return self._index.find(names)

    def unknown(self, ids: Iterable[object]) -> list[str]:
        """Those that have no row, as text, in the order given."""
        names, rows = self.match(ids)
        return [names[position] for position in (rows == 0).nonzero()[0].tolist()]

    def match(self, ids: Iterable[object]) -> tuple[Sequence[str], Rows]:
        """Ids of any type as text, and their rows. A list of texts, the usual case, is taken as it is."""
        if type(ids) is list:
            with contextlib.suppress(TypeError):
                return ids, self.find(ids)
        names = as_ids(ids)
        return names, self.find(names)

    def reserve(self, more: int) -> None:
        """Make room for this many new ids. Queries may go on meanwhile."""
        if more > self._index.room:
            self._index = self._new_index(more)

    def _new_index(self, more: int) -> IdIndex:
        """Made anew, it also sheds what removed ids left behind."""
        index = IdIndex(len(self.names) * 5 // 4 + more)
        for start in range(0, len(self.names), _AT_ONCE):
            names = self.names[start : start + _AT_ONCE]
            index.insert(names, np.arange(start, start + len(names), dtype=np.int32))
        return index

    def add(self, names: Sequence[str]) -> tuple[Rows, list[int]]:
        """The rows of these ids, and those of the rows that are new."""
        rows = self.find(names)
        if np.count_nonzero(rows) == len(rows):
            return rows, []
        positions = (rows == 0).nonzero()[0]
        unknown = [names[position] for position in positions.tolist()]
        distinct = list(dict.fromkeys(unknown))
        self.reserve(len(distinct))
        new = {name: self._place(name) for name in distinct}
        self._index.insert(distinct, np.array(list(new.values()), np.int32))
        rows[positions] = [new[name] for name in unknown]
        return rows, list(new.values())

    def _place(self, name: str) -> int:
        self.count += 1
        if self._free:
            row = heapq.heappop(self._free)
            self.names[row] = name
            return row
        self.names.append(name)
        return len(self.names) - 1

    def remove(self, row: int, reuse: bool) -> None:
        self._index.erase(row)
        self.names[row] = ""
        self.count -= 1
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
