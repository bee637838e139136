"""Tables that describe items or users: one row for each id."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from dayzero.base.arrays import Times
from dayzero.base.log import Tokens
from dayzero.base.units import NEVER
from dayzero.data import values
from dayzero.data.cells import CellsByColumn
from dayzero.data.features import Features
from dayzero.data.options import DataOptions
from dayzero.data.tables import Source, Table, read_table
from dayzero.data.times import times

EntityRole = Literal["item", "user"]
_TOTAL = re.compile(r"(grand |sub-?)?totals?( \(.*\))?:?|sum:?", re.IGNORECASE)


class EncodedEntities(NamedTuple):
    """Items or users as a model's features read them, ready to be added."""

    ids: list[str]
    published: Times
    cells: CellsByColumn
    tokens: Tokens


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

    def encoded(self, features: Features) -> EncodedEntities:
        cells = features.read(self.features)
        return EncodedEntities(self.ids.to_list(), self.published, cells, features.tokens(cells, len(self.ids)))


def read_entities(source: Source | None, role: EntityRole, options: DataOptions) -> Entities:
    """Check a table of items or users. A repeated row counts once; two different rows are refused."""
    table = read_table([] if source is None else source, f"{role}s", options)
    if not len(table.frame):
        no_features = replace(table, frame=pl.DataFrame())
        return Entities(pl.Series(role, [], pl.String), no_features, np.zeros(0, np.int64))
    columns = entity_columns(table, role)
    if not isinstance(source, list | tuple):  # rows that a program wrote have no footer
        _refuse_totals(table, columns[role], role)
    table, ids = _one_row_each(table, columns[role])
    published = np.full(len(ids), NEVER)
    if column := columns.get("published"):
        published = times(table, column).fill_null(NEVER).to_numpy()
    ids = ids.alias(role)
    features = replace(table, frame=table.frame.drop(columns.values()), ids=ids)
    return Entities(ids, features, published, columns)


def entity_columns(table: Table, role: EntityRole) -> dict[str, str]:
    """The column of the ids, and for items any of their publication times."""
    columns: dict[str, str] = {role: table.find(role, own_table=True) or table.need(role)}
    if role == "item" and (column := table.find("published")):
        columns["published"] = column
    return columns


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
