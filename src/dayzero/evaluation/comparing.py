"""Set saved models against each other, on events that none of them has learned."""

import os
from collections.abc import Sequence

import numpy as np
import polars as pl

from dayzero.api.sources import read_sources
from dayzero.base import model_file
from dayzero.base.files import PathLike
from dayzero.bundle import ModelBundle
from dayzero.data.dataset import Dataset
from dayzero.data.options import DataOptions
from dayzero.data.summary import summarise
from dayzero.data.tables import Source
from dayzero.data.tally import Tally
from dayzero.errors import InputError
from dayzero.evaluation.evaluating import EVALUATORS
from dayzero.evaluation.evaluator import Measurement
from dayzero.evaluation.glossary import GLOSSARY
from dayzero.evaluation.metrics import Estimate, Metrics
from dayzero.evaluation.report import Report
from dayzero.evaluation.reporting import report_of
from dayzero.evaluation.split import Split
from dayzero.evaluation.unlearned import unlearned_split
from dayzero.evaluation.verdict import verdict
from dayzero.runtime.progress import progress_bar
from dayzero.runtime.temporary import TempFolder
from dayzero.store.recipe import Recipe


def compare(
    models: Sequence[PathLike],
    *,
    events: Source | None = None,
    store: PathLike | None = None,
    items: Source | None = None,
    users: Source | None = None,
    temp_dir: PathLike | None = None,
) -> Report:
    """Replay saved models on the events that none of them has learned. No file is changed.

    Each model first counts the earlier events that it lacks, so that the models differ only in what was fitted.

    Args:
        models: Two or more model files, for one kind of log. The first is the baseline.
        events: A log that goes on past the models' newest event. It is read as the first model's was.
        store: A store to read the log from, instead of `events` or beside it.
        items: Features of items, for those that came after the models were fitted.
        users: The same for users.
        temp_dir: Where a large log is sorted.

    Returns:
        A report with a column for each file. The metrics `lead` and `cold_lead` are paired differences from the first.

    Example:
        >>> cut = feed.events["time"][1500]
        >>> _ = dz.fit(feed.events, model="popular", until=cut, output="old.dz")
        >>> _ = dz.fit(feed.events, model="user-rate", until=cut, output="new.dz")
        >>> report = dz.compare(["old.dz", "new.dz"], events=feed.events)
        >>> lead, low, high = report.metrics["new.dz"]["lead"]
        >>> low < lead < high
        True
    """
    bundles = _load(models)
    first = next(iter(bundles.values()))
    contexts = dict.fromkeys(name for bundle in bundles.values() for name in bundle.options.context)
    recipe = Recipe.of(first)._replace(options=first.options.model_copy(update={"context": tuple(contexts)}))
    with TempFolder(temp_dir) as temp:
        data = read_sources(events, items, users, store, DataOptions(), temp, recipe=recipe)
        if data.kind != first.kind:
            raise InputError(f"{data.events.name} holds {data.kind}, and the models were fitted on {first.kind}.")
        return head_to_head(bundles, data, unlearned_split(data, list(bundles.values())))


def _load(models: Sequence[PathLike]) -> dict[str, ModelBundle]:
    names = [] if isinstance(models, str | os.PathLike) else list(dict.fromkeys(map(str, models)))
    if len(names) < 2:
        raise InputError("Give two or more model files to compare.")
    bundles = {name: ModelBundle.unpack(*model_file.read(name).contents) for name in names}
    kind = bundles[names[0]].kind
    for name, bundle in bundles.items():
        if bundle.kind != kind:
            raise InputError(f"{names[0]} was fitted on {kind} and {name} on {bundle.kind}. They cannot be compared.")
    return bundles


def head_to_head(bundles: dict[str, ModelBundle], data: Dataset, parts: Split) -> Report:
    """The first model is the baseline. All are moved through the test period."""
    first, *others = bundles
    evaluator = EVALUATORS[data.kind](parts)
    measurements: dict[str, Measurement] = {}
    with progress_bar() as progress:
        for name, bundle in bundles.items():
            progress(f"Testing {name}", 0, 1)
            measure = evaluator.test(bundle, with_predictions=name == first)
            measurements[name] = measure()

    baseline = measurements[first]
    metrics = {name: _with_leads(each.metrics, baseline.metrics) for name, each in measurements.items()}
    return report_of(
        parts,
        measurements,
        metrics,
        verdict=" ".join(_verdict(metrics, name, first) for name in others),
        protocol=evaluator.protocol,
        baselines=[first],
        data=summarise(data, Tally.of(data.events), bundles[first].catalogue.features, {}),
        models={name: {"version": bundle.version, **bundle.model.describe()} for name, bundle in bundles.items()},
        item_map=pl.DataFrame(),
    )


def _with_leads(own: Metrics, baseline: Metrics) -> Metrics:
    headline = next(iter(own))
    definition = GLOSSARY[headline]
    leads = {"lead": headline, "cold_lead": definition.on_new_items or headline}
    return own | {lead: definition.merit(own[name]) - definition.merit(baseline[name]) for lead, name in leads.items()}


def _verdict(metrics: dict[str, Metrics], model: str, baseline: str) -> str:
    lead = Estimate.of(metrics[model]["lead"])
    if not np.isfinite(lead).all():
        return f"The test rows are too few to judge {model}."
    title = GLOSSARY[next(iter(metrics[model]))].title
    interval = f"Its overall lead in {title} is {lead.value:+.4f} (95% interval {lead.low:+.4f} to {lead.high:+.4f})."
    return f"{verdict(metrics, model, [baseline], called='{}')} {interval}"
