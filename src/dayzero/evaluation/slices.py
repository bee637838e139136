"""Group test rows by what had happened before them."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from dayzero.arrays import Array
from dayzero.evaluation.split import Split

COLD_BELOW = 5
_EDGES = (0, 1, COLD_BELOW, 50)


def earlier_counts(split: Split) -> pl.DataFrame:
    """For each test row: its item's and its user's strictly earlier events, and the user's mean outcome in them.

    Where nothing is replayed, the earlier events are the training rows.
    """
    past, rows = split.known.events.frame, split.test.frame.select("user", "item", "time")
    if split.later:
        past = pl.concat([past, split.later.frame], how="diagonal_relaxed")
    else:
        past, rows = past.with_columns(time=0), rows.with_columns(time=1)
    rows = rows.with_row_index().sort("time")
    for role in ("item", "user"):
        moments = past.group_by(role, "time").agg(count=pl.len(), total=pl.col("value").cast(pl.Float64).sum())
        running = moments.sort("time").with_columns(pl.col("count", "total").cum_sum().over(role))
        running = running.rename({"count": f"{role}_events", "total": f"{role}_total"})
        rows = rows.join_asof(running, on="time", by=role, allow_exact_matches=False, check_sortedness=False)
    counts = pl.col("item_events", "user_events").fill_null(0)
    return rows.sort("index").select(counts, user_mean=pl.col("user_total") / pl.col("user_events"))


def slices(earlier: pl.DataFrame, engagement: bool) -> Iterator[tuple[str, str, Array]]:
    """What is sliced by, the group's name, and its rows."""
    for by, column in (("item's earlier events", "item_events"), ("user's earlier events", "user_events")):
        counts = earlier[column].to_numpy()
        for low, high in zip(_EDGES, (*_EDGES[1:], np.inf), strict=True):
            name = "0" if high == 1 else f"{low}+" if high == np.inf else f"{low} to {high - 1:.0f}"
            yield by, name, (counts >= low) & (counts < high)
    rate = np.where(earlier["user_events"].to_numpy() >= COLD_BELOW, earlier["user_mean"].to_numpy(), np.nan)
    if engagement and np.isfinite(rate).any():
        low, high = np.nanquantile(rate, [1 / 3, 2 / 3])
        yield "user's like rate", f"under {low:.1%}", rate < low
        yield "user's like rate", f"{low:.1%} to {high:.1%}", (rate >= low) & (rate < high)
        yield "user's like rate", f"{high:.1%} or more", rate >= high
