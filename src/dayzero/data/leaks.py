"""Find item columns that hold lifetime totals, rates or means. They tell a model the future and flatter every score."""

import re

import numpy as np
import polars as pl

from dayzero.base.arrays import Array
from dayzero.base.tasks import LogKind
from dayzero.data.entities import Entities
from dayzero.data.features import readable
from dayzero.data.kinds import infer_kind
from dayzero.data.roles import chosen_kind, plain
from dayzero.data.tally import Tally
from dayzero.data.values import floats

_FEWEST_ITEMS = 20
_RANK_CORRELATION = 0.85
_COUNTS = {"impressions": ("events", "likes", "skips"), "actions": ("events",), "ratings": ("events",)}
_MOST_NOISE_LEFT = 0.5
_STANDARD_ERRORS = 3
_LEAST_EXPLAINED = 0.5
_NAME_OF_A_MEAN = re.compile(r"^(?!.*(critic|expert|editor)).*(ctr|cvr|rate|ratio(?!n)|avg|average|mean)")
_NAME_OF_A_CLICK_RATE = re.compile(r"(lifetime|total|item)?(ctr|cvr|(click|clickthrough|conversion)rate)")
_NOISE_LEFT_WITH_NAME = 0.75
_EXPLAINED_WITH_NAME = 0.8


def lifetime_columns(items: Entities, tally: Tally, kind: LogKind) -> dict[str, str]:
    """Each number column that was worked out from the item's own events, with the reason in words."""
    items = items.filter(items.among(tally.items["item"]))
    table = items.features
    free = [column for column in table.frame if chosen_kind(column.name, table.options) is None]
    names = [column.name for column in free if infer_kind(column, table.options.time_format) == "number"]
    if not names:
        return {}
    if table.lenient:
        table = readable(table, dict.fromkeys(names, "number"))
    totals = items.ids.to_frame("item").join(tally.items, on="item", how="left", maintain_order="left")
    found = {}
    for name in names:
        known = totals.with_columns(column=floats(table, name)).filter(pl.col("column").is_finite())
        if len(known) >= _FEWEST_ITEMS and (reason := _tracked_count(known, kind) or _tracked_mean(known, name, kind)):
            found[name] = reason
        elif kind == "actions" and _NAME_OF_A_CLICK_RATE.fullmatch(plain(name)):
            # A log of actions has no outcomes to test a rate against, so the name must tell.
            found[name] = "is named as each item's rate of clicks or conversions"
    return found


def _tracked_count(items: pl.DataFrame, kind: LogKind) -> str | None:
    """Where items are shown about equally, any good predictor follows the likes, but it follows their rate better."""
    items = items.with_columns(
        likes="total", skips=pl.col("events") - pl.col("total"), mean=pl.col("total") / pl.col("events")
    )

    def correlation(name: str) -> float:
        return items.select(pl.corr("column", name, method="spearman").fill_nan(0)).item() or 0

    count = max(_COUNTS[kind], key=correlation)
    strength = correlation(count)
    if strength <= max(_RANK_CORRELATION, abs(correlation("mean"))):
        return None
    return f"tracks each item's final count of {count} (rank correlation {strength:.2f})"


def _tracked_mean(items: pl.DataFrame, name: str, kind: LogKind) -> str | None:
    """An item's mean outcome is its true quality plus the luck of who met it.

    An honest predictor, however good, knows at most the quality, so its errors are no smaller than that luck. A column
    with smaller errors has seen the outcomes. With many events there is little luck, and the name must tell.
    """
    items = items.filter(pl.col("events") > 1)
    events = items["events"].to_numpy()
    means = items["total"].to_numpy() / events
    variances = (items["squares"].to_numpy() - events * means**2) / (events - 1)
    varied_items = np.count_nonzero(variances > 1e-9)
    if varied_items < _FEWEST_ITEMS or np.ptp(means) == 0:
        return None
    errors = _squared_errors(items["column"], means, events)
    explained = 1 - errors / np.sum(events * (means - np.average(means, weights=events)) ** 2)
    noise_left = errors / variances.sum()
    is_named_so = bool(_NAME_OF_A_MEAN.search(plain(name)))
    least_by_chance = np.exp(-_STANDARD_ERRORS * np.sqrt(2 / varied_items))
    limit = min(least_by_chance, _NOISE_LEFT_WITH_NAME if is_named_so else _MOST_NOISE_LEFT)
    knows_the_luck = explained > _LEAST_EXPLAINED and noise_left < limit
    if not (knows_the_luck or (is_named_so and explained > _EXPLAINED_WITH_NAME)):
        return None
    mean = "mean rating" if kind == "ratings" else "rate of likes"
    return f"tracks each item's final {mean} (it explains {explained:.0%} of its variance)"


def _squared_errors(column: pl.Series, means: Array, events: Array) -> float:
    """Of the best smooth curve from the column to the means.

    The curve undoes a logarithm or a rank of a rate, and its terms in 1 / events undo smoothing towards a prior.
    """
    ranks = column.rank().to_numpy() / len(column)
    numbers = column.to_numpy()
    scaled = (numbers - numbers.mean()) / (numbers.std() or 1)
    basis = np.column_stack([np.vander(ranks, 4), scaled, scaled / events, 1 / events])
    root_events = np.sqrt(events)
    weights, _, rank, _ = np.linalg.lstsq(basis * root_events[:, None], means * root_events)
    squares = np.sum(events * (means - basis @ weights) ** 2)
    return float(squares * len(means) / (len(means) - rank))
