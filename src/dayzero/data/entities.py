"""Tables that describe items or users: one row for each id."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl

from dayzero.base.arrays import Times
from dayzero.base.units import NEVER
from dayzero.data import values
from dayzero.data.options import DataOptions
from dayzero.data.tables import Source, Table, read_table
from dayzero.data.times import times

_TOTAL = re.compile(r"(grand |sub-?)?totals?( \(.*\))?:?|sum:?", re.IGNORECASE)


@dataclass(frozen=True)
class Entities:
    ids: pl.Series
    features: Table
    published: Times
    columns: dict[str, str] = field(default_factory=dict)
    """The source's column for each role."""

    def filter(self, keep: pl.Series) -> "Entities":
        published = self.published[keep.to_numpy()]
        features = self.features.filter(keep)
        return replace(self, ids=self.ids.filter(keep), features=features, published=published)

    def among(self, ids: pl.Series) -> pl.Series:
        return self.ids.is_in(ids.implode())


def read_entities(source: Source | None, role: Literal["item", "user"], options: DataOptions) -> Entities:
    """Check a table of items or users. A repeated row counts once; two different rows are refused."""
    table = read_table([] if source is None else source, f"{role}s", options)
    if not len(table.frame):
        no_features = replace(table, frame=pl.DataFrame())
        return Entities(pl.Series(role, [], pl.String), no_features, np.zeros(0, np.int64))
    columns: dict[str, str] = {role: table.find(role, own_table=True) or table.need(role)}
    if not isinstance(source, list | tuple):  # rows that a program wrote have no footer
        _refuse_totals(table, columns[role], role)
    table, ids = _one_row_each(table, columns[role])
    published = np.full(len(ids), NEVER)
    if role == "item" and (column := table.find("published")):
        columns["published"] = column
        published = times(table, column).fill_null(NEVER).to_numpy()
    ids = ids.alias(role)
    features = replace(table, frame=table.frame.drop(columns.values()), ids=ids)
    return Entities(ids, features, published, columns)


def _one_row_each(table: Table, column: str) -> tuple[Table, pl.Series]:
    """Sorted by id, so that the order of rows changes nothing."""
    ids = values.ids(table, column)
    if len(ids) == 1:
        return table, ids
    if ids.is_duplicated().any():
        is_first = table.frame.select(pl.struct(pl.all()).is_first_distinct()).to_series()
        table = table.filter(is_first)
        ids = ids.filter(is_first)
        problem = "is listed twice with different values. Keep one row."
        table.refuse(column, ~ids.is_first_distinct(), problem)
    return table.take(ids.arg_sort()), ids.sort()


def _refuse_totals(table: Table, id_column: str, role: str) -> None:
    """A spreadsheet's last row may be a sum. Its label is in the first column, or where the id would be."""
    if len(table.frame) < 2:
        return
    for column in (id_column, table.frame.columns[0]):
        label = table.frame[column][-1]
        if isinstance(label, str) and _TOTAL.fullmatch(label):
            problem = f"looks like a row of totals. Delete it, or move it up if it is a real {role}."
            table.refuse(column, table.numbers == table.numbers[-1], problem)
