"""Times for a log of actions that has none, as models learn from what came before each event."""

from dataclasses import replace
from typing import Literal

import polars as pl

from dayzero.base.units import DAY
from dayzero.data import spool
from dayzero.data.events import Events, pair_hash
from dayzero.data.times import clock

Order = Literal["rows", "rows of each user", "random"]
"""What the made-up times follow."""

_SPAN = 30 * DAY
_SAMPLE_ROWS = 500_000
_SORTED_SHARE = 0.9
_FEWEST_STEPS = 20


def order_of(events: Events) -> Order:
    """How much the order of the rows can say about time."""
    rows = events.rows.lazy().filter(pl.col("value") == 1).head(_SAMPLE_ROWS).collect()
    if _is_grouped(rows["item"]) or _ids_are_sorted(rows) or (events.has_types and _is_grouped(rows["type"])):
        return "random"
    return "rows of each user" if _is_grouped(rows["user"]) else "rows"


def with_made_up_times(events: Events, order: Order) -> Events:
    """Spread over the 30 days before today, so that publication times and live events follow on from them."""
    start = clock() // DAY * DAY - _SPAN
    row = pl.col("row")

    def dated(rows: pl.LazyFrame, share: pl.Expr) -> pl.LazyFrame:
        time = start + (share * (_SPAN - 1)).cast(pl.Int64)
        return rows.with_columns(time=time, known_at=time)

    if order == "rows":
        last = events.rows.lazy().select(row.max()).collect().item()
        return events.mapped(lambda rows: dated(rows, row / last))
    if order == "random":
        return events.mapped(lambda rows: dated(rows, pair_hash() / 2.0**64))
    # Each user's events span the whole period, so that no user comes wholly before another.
    place = row.rank("dense") - pl.col("user").hash() / 2.0**64
    share = (place / row.n_unique()).over("user")
    return replace(events, rows=spool.mapped_by_group(events.rows, "user", lambda rows: dated(rows, share)))


def _is_grouped(column: pl.Series) -> bool:
    """Whether equal values lie together, in one block or, as in two files put end to end, in two."""
    runs = len(column.rle())
    distinct = column.n_unique()
    return distinct > 1 and runs <= 2 * distinct and runs <= 0.8 * len(column)


def _ids_are_sorted(rows: pl.DataFrame) -> bool:
    """Whether each user's items go up or down by id, as text or as numbers."""
    item = pl.col("item")
    for key in (item, item.str.extract(r"(\d+)").cast(pl.Float64)):
        previous = key.shift().over("user")
        rises = rows.select((key > previous).filter(key != previous)).to_series()
        if len(rises) >= _FEWEST_STEPS and max(rises.sum(), (~rises).sum()) >= _SORTED_SHARE * len(rises):
            return True
    return False
