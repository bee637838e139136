"""Ids and the row numbers that stand for them inside the library."""

import itertools
import json
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from dayzero.arrays import Array, Rows


class Ids:
    """Row 0 is the blank row, which any unknown id gets."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names = ["", *names]
        self._rows = {name: row for row, name in enumerate(self.names) if row}

    def __len__(self) -> int:
        return len(self.names)

    def find(self, names: Sequence[str]) -> Rows:
        return np.fromiter(map(self._rows.get, names, itertools.repeat(0)), np.int32, len(names))

    def add(self, names: Sequence[str]) -> Rows:
        """The rows of these ids, with new rows for new ones."""
        rows = self.find(names)
        for position in np.flatnonzero(rows == 0).tolist():
            name = names[position]
            rows[position] = row = self._rows.setdefault(name, len(self.names))
            if row == len(self.names):
                self.names.append(name)
        return rows

    def remove(self, row: int) -> None:
        """Erase a row's id. The row is not used again."""
        self._rows.pop(self.names[row], None)
        self.names[row] = ""

    def __deepcopy__(self, memo: object) -> Self:
        return type(self)(self.names[1:])

    def pack(self) -> Array:
        return np.frombuffer(json.dumps(self.names[1:]).encode(), np.uint8)

    @classmethod
    def unpack(cls, packed: Array) -> Self:
        return cls(json.loads(packed.tobytes()))
