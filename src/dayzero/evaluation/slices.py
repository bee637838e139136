"""Group test rows by what had happened before them."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from dayzero.base.arrays import Array
from dayzero.base.units import NEVER
from dayzero.catalogue.item_metadata import COLD_BELOW
from dayzero.data.tally import totals_by
from dayzero.evaluation.split import Split

_EDGES = (0, 1, COLD_BELOW, 50)
_AGES = {"under 1 h": 0, "1 h to 1 d": 3600, "1 to 7 d": 86_400, "7 to 90 d": 604_800, "90 d or more": 7_776_000}


def earlier_counts(split: Split) -> pl.DataFrame:
    """For each test row: its item's and its user's strictly earlier events, the user's mean outcome in them,
    and the item's age in seconds.

    Where nothing is replayed, the earlier events are the training rows.
    """
    rows = split.test.frame.select("user", "item", time="time" if split.later else pl.lit(1, pl.Int64))
    rows = rows.with_row_index().sort("time")
    items, users = (totals_by(split.known.events, role) for role in ("item", "user"))
    item_events, _ = _before(rows, "item", _past(split, "item", items))
    user_events, user_total = _before(rows, "user", _past(split, "user", users))
    rows = rows.with_columns(item_events=item_events, user_events=user_events, user_mean=user_total / user_events)
    rows = rows.join(_births(split, items), on="item", how="left")
    age = (pl.col("time") - pl.col("first")).clip(0) / 1e6
    return rows.sort("index").select("item_events", "user_events", "user_mean", item_age=age)


def _before(rows: pl.DataFrame, role: str, past: Iterator[pl.DataFrame]) -> list[pl.Series]:
    """The count and the total outcome before each row. Each event goes to the next row of its user or item."""
    places, sums = rows.select(role, "time").with_row_index("place"), np.zeros((2, len(rows)))
    for part in past:
        met = part.sort("time").join_asof(
            places, on="time", by=role, strategy="forward", allow_exact_matches=False, check_sortedness=False
        )
        met = met.drop_nulls("place")
        sums += [np.bincount(met["place"], met[name], len(rows)) for name in ("events", "total")]
    credited = places.with_columns(events=sums[0], total=sums[1])
    return credited.select(pl.col("events", "total").cum_sum().over(role)).get_columns()


def _past(split: Split, role: str, known: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Counts and total outcomes by user or item, and time. The training rows come before every test row."""
    yield known.with_columns(time=pl.lit(NEVER, pl.Int64))
    for part in split.later.parts() if split.later else ():
        yield part.frame.select(role, "time", events=1, total="value")


def _births(split: Split, known: pl.DataFrame) -> pl.DataFrame:
    """Each item's publication, or else its first event."""
    items = split.known.items
    dated = pl.DataFrame({"item": items.ids, "first": items.published}).filter(items.published != NEVER)
    totals = [known, totals_by(split.later, "item")] if split.later else [known]
    shown = pl.concat(each["item", "first"] for each in totals)
    return pl.concat([dated, shown.sort("first")]).unique("item", keep="first")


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
