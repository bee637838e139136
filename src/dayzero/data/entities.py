"""Tables that describe items or users: one row for each id."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from dayzero.base.arrays import Times
from dayzero.base.units import NEVER
from dayzero.data import values
from dayzero.data.options import DataOptions
from dayzero.data.tables import Source, Table, read_table
from dayzero.data.times import times


@dataclass(frozen=True)
class Entities:
    ids: pl.Series
    features: Table
    published: Times

    def filter(self, keep: pl.Series) -> "Entities":
        return Entities(self.ids.filter(keep), self.features.filter(keep), self.published[keep.to_numpy()])

    def among(self, ids: pl.Series) -> pl.Series:
        return self.ids.is_in(ids.implode())


def read_entities(source: Source | None, role: Literal["item", "user"], options: DataOptions) -> Entities:
    """Check a table of items or users. A repeated row counts once; two different rows are refused."""
    table = read_table([] if source is None else source, f"{role}s", options)
    if not len(table.frame):
        return Entities(pl.Series(role, [], pl.String), replace(table, frame=pl.DataFrame()), np.zeros(0, np.int64))
    column = table.find(role, own_table=True) or table.need(role)
    ids = values.ids(table, column).alias(role)
    if ids.is_duplicated().any():
        first = table.frame.select(pl.struct(pl.all()).is_first_distinct()).to_series()
        table, ids = table.filter(first), ids.filter(first)
        table.refuse(column, ~ids.is_first_distinct(), "is listed twice with different values. Keep one row.")
    table = table.take(ids.arg_sort())  # so that the order of rows changes nothing
    ids = ids.sort()
    when = table.find("published") if role == "item" else None
    published = times(table, when).fill_null(NEVER).to_numpy() if when else np.full(len(ids), NEVER)
    features = table.frame.drop(column, *([when] if when else []))
    return Entities(ids, replace(table, frame=features, ids=ids), published)
