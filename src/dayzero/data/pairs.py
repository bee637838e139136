"""Pairs of a user and an item that are to be scored, in any number."""

from collections.abc import Callable
from typing import NamedTuple, Self

import polars as pl
import polars.selectors as cs

from dayzero.data import spool
from dayzero.data.events import read_pairs
from dayzero.data.options import DataOptions
from dayzero.data.streaming import long_parts
from dayzero.data.tables import Source, Table, name_of
from dayzero.runtime.temporary import TempFolder

_GIVEN = "given:"


class Pairs(NamedTuple):
    rows: spool.AnyFrame
    """As `read_pairs` gives them."""
    given: spool.AnyFrame
    """The same rows as they came."""
    name: str

    @classmethod
    def read(
        cls, source: Source, options: DataOptions, check: Callable[[Table, pl.DataFrame], None], temp: TempFolder
    ) -> Self:
        """`check` sees each part of the source beside its pairs, and may refuse it."""

        def with_given_columns(table: Table) -> pl.DataFrame:
            pairs = read_pairs(table)
            check(table, pairs)
            return pairs.hstack([column.alias(_GIVEN + column.name) for column in table.frame])

        rows = spool.gathered(map(with_given_columns, long_parts(source, "pairs", options, temp)), temp)
        given = cs.starts_with(_GIVEN)
        return cls(
            spool.mapped(rows, lambda each: each.drop(given)),
            spool.mapped(rows, lambda each: each.select(given).rename(lambda name: name.removeprefix(_GIVEN))),
            name_of(source, "pairs"),
        )
