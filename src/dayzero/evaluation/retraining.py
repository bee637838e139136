"""Refit a model by its own recipe, and put the new one in its place only if it is no worse."""

import copy
import shutil
from pathlib import Path
from typing import NamedTuple

import polars as pl

from dayzero.api.fitting import with_version
from dayzero.api.sources import read_sources
from dayzero.base import model_file
from dayzero.base.files import PathLike, check_writable, replacing
from dayzero.bundle import ModelBundle
from dayzero.data import spool
from dayzero.data.dataset import Dataset
from dayzero.data.options import DataOptions
from dayzero.data.roles import plain
from dayzero.data.tables import Source
from dayzero.errors import InputError
from dayzero.evaluation.comparing import head_to_head
from dayzero.evaluation.report import Report
from dayzero.evaluation.results import metric_names
from dayzero.evaluation.split import before_test, known_between
from dayzero.evaluation.unlearned import split_at
from dayzero.models.specs import find_spec
from dayzero.runtime.job import Job
from dayzero.runtime.progress import progress_bar
from dayzero.runtime.temporary import TempFolder
from dayzero.store.lease import retraining_lease
from dayzero.store.log import Store
from dayzero.store.recipe import Recipe
from dayzero.training.prepared import PreparedData

PREVIOUS_ENDING = ".previous"
_FEWEST_TESTED = 200  # events
_MOST_TESTED = 0.1  # of the log
_MARGIN = 0.01  # of the old model's headline metric
_OLD = "current"
_NEW = "retrained"


class Retraining(NamedTuple):
    replaced: bool
    message: str
    """What was done and why."""
    report: Report | None = None
    """The comparison, unless there were too few new events for one."""


def retrain(
    model: PathLike,
    *,
    store: PathLike,
    events: Source | None = None,
    items: Source | None = None,
    users: Source | None = None,
    temp_dir: PathLike | None = None,
    device: str = "auto",
) -> Retraining:
    """Refit a model as it was fitted, and replace its file if the new one is no worse on the latest events.

    The latest events are kept out of both models' weights, and counted in the new one's State afterwards.
    The file that is replaced is kept as MODEL.previous. A run that fails or is killed leaves the model as it was.
    Runs on one store take turns.

    Args:
        model: The model file.
        store: The store that it is served with.
        events: The history, if the store lacks it.
        items: The items' features, if the store lacks them.
        users: The users' features, if the store lacks them.
        temp_dir: Where a large log is sorted.
        device: Where networks train.

    Returns:
        Whether the file was `replaced`, a `message` that says why, and the `report` of the comparison.

    Example:
        >>> _ = dz.fit(feed.events[:1000], model="popular", output="feed.dz")
        >>> _ = dz.import_log(feed.events, store="feed.db")
        >>> list(dz.retrain("feed.dz", store="feed.db").report.metrics)
        ['current', 'retrained']
    """
    path = Path(model)
    check_writable(path)
    with Store(store) as opened, retraining_lease(opened), TempFolder(temp_dir) as temp:
        file = model_file.read(path)
        old = ModelBundle.unpack(*file.contents)
        recipe = Recipe.of(old)
        data = read_sources(events, items, users, store, DataOptions(), temp, whole_history=True, recipe=recipe)
        _check_same_inputs(path, old, data)
        cut = _test_start(data, old)
        if cut is None:
            return Retraining(False, f"{path} stays: judging a new model takes {2 * _FEWEST_TESTED} new events.")

        new = _fit_before(data, cut, recipe, temp, device)
        rivals = {_OLD: old, _NEW: copy.deepcopy(new)}
        report = head_to_head(rivals, data, split_at(data, list(rivals.values()), cut))
        if not is_no_worse(report):
            return Retraining(False, f"{path} stays. {report.verdict}", report)

        _count_the_rest(new, data, cut)
        previous = _replace(path, file.fingerprint, new)
    message = f"{path} is now model {new.version}, and the old one is kept as {previous}. {report.verdict}"
    return Retraining(True, message, report)


def is_no_worse(report: Report) -> bool:
    """Not clearly worse, overall or on new items, and not much worse either, as a small test is never clear."""
    new = report.metrics[_NEW]
    if new["lead"].high < 0 or new["cold_lead"].high < 0:
        return False
    headline = report.metrics[_OLD][metric_names(report)[0]]
    return new["lead"].value >= -_MARGIN * headline.value  # false if either is NaN


def _check_same_inputs(path: Path, old: ModelBundle, data: Dataset) -> None:
    if data.kind != old.kind:
        raise InputError(f"{data.events.name} holds {data.kind}, and {path} was fitted on {old.kind}.")
    for role, table in (("item", data.items), ("user", data.users)):
        held = {plain(name) for name in table.features.frame.columns}
        lacks_features = any(plain(name) not in held for name in old.features(role).kinds())
        lacks_table = role == "item" and old.catalogue.has_item_table and not data.has_item_table
        if lacks_features or lacks_table:
            raise InputError(
                f"{path} was fitted with a table of {role}s, of which the store lacks rows or columns. "
                f"Give it with --{role}s, or put it in the store once with `dayzero import`."
            )


def _test_start(data: Dataset, old: ModelBundle) -> int | None:
    """The later half of the events that are new to the old model is the test. None if they are too few."""
    fresh = data.events.filter(pl.col("time") > old.newest)
    if len(fresh) < 2 * _FEWEST_TESTED:
        return None
    most = max(int(len(data.events) * _MOST_TESTED), _FEWEST_TESTED)
    return spool.ranked(fresh.rows, "time", len(fresh) - min(len(fresh) // 2, most))


def _fit_before(data: Dataset, cut: int, recipe: Recipe, temp: TempFolder, device: str) -> ModelBundle:
    known = before_test(data, cut)
    with progress_bar() as progress:
        job = Job(progress, temp, device=device)
        find_spec(data.kind, recipe.model).check_job(job)
        return PreparedData(known, device=device, temp=temp).fit(recipe.model, recipe.settings, job)


def _count_the_rest(bundle: ModelBundle, data: Dataset, cut: int) -> None:
    """The weights that were tested are the ones that are served. State goes on to where the store was read."""
    bundle.update(known_between(data, cut - 1))
    bundle.note_learned(pl.DataFrame(), data.with_skips())
    bundle.note_origin(data.origin)


def _replace(path: Path, fingerprint: str, bundle: ModelBundle) -> Path:
    previous = Path(f"{path}{PREVIOUS_ENDING}")
    with replacing(path, private=True) as draft:
        model_file.write_draft(draft, *with_version(bundle))
        if model_file.read_header(path).fingerprint != fingerprint:
            raise InputError(f"{path} was replaced during the retraining, so it is left as it is.")
        with replacing(previous, private=True) as kept:
            shutil.copyfile(path, kept)
    return previous
