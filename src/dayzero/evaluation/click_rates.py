"""Click-through for groups of impressions, with intervals that treat each user as one observation.

A rate is a ratio of two sums over users, so its error is by the delta method (Deng, Knoblich and Lu, 2018).
"""

import math
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from statistics import NormalDist

import polars as pl

from dayzero.data.times import as_datetime
from dayzero.store.outcomes import TOTALS, Outcomes

BASELINE = "control"
FEWEST_CLICKERS = 20
"""With fewer users who clicked, an interval would be too narrow."""
_FALSE_ALARMS = 0.05
_LEAST_OVERLAP = 0.8  # of the time during which either of two groups was shown


@dataclass(frozen=True)
class Group:
    """The impressions of one model version, or of one experiment label. Intervals are 95%."""

    name: str
    first_shown: datetime
    last_shown: datetime
    users: int
    impressions: int
    clicks: int
    click_rate: float
    click_rate_low: float | None
    click_rate_high: float | None
    new_item_share: float
    items: int
    coverage: float
    is_baseline: bool = False
    difference: float | None = None
    """From the baseline's click rate. None unless both have intervals and were shown at the same time."""
    difference_low: float | None = None
    difference_high: float | None = None

    def difference_in_points(self) -> str:
        shares = self.difference, self.difference_low, self.difference_high
        return "{:+.2f} ({:+.2f} to {:+.2f})".format(*(100 * (share or 0) for share in shares))


def groups_by(outcomes: Outcomes, column: str) -> list[Group]:
    """The baseline comes first: the one named "control", or else the one with the most impressions."""
    by_user = outcomes.by_user.drop_nulls(column).group_by(column, "user").agg(*TOTALS)
    tables = {str(name): users for (name,), users in by_user.group_by(column) if users["impressions"].sum()}
    items = dict(outcomes.items.group_by(column).agg(pl.n_unique("item")).iter_rows())
    groups = [_group(name, users, items[name]) for name, users in tables.items()]
    if not groups:
        return []

    baseline, *others = sorted(groups, key=lambda group: (group.name != BASELINE, -group.impressions, group.name))
    compared = [group for group in others if _are_comparable(group, baseline)]
    for group in compared:
        # A user who is in both groups moves both rates, so their two errors are subtracted before squaring.
        theirs = _errors(tables[baseline.name]).with_columns(-pl.col("error"))
        errors = pl.concat([_errors(tables[group.name]), theirs]).group_by("user").sum()
        margin = _margin(errors, comparisons=len(compared))
        difference = group.click_rate - baseline.click_rate
        others[others.index(group)] = replace(
            group, difference=difference, difference_low=difference - margin, difference_high=difference + margin
        )
    return [replace(baseline, is_baseline=True), *sorted(others, key=lambda group: (group.first_shown, group.name))]


def _group(name: str, users: pl.DataFrame, items: int) -> Group:
    sums = users.select(*TOTALS).row(0, named=True)
    rate = sums["clicks"] / sums["impressions"]
    has_interval = (users["clicks"] > 0).sum() >= FEWEST_CLICKERS
    margin = _margin(_errors(users)) if has_interval else None
    return Group(
        name=name,
        first_shown=as_datetime(sums["first"]).replace(tzinfo=UTC),
        last_shown=as_datetime(sums["last"]).replace(tzinfo=UTC),
        users=len(users),
        impressions=sums["impressions"],
        clicks=sums["clicks"],
        click_rate=rate,
        click_rate_low=None if margin is None else max(rate - margin, 0),
        click_rate_high=None if margin is None else min(rate + margin, 1),
        new_item_share=sums["new"] / sums["impressions"],
        items=items,
        coverage=items / max(sums["on_offer"], items),
    )


def _are_comparable(one: Group, other: Group) -> bool:
    """Click-through moves from day to day by itself, so groups that took turns cannot be compared."""
    if one.click_rate_low is None or other.click_rate_low is None:
        return False
    both = min(one.last_shown, other.last_shown) - max(one.first_shown, other.first_shown)
    either = max(one.last_shown, other.last_shown) - min(one.first_shown, other.first_shown)
    return both >= _LEAST_OVERLAP * either


def _errors(users: pl.DataFrame) -> pl.DataFrame:
    """How far each user moves the group's rate."""
    impressions = pl.sum("impressions")
    expected = pl.col("impressions") * pl.sum("clicks") / impressions
    return users.select("user", error=(pl.col("clicks") - expected) / impressions)


def _margin(errors: pl.DataFrame, comparisons: int = 1) -> float:
    """Half an interval's width. Several comparisons share the 5% of false alarms, by Bonferroni's rule."""
    users = len(errors)
    variance = math.fsum(errors["error"] ** 2) * users / (users - 1)
    return NormalDist().inv_cdf(1 - _FALSE_ALARMS / 2 / comparisons) * math.sqrt(variance)
