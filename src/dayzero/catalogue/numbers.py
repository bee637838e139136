"""The values of the items' number and date columns, which rules take ranges of."""

from typing import Self

import numpy as np

from dayzero.base.arrays import Array, Arrays, Metadata, Packed, Rows, grown
from dayzero.data.cells import CellsByColumn
from dayzero.data.features import Features

KINDS = ("number", "time")


class Numbers:
    """An array for each column, NaN where a value is missing. A date is in microseconds."""

    def __init__(self, columns: dict[str, Array]) -> None:
        self._columns = columns

    def reserve(self, items: int) -> None:
        for name, held in self._columns.items():
            if items > len(held):
                larger = grown(held, items)
                larger[len(held) :] = np.nan
                self._columns[name] = larger

    def replace(self, rows: Rows, cells: CellsByColumn, features: Features, items: int) -> None:
        """Give these rows the cells' values. A column that is met for the first time gets room for `items`."""
        self.clear(rows)
        for column in features.columns:
            if column.kind in KINDS and column.name in cells:
                if column.name not in self._columns:
                    self._columns[column.name] = np.full(items, np.nan)
                self._columns[column.name][rows] = cells[column.name]

    def clear(self, rows: Rows) -> None:
        for held in self._columns.values():
            held[rows] = np.nan

    def of(self, column: str, rows: Rows) -> Array:
        held = self._columns.get(column)
        return np.full(len(rows), np.nan) if held is None else held.take(rows)

    def pack(self, items: int) -> Packed:
        arrays = {str(place): held[:items] for place, held in enumerate(self._columns.values())}
        return {"columns": list(self._columns)}, arrays

    @classmethod
    def unpack(cls, metadata: Metadata, arrays: Arrays) -> Self:
        return cls({name: arrays[str(place)] for place, name in enumerate(metadata["columns"])})
