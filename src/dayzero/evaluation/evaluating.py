"""Fit models on the past, and score them on the future as it unfolds."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from dayzero.arrays import Array
from dayzero.core import Core
from dayzero.data.events import Events
from dayzero.data.tables import Source
from dayzero.data.times import Moment
from dayzero.evaluation.item_map import item_map
from dayzero.evaluation.metrics import Estimate
from dayzero.evaluation.ranking import Case, Ranking
from dayzero.evaluation.report import Report
from dayzero.evaluation.scoring import Scorer, with_gains
from dayzero.evaluation.split import split
from dayzero.files import PathLike
from dayzero.fitting import Training, split_options
from dayzero.progress import progress_bar
from dayzero.sources import read_sources
from dayzero.tasks import baselines, model_settings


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
    **options: Any,
) -> Report:
    """Measure models beside cheap baselines. The other arguments are those of `fit`.

    Engagement is tested from `test_from` on, by default on the last fifth of the rows. Each model is fitted as
    `fit(until=test_from)` would, and each test row is scored from the events known strictly before it.
    Ratings are tested on `test`, or on each user's latest ratings.
    """
    data_options, settings = split_options(options)
    parts = split(read_sources(events, items, users, store, data_options), test_from, test)
    task, rows = parts.test.task, parts.test.frame
    asked = [models] if isinstance(models, str) else models
    names = list(dict.fromkeys([*asked, *baselines(task, data_options.likes_only)]))
    for name in names:
        chosen = model_settings(task, name, settings)
    training = Training(parts.known, validate_from, asked=rows if getattr(chosen, "contest", False) else None)
    ranking = Ranking(parts, training.live_window) if data_options.likes_only else None
    predictions, metrics, facts = {}, {}, {}
    with progress_bar() as progress:
        for name in names:
            core = training.fit(name, settings, progress)
            predictions[name] = core.predict(rows, parts.test.name, parts.later)
            facts[name] = core.engine.describe()
            if name == names[0]:
                picture = item_map(core)
            if ranking and parts.later:
                metrics[name] = ranking.metrics(replaying(core, parts.later))
    slices = calibration = pl.DataFrame()
    if not ranking:
        scorer = Scorer(parts)
        metrics = with_gains({name: scorer.metrics(predicted) for name, predicted in predictions.items()})
        slices, calibration = pl.DataFrame(scorer.slices(predictions)), scorer.calibration(predictions)
    return Report(
        parts.protocol + (ranking.protocol if ranking else ""),
        {name: {metric: Estimate.of(values) for metric, values in own.items()} for name, own in metrics.items()},
        slices,
        calibration,
        rows.select(
            "user", "item", pl.col("time").cast(pl.Datetime("us")), prediction=pl.Series(predictions[names[0]])
        ),
        training.summary,
        facts,
        picture,
    )


def replaying(core: Core, later: Events) -> Callable[[Case], Array]:
    """Score cases in time order, moving the model through the later events on the way."""
    known_at, folded, catalogue = later.frame["known_at"].to_numpy(), 0, core.catalogue

    def score(case: Case) -> Array:
        nonlocal folded
        due = int(np.searchsorted(known_at, case.like["time"][0]))
        core.update(later.slice(folded, due))
        folded = due
        asker = catalogue.queries(case.like, later.name)
        return core.engine.score(asker._replace(item=catalogue.items.find(case.candidates)))

    return score
