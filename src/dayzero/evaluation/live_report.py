"""How models and experiments are doing with real users, from the impressions in a store."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pydantic import PositiveInt

from dayzero.base.files import PathLike
from dayzero.base.settings import Duration, Settings, checked, microseconds
from dayzero.data.times import as_datetime, clock
from dayzero.evaluation.click_rates import FEWEST_CLICKERS, Group, groups_by
from dayzero.store.log import Store
from dayzero.store.outcomes import read_outcomes


@dataclass(frozen=True)
class LiveReport:
    since: datetime
    truncated: bool
    """Whether `most_records` made `since` later than was asked."""
    impressions: int
    verdict: str
    models: list[Group]
    experiments: list[Group]


class _Period(Settings):
    since: Duration
    most_records: PositiveInt | None


def live_report(store: PathLike, since: str | timedelta = "7d", most_records: int | None = None) -> LiveReport:
    """Click-through for each model version and each experiment label. It only reads, so servers go on.

    Args:
        store: An SQLite file or a PostgreSQL URL.
        since: How far back to go, by the clock.
        most_records: Read no more than this many of the latest records, and shorten the period to suit.

    Returns:
        A `verdict` in words, and lists of `models` and `experiments`. Each has a `name`, a `click_rate`, its
        `difference` from the first in the list, their intervals, a `new_item_share` and a `coverage`.

    Example:
        >>> rec.save("feed.dz")
        >>> with dz.load("feed.dz", store="feed.db") as durable:
        ...     _ = durable.show([{"user": "ana", "item": "a1"}, {"user": "ana", "item": "a2"}], experiment="control")
        ...     _ = durable.record({"user": "ana", "item": "a1", "label": 1})
        >>> [(group.name, group.click_rate) for group in dz.live_report("feed.db").experiments]
        [('control', 0.5)]
    """
    start = clock() - microseconds(checked(_Period, {"since": since, "most_records": most_records}).since)
    with Store(store) as opened:
        outcomes = read_outcomes(opened.reader, start, most_records)
    models = groups_by(outcomes, "model")
    experiments = groups_by(outcomes, "experiment")
    return LiveReport(
        since=as_datetime(outcomes.since).replace(tzinfo=UTC),
        truncated=outcomes.truncated,
        impressions=sum(group.impressions for group in models),
        verdict=_verdict(models, experiments),
        models=models,
        experiments=experiments,
    )


def _verdict(models: list[Group], experiments: list[Group]) -> str:
    if not models:
        return 'No impressions were logged in this period. Send them to /v1/impressions, or ask with "show": true.'
    impressions = sum(group.impressions for group in models)
    rate = sum(group.clicks for group in models) / impressions
    overall = f"Click-through was {rate:.2%}, over {impressions:,} impressions."
    baseline, *others = experiments if len(experiments) > 1 else models
    comparisons = [_comparison(group, baseline) for group in others if group.difference is not None]
    if others and not comparisons:
        comparisons = [
            f"No two groups can be compared: each needs {FEWEST_CLICKERS} users who clicked, "
            "and both must have been shown throughout the same period."
        ]
    return " ".join([overall, *comparisons])


def _comparison(group: Group, baseline: Group) -> str:
    if (group.difference_low or 0) > 0:
        standing = "is ahead of"
    elif (group.difference_high or 0) < 0:
        standing = "is behind"
    else:
        standing = "cannot be told from"
    return f'"{group.name}" {standing} "{baseline.name}": {group.difference_in_points()} points.'
