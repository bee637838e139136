"""Group test rows by what had happened before them."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from dayzero.base.arrays import Array
from dayzero.base.cold import COLD_BELOW
from dayzero.base.units import DAY, HOUR, NEVER
from dayzero.catalogue.catalogue import Catalogue
from dayzero.data.tally import totals_by
from dayzero.evaluation.metrics import Estimate
from dayzero.evaluation.split import Split

BY_TYPE = "type"
BY_TYPE_WITH_REPEATS = "type, with repeats"

# Each band's name, and where it starts.
_EVENT_BANDS = {"0": 0, f"1 to {COLD_BELOW - 1}": 1, f"{COLD_BELOW} to 49": COLD_BELOW, "50+": 50}
_AGE_BANDS = {
    "under 1 h": NEVER,
    "1 h to 1 d": HOUR,
    "1 to 7 d": DAY,
    "7 to 90 d": 7 * DAY,
    "90 d or more": 90 * DAY,
}
_SCHEMA = {"by": str, "group": str, "rows": int, "value": float, "low": float, "high": float}


class Slice(NamedTuple):
    by: str
    group: str
    keep: Array
    """Whether each row is in it."""


def table(slices: Iterable[Slice], metric: Callable[[Array], Array]) -> pl.DataFrame:
    """A metric's estimate in each slice that has rows."""
    rows = [(by, group, keep.sum(), *Estimate.of(metric(keep))) for by, group, keep in slices if keep.any()]
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def by_earlier_events(earlier: pl.DataFrame) -> Iterator[Slice]:
    yield from _banded("item's earlier events", earlier["item_events"].to_numpy(), _EVENT_BANDS)
    yield from _banded("user's earlier events", earlier["user_events"].to_numpy(), _EVENT_BANDS)


def births(catalogue: Catalogue) -> pl.DataFrame:
    """Each `item`, and when it was `born`."""
    names = catalogue.items.names
    rows = pl.DataFrame({"item": names, "born": catalogue.item_metadata.born[: len(names)]})
    return rows.filter(pl.col("item") != "")


def by_item_age(rows: pl.DataFrame, born: pl.DataFrame) -> Iterator[Slice]:
    ages = rows["time"] - rows["item"].replace_strict(born["item"], born["born"], default=NEVER)
    return _banded("item's age", ages.to_numpy(), _AGE_BANDS)


def by_like_rate(earlier: pl.DataFrame) -> Iterator[Slice]:
    """Thirds of the rows whose users have enough events to tell."""
    rate = np.where(earlier["user_events"] >= COLD_BELOW, earlier["user_mean"], np.nan)
    if np.isfinite(rate).any():
        low, high = np.nanquantile(rate, [1 / 3, 2 / 3])
        yield Slice("user's like rate", f"under {low:.1%}", rate < low)
        yield Slice("user's like rate", f"{low:.1%} to {high:.1%}", (rate >= low) & (rate < high))
        yield Slice("user's like rate", f"{high:.1%} or more", rate >= high)


def _banded(by: str, values: Array, bands: dict[str, int]) -> Iterator[Slice]:
    band = np.searchsorted(list(bands.values()), values, "right") - 1
    for number, name in enumerate(bands):
        yield Slice(by, name, band == number)


def earlier_events(split: Split, rows: pl.DataFrame) -> pl.DataFrame:
    """For each of these test rows: `item_events` and `user_events` strictly before it, and `user_mean` outcome.

    Where nothing is replayed, the earlier events are the training rows.
    """
    time = pl.col("time") if split.later else pl.lit(0, pl.Int64)
    rows = rows.select("user", "item", time=time).with_row_index().sort("time")
    items = _totals_before(rows, "item", split)
    users = _totals_before(rows, "user", split)
    counted = rows.select(
        "index",
        item_events=items["events"],
        user_events=users["events"],
        user_mean=users["total"] / users["events"],
    )
    return counted.sort("index").drop("index")


def _totals_before(rows: pl.DataFrame, role: str, split: Split) -> pl.DataFrame:
    """The number of `events` before each row, and the `total` of their outcomes.

    Each event is credited to the next row of its user or item, and the credits are summed along the rows.
    """
    places = rows.select(role, "time").with_row_index("place")
    credits = {"events": np.zeros(len(rows)), "total": np.zeros(len(rows))}
    for part in _log_in_parts(split, role):
        credited = part.sort("time").join_asof(
            places,
            on="time",
            by=role,
            strategy="forward",
            allow_exact_matches=False,
            check_sortedness=False,
        )
        credited = credited.drop_nulls("place")
        for name, credit in credits.items():
            credit += np.bincount(credited["place"], credited[name], minlength=len(rows))
    return places.with_columns(**credits).select(pl.col("events", "total").cum_sum().over(role))


def _log_in_parts(split: Split, role: str) -> Iterator[pl.DataFrame]:
    """`events` and `total` by user or item, and time. The training rows come before every test row."""
    yield totals_by(split.known.events, role).with_columns(time=pl.lit(NEVER, pl.Int64))
    if later := split.later_events:
        for part in later.parts():
            yield part.frame.select(role, "time", events=1, total="value")
