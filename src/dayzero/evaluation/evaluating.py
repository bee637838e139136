"""Fit models on the past, and test them on the future as it unfolds."""

from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from dayzero.api.fitting import split_options
from dayzero.api.sources import read_sources
from dayzero.base.files import PathLike, check_writable
from dayzero.base.tasks import LogKind
from dayzero.data.output import write_table
from dayzero.data.tables import Source
from dayzero.data.times import Moment
from dayzero.evaluation.evaluator import Evaluator, Measurement
from dayzero.evaluation.item_map import item_map
from dayzero.evaluation.lists import ListEvaluator
from dayzero.evaluation.metrics import Metrics, ratio
from dayzero.evaluation.predictions import ImpressionEvaluator, RatingEvaluator
from dayzero.evaluation.report import Report
from dayzero.evaluation.reporting import beside_rows, first_predictions, report_of
from dayzero.evaluation.split import Split, split
from dayzero.evaluation.verdict import verdict
from dayzero.models import specs
from dayzero.runtime.job import Job
from dayzero.runtime.progress import progress_bar
from dayzero.runtime.temporary import TempFolder
from dayzero.training.prepared import PreparedData

EVALUATORS: dict[LogKind, Callable[[Split], Evaluator]] = {
    "impressions": ImpressionEvaluator,
    "actions": ListEvaluator,
    "ratings": RatingEvaluator,
}
_PAPER_BASELINE = "base"


def evaluate(
    events: Source | None = None,
    *,
    store: PathLike | None = None,
    items: Source | None = None,
    users: Source | None = None,
    models: Sequence[str] = ("auto",),
    validate_from: Moment | None = None,
    test_from: Moment | None = None,
    test: Source | None = None,
    predictions: PathLike | None = None,
    temp_dir: PathLike | None = None,
    device: str = "auto",
    **options: Any,
) -> Report:
    """Measure models on rows that they have not learned from, beside baselines.

    Each model is fitted as `fit(until=test_from)` would fit it. The test period is then replayed: an impression
    is scored, and a list is recommended before an action, from the events known strictly before it.

    Args:
        events: The log, as for `fit`.
        store: A store to read the log from, instead of `events` or beside it.
        items: The items' features.
        users: The users' features.
        models: The names of the models to compare. The verdict is about the first.
        validate_from: Training stops, and baselines are tuned, by the rows from here to the test.
        test_from: When the test starts. By default it is the last fifth of the rows, or each user's latest ratings.
        test: A table of test rows, in place of `test_from`.
        predictions: A file for the first model's prediction for every test row.
        temp_dir: Where a large log is sorted.
        device: Where networks train.
        **options: Options about the data and models' settings, as for `fit`. A model takes the settings that it has.

    Returns:
        The verdict, the metrics with their intervals, and the predictions.

    Example:
        >>> report = dz.evaluate(feed.events, items=feed.items, models=["lwa"], epochs=1)
        >>> list(report.metrics)
        ['lwa', 'popular', 'user-rate']
        >>> 0.5 < report.metrics["lwa"]["auroc"].value < 1
        True
    """
    data_options, settings = split_options(options)
    check_writable(predictions)
    with TempFolder(temp_dir) as temp, progress_bar() as progress:
        job = Job(progress, temp, device=device)
        parts = split(read_sources(events, items, users, store, data_options, temp), test_from, test, temp)
        asked = [models] if isinstance(models, str) else list(models)
        by_model = _settings_by_model(parts.known.kind, asked, settings)
        for name in set(asked).difference(specs.baselines(parts.known.kind)):
            specs.find_spec(parts.known.kind, name).check_job(job)
        prepared = _prepared(parts, by_model, validate_from, job)
        parts = parts.without_features()
        return _compare(prepared, parts, by_model, validate_from, job, predictions)


def _settings_by_model(kind: LogKind, asked: list[str], settings: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The models asked for and then the baselines, each with the settings that it has."""
    chosen = {name: specs.find_spec(kind, name) for name in (*asked, *specs.baselines(kind))}
    known = {key for name in asked for key in chosen[name].settings.model_fields}
    by_model = {}
    for name, spec in chosen.items():
        # A key that no model asked for has is kept, to be refused.
        own = {key: value for key, value in settings.items() if key in spec.settings.model_fields or key not in known}
        spec.checked_settings(own)
        by_model[name] = own
    return by_model


def _prepared(
    parts: Split, by_model: dict[str, dict[str, Any]], validate_from: Moment | None, job: Job
) -> PreparedData:
    kind = parts.known.kind
    first, settings = next(iter(by_model.items()))
    is_contest = getattr(specs.find_spec(kind, first).checked_settings(settings), "contest", False)
    asked = parts.test.frame if is_contest else None
    return PreparedData(parts.known, validate_from, asked, job.device, job.temp, with_seen=kind == "actions")


def _compare(
    prepared: PreparedData,
    parts: Split,
    by_model: dict[str, dict[str, Any]],
    validate_from: Moment | None,
    job: Job,
    output: PathLike | None,
) -> Report:
    """Only one model is in memory at a time."""
    kind = parts.known.kind
    first = next(iter(by_model))
    evaluator = EVALUATORS[kind](parts)

    measurements: dict[str, Measurement] = {}
    described: dict[str, dict[str, Any]] = {}
    for name, settings in by_model.items():
        bundle = prepared.fit(name, settings, job)
        described[name] = bundle.model.describe()
        if name == first:
            first_item_map = item_map(bundle)
        job.progress(f"Testing {name}", 0, 1)
        measure = evaluator.test(bundle, with_predictions=name == first)
        del bundle  # which leaves room for the figures
        measurements[name] = measure()

    job.progress("Tuning the baselines", 0, 1)
    baselines = specs.baselines(kind)
    for tuned in evaluator.tuned_baselines(validate_from):
        baselines.append(tuned.name)
        measurements[tuned.name] = tuned.measurement
        described[tuned.name] = {"settings": tuned.settings}

    if output:
        write_table(beside_rows(parts.test, first_predictions(measurements)), output)
    metrics = _with_gains({name: each.metrics for name, each in measurements.items()})
    unlisted = _unlisted_events(parts)
    unlisted_note = f" {unlisted:,} test events are on items that the item table lacks." if unlisted else ""
    return report_of(
        parts,
        measurements,
        metrics,
        verdict=verdict(metrics, first, baselines),
        protocol=evaluator.protocol + unlisted_note,
        baselines=baselines,
        data=prepared.summary | {"test_events_on_unlisted_items": unlisted},
        models=described,
        item_map=first_item_map,
    )


def _with_gains(metrics: dict[str, Metrics]) -> dict[str, Metrics]:
    """Add each model's percent gain in AUROC over the paper's baseline, where that ran."""
    reference = metrics.get(_PAPER_BASELINE, {}).get("auroc")
    if reference is None:
        return metrics
    return {
        model: own | {"gain_over_base": 100 * (ratio(own["auroc"], reference) - 1)} for model, own in metrics.items()
    }


def _unlisted_events(parts: Split) -> int:
    if not parts.known.has_item_table:
        return 0
    return len(parts.test.filter(~pl.col("item").is_in(parts.known.items.ids.implode())))
