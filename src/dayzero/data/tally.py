"""What must be known about a whole log before it is learned from, in memory that follows its users and items."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from dayzero.data import spool
from dayzero.data.events import Events, sample_of_pairs

_REPEAT_SAMPLE = 1_000_000  # rows


@dataclass(frozen=True)
class Tally:
    users: pl.Series
    items: pl.DataFrame
    """As `totals_by` gives them."""
    types: dict[str | None, int]
    """As `type_counts` gives them."""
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

    @property
    def span(self) -> int:
        return self.last - self.first

    @classmethod
    def of(cls, events: Events) -> Self:
        time = pl.col("time")
        value = pl.col("value").cast(pl.Float64)
        delay = pl.col("known_at") - time
        overall = events.rows.lazy().select(
            events=pl.len(),
            total=value.sum(),
            lowest=value.min(),
            highest=value.max(),
            first=time.min(),
            last=time.max(),
            newest=pl.col("known_at").max(),
            in_step=delay.min() == delay.max(),
        )
        return cls(
            users=totals_by(events, "user")["user"],
            items=totals_by(events, "item"),
            types=type_counts(events),
            **overall.collect().row(0, named=True),
        )


def totals_by(events: Events, role: str) -> pl.DataFrame:
    """Each user or item with its `events`, the `total` and `squares` of their outcomes, and the time of the `first`.

    Parts are merged as they come, since one query over them all would hold most of their rows.
    """

    def merged(frames: list[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat(frames).group_by(role).agg(pl.sum("events", "total", "squares"), pl.min("first"))

    value = pl.col("value").cast(pl.Float64)
    columns = {"events": pl.lit(1, pl.Int64), "total": value, "squares": value * value, "first": pl.col("time")}
    held: list[pl.DataFrame] = []
    for part in spool.parts(spool.mapped(events.rows, lambda rows: rows.select(role, **columns))):
        if held and sum(map(len, held[1:])) > 2 * len(held[0]):
            held = [merged(held)]
        held.append(part)
    return merged(held)


def type_counts(events: Events) -> dict[str | None, int]:
    """How many actions are of each type, commonest first. None stands for no type. Empty for a log without types."""
    if not events.has_types:
        return {}
    counts = events.rows.lazy().group_by("type").len().sort("len", "type", descending=[True, False])
    return dict(counts.collect().iter_rows())


def repeat_share(events: Events) -> float:
    """The share of events whose user had met the item before. That of a long log is from a sample."""
    pairs = sample_of_pairs(events, _REPEAT_SAMPLE)["pair"]
    return 1 - pairs.n_unique() / len(pairs) if len(pairs) else 0.0
