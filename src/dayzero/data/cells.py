"""A feature column once it has been read. Tokens, facets and titles are all made from this form."""

import logging
from dataclasses import replace
from typing import Any

import polars as pl

from dayzero.data import values, vectors
from dayzero.data.kinds import is_unusable
from dayzero.data.options import Kind
from dayzero.data.tables import CellError, Table
from dayzero.data.times import times

logger = logging.getLogger(__name__)
_LONGEST_LIST = 10_000  # cells

Cells = Any
"""For words, tags or a category, a collection of `Text`. Otherwise an array of floats, NaN where missing."""
CellsByColumn = dict[str, Cells]
"""By the feature's name. A column that was not given is absent."""


def read_cells(table: Table, name: str, kind: Kind, length: int | None = None) -> Cells:
    """Refuse cells that do not suit the kind. Any text gives words, tags or a category."""
    column = table.frame[name]
    if is_unusable(column):
        table.refuse(name, column.is_not_null(), f"is nested too deeply to be read as {kind}.")
    if kind == "vector":
        return vectors.matrix(table, name, length)
    if kind in ("number", "time"):
        read = times if kind == "time" else values.floats
        return read(table, name).cast(pl.Float64).to_numpy(writable=True)
    return texts(column)


def texts(column: pl.Series) -> Cells:
    """A long column of text stays a series, which gives up its cells a few at a time."""
    if column.null_count() == len(column):
        return [None] * len(column)
    if column.dtype.is_nested():
        return [None if cell is None else tuple(cell) for cell in column.cast(pl.List(pl.String)).to_list()]
    text = values.as_text(column)
    return text if len(text) > _LONGEST_LIST else text.to_list()


def without_bad_cells(table: Table, name: str, kind: Kind, length: int | None = None) -> Table:
    """With the cells that `read_cells` would refuse made missing, and a warning."""
    first = None
    count = 0
    while True:
        try:
            read_cells(table, name, kind, length)
            break
        except CellError as error:
            first = first or error
            count += int(error.bad.sum())
            cells = table.frame.select(pl.when(~error.bad).then(table.frame[name])).to_series()
            kept = cells if cells.count() else pl.Series([None] * len(cells), dtype=pl.String)
            table = replace(table, frame=table.frame.with_columns(kept.alias(name)))
    if first:
        logger.warning(f"{first} Such values of {name} count as missing: {count:,} in all.")
    return table
