"""Group test rows by what had happened before them."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from dayzero.arrays import Array
from dayzero.engine import NEVER
from dayzero.evaluation.split import Split
from dayzero.selection import COLD_BELOW

_EDGES = (0, 1, COLD_BELOW, 50)
_AGES = {"under 1 h": 0, "1 h to 1 d": 3600, "1 to 7 d": 86_400, "7 to 90 d": 604_800, "90 d or more": 7_776_000}


def earlier_counts(split: Split) -> pl.DataFrame:
    """For each test row: its item's and its user's strictly earlier events, the user's mean outcome in them,
    and the item's age in seconds.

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
    dated = pl.DataFrame({"item": split.known.items.ids, "born": split.known.items.published}).filter(
        pl.col("born") != NEVER
    )
    born = pl.concat([dated, past.group_by("item").agg(born=pl.col("time").min().cast(pl.Int64))]).unique(
        "item", keep="first"
    )
    rows, age = rows.join(born, on="item", how="left"), (pl.col("time") - pl.col("born")).clip(0) / 1e6
    counts = pl.col("item_events", "user_events").fill_null(0)
    return rows.sort("index").select(counts, item_age=age, user_mean=pl.col("user_total") / pl.col("user_events"))


def slices(earlier: pl.DataFrame, engagement: bool) -> Iterator[tuple[str, str, Array]]:
    """What is sliced by, the group's name, and its rows."""
    for by, column in (("item's earlier events", "item_events"), ("user's earlier events", "user_events")):
        counts = earlier[column].to_numpy()
        for low, high in zip(_EDGES, (*_EDGES[1:], np.inf), strict=True):
            name = "0" if high == 1 else f"{low}+" if high == np.inf else f"{low} to {high - 1:.0f}"
            yield by, name, (counts >= low) & (counts < high)
    if not engagement:
        return
    band = np.searchsorted(list(_AGES.values()), earlier["item_age"].to_numpy(), "right") - 1
    for number, name in enumerate(_AGES):
        yield "item's age", name, band == number
    rate = np.where(earlier["user_events"].to_numpy() >= COLD_BELOW, earlier["user_mean"].to_numpy(), np.nan)
    if np.isfinite(rate).any():
        low, high = np.nanquantile(rate, [1 / 3, 2 / 3])
        yield "user's like rate", f"under {low:.1%}", rate < low
        yield "user's like rate", f"{low:.1%} to {high:.1%}", (rate >= low) & (rate < high)
        yield "user's like rate", f"{high:.1%} or more", rate >= high
