"""The values of the items' number and date columns, which rules take ranges of."""

from typing import Self

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Arrays, Metadata, Packed, Rows, grown
from dayzero.data import values
from dayzero.data.columns import without_bad_cells
from dayzero.data.features import Features
from dayzero.data.tables import Table
from dayzero.data.times import times

READERS = {"number": values.floats, "time": times}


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

    def replace(self, rows: Rows, table: Table, features: Features, items: int) -> None:
        """Give these rows the table's values. A column that is met for the first time gets room for `items`."""
        self.clear(rows)
        for name, kind in features.kinds().items():
            if kind in READERS and (column := table.named(name)):
                readable = without_bad_cells(table, column, kind) if table.lenient else table
                if name not in self._columns:
                    self._columns[name] = np.full(items, np.nan)
                self._columns[name][rows] = READERS[kind](readable, column).cast(pl.Float64).to_numpy()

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
