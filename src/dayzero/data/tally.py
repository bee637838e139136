"""What must be known about a whole log before it is learned from, in memory that follows its users and items."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from dayzero.data import spool
from dayzero.data.events import Events


@dataclass(frozen=True)
class Tally:
    users: pl.Series
    items: pl.DataFrame
    """As `totals_by` gives them."""
    events: int
    total: float
    lowest: float
    highest: float
    """Of the outcomes."""
    first: int
    last: int
    newest: int
    """When the last event was known."""
    in_step: bool
    """Whether outcomes become known in the order in which items were shown."""

    @classmethod
    def of(cls, events: Events) -> Self:
        rows, time, value = events.rows.lazy(), pl.col("time"), pl.col("value").cast(pl.Float64)
        delay = pl.col("known_at") - time
        overall = rows.select(
            events=pl.len(),
            total=value.sum(),
            lowest=value.min(),
            highest=value.max(),
            first=time.min(),
            last=time.max(),
            newest=pl.col("known_at").max(),
            in_step=delay.min() == delay.max(),
        )
        users, items = totals_by(events, "user")["user"], totals_by(events, "item")
        return cls(users, items, **overall.collect().row(0, named=True))


def totals_by(events: Events, role: str) -> pl.DataFrame:
    """Each user or item with its `events`, the `total` of their outcomes, and the time of the `first`.

    Parts are merged as they come, since one query over them all would hold most of their rows.
    """

    def merged(frames: list[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat(frames).group_by(role).agg(pl.sum("events", "total"), pl.min("first"))

    columns = {"events": pl.lit(1, pl.Int64), "total": pl.col("value").cast(pl.Float64), "first": pl.col("time")}
    held: list[pl.DataFrame] = []
    for part in spool.parts(spool.mapped(events.rows, lambda rows: rows.select(role, **columns))):
        if held and sum(map(len, held[1:])) > 2 * len(held[0]):
            held = [merged(held)]
        held.append(part)
    return merged(held)
