"""Fit models on the past, and score them on the future as it unfolds."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from dayzero.api.fitting import split_options
from dayzero.api.sources import read_sources
from dayzero.base.arrays import Array
from dayzero.base.files import PathLike, check_writable
from dayzero.bundle import ModelBundle
from dayzero.data import spool
from dayzero.data.events import Events
from dayzero.data.output import write_table
from dayzero.data.tables import Source
from dayzero.data.times import Moment
from dayzero.evaluation.item_map import item_map
from dayzero.evaluation.metrics import Estimate
from dayzero.evaluation.ranking import Case, Ranking
from dayzero.evaluation.report import Report
from dayzero.evaluation.scoring import Metrics, Scorer, with_gains
from dayzero.evaluation.split import Split, measured_rows, split
from dayzero.models.specs import baselines, find_spec
from dayzero.runtime.job import Job
from dayzero.runtime.progress import progress_bar
from dayzero.runtime.temporary import TempFolder
from dayzero.training.prepared import PreparedData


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
    """Measure models beside cheap baselines. The other arguments are those of `fit`.

    Engagement is tested from `test_from` on, by default on the last fifth of the rows. Each model is fitted as
    `fit(until=test_from)` would, and each test row is scored from the events known strictly before it.
    Ratings are tested on `test`, or on each user's latest ratings. The first model's prediction for every test
    row is written to the file `predictions`, if that is given.
    """
    data_options, settings = split_options(options)
    check_writable(predictions)
    with TempFolder(temp_dir) as temp, progress_bar() as progress:
        job = Job(progress, temp, device=device)
        parts = split(read_sources(events, items, users, store, data_options, temp), test_from, test, temp)
        asked = [models] if isinstance(models, str) else models
        names = list(dict.fromkeys([*asked, *baselines(parts.known.kind)]))
        for name in names:
            chosen = find_spec(parts.known.kind, name).checked_settings(settings)
        contest = parts.test.frame if getattr(chosen, "contest", False) else None
        trial = _Trial(parts, PreparedData(parts.known, validate_from, asked=contest))
        for name in names:
            trial.run(name, settings, job, predictions if name == names[0] else None)
        return trial.report()


class _Trial:
    """Models on one split. Only one is in memory at a time."""

    def __init__(self, parts: Split, training: PreparedData) -> None:
        self._parts, self._training = parts, training
        self._ranking = Ranking(parts, training.live_window) if parts.known.options.likes_only else None
        self._measured, self._places = measured_rows(parts)
        self._scores: dict[str, Array] = {}
        self._metrics: dict[str, Metrics] = {}
        self._facts: dict[str, dict[str, Any]] = {}

    def run(self, name: str, settings: dict[str, Any], job: Job, output: PathLike | None) -> None:
        bundle, test, later = self._training.fit(name, settings, job), self._parts.test, self._parts.later
        self._facts[name] = bundle.model.describe()
        if not self._scores:
            self._item_map = item_map(bundle)
        job.progress("Scoring the test rows", 0, 1)
        scores = bundle.predict(test.rows, test.name, later, in_place=not self._ranking)
        if self._ranking and later:
            self._metrics[name] = self._ranking.metrics(replaying(bundle, later))
        if output:
            write_table(_predictions(test, scores), output)
        self._scores[name] = scores[self._places]

    def report(self) -> Report:
        scores, metrics, measured = self._scores, self._metrics, self._measured
        slices = calibration = pl.DataFrame()
        if not self._ranking:
            scorer = Scorer(measured)
            metrics = with_gains({name: scorer.metrics(predicted) for name, predicted in scores.items()})
            slices, calibration = pl.DataFrame(scorer.slices(scores)), scorer.calibration(scores)
        return Report(
            self._parts.protocol + self._ranking.protocol if self._ranking else measured.protocol,
            {name: {metric: Estimate.of(values) for metric, values in own.items()} for name, own in metrics.items()},
            slices,
            calibration,
            pl.concat(_predictions(measured.test, next(iter(scores.values())))),
            self._training.summary,
            self._facts,
            self._item_map,
        )


def _predictions(test: Events, scores: Array) -> Iterator[pl.DataFrame]:
    columns = "user", "item", pl.col("time").cast(pl.Datetime("us")), "prediction"
    return (part.select(columns) for part in spool.beside(test.rows, prediction=scores))


def replaying(bundle: ModelBundle, later: Events) -> Callable[[Case], Array]:
    """Score cases in time order, moving the model through the later events on the way."""
    known_at, folded, catalogue = later.frame["known_at"].to_numpy(), 0, bundle.catalogue

    def score(case: Case) -> Array:
        nonlocal folded
        due = int(np.searchsorted(known_at, case.like["time"][0]))
        bundle.update(later.slice(folded, due))
        folded = due
        asker = catalogue.queries(case.like, later.name)
        return bundle.model.score(asker._replace(item=catalogue.items.find(case.candidates)))

    return score
