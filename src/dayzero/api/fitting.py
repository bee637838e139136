"""From tables to a Recommender."""

import contextlib
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from dayzero.api.recommender import Recommender
from dayzero.api.sources import read_sources, recipe_of
from dayzero.base import model_file
from dayzero.base.arrays import Packed
from dayzero.base.files import PathLike, check_writable
from dayzero.base.settings import checked
from dayzero.bundle import ModelBundle
from dayzero.data.options import DataOptions
from dayzero.data.tables import Source
from dayzero.data.times import Moment
from dayzero.models.specs import find_spec
from dayzero.runtime.checkpoints import DEFAULT_ENDING, checkpoints_in
from dayzero.runtime.job import Job
from dayzero.runtime.progress import progress_bar
from dayzero.runtime.temporary import TempFolder
from dayzero.store.recipe import Recipe
from dayzero.training.prepared import PreparedData
from dayzero.training.selection import before

logger = logging.getLogger(__name__)


def fit(
    events: Source | None = None,
    *,
    store: PathLike | None = None,
    items: Source | None = None,
    users: Source | None = None,
    model: str | None = None,
    validate_from: Moment | None = None,
    until: Moment | None = None,
    output: PathLike | None = None,
    checkpoint: PathLike | None = None,
    temp_dir: PathLike | None = None,
    device: str = "auto",
    workers: int | None = None,
    ray_address: str | None = None,
    **options: Any,
) -> Recommender:
    """Learn a model from a log of impressions, actions or ratings.

    Args:
        events: The log: `user`, `item` and `time`, with a `label` for impressions, a `rating` for ratings, or neither
            for actions. A path, a URL, or a Polars, pandas or Arrow table.
        store: An SQLite file or a PostgreSQL URL whose log is read too, or instead. The model, settings and
            options that are not given are then those of the model that was last served with it.
        items: One row for each item on offer: its id, and any features.
        users: One row for each user: its id, and any features.
        model: The model's name. Default: "auto".
        validate_from: Training stops by the rows from this time on, then learns them too. Default: the latest tenth.
        until: Only events known before this time are used.
        output: A file to save the model to.
        checkpoint: The folder in which a long fit keeps its place, for the same call to resume from.
            Default: beside `output`.
        temp_dir: Where a log that is larger than memory is sorted.
        device: Where networks train: "cpu", "cuda", or "auto" for a GPU if there is one.
        workers: How many Ray workers train a network. Default: none, so it trains in this process.
        ray_address: The Ray cluster. Default: one on this machine.
        **options: The fields of `DataOptions`, such as `context`, `weights` and `keep`, and the model's settings,
            such as `seed`.

    Returns:
        A recommender that has counted every event.

    Example:
        >>> rec = dz.fit(feed.events, items=feed.items, model="popular")
        >>> rec.recommend("u1", 3).shape
        (3, 2)
        >>> clicks = feed.events.filter(label=1).drop("label")
        >>> dz.fit(clicks, model="popular").describe()["log"]
        'actions'
    """
    data_options, settings = split_options(options)
    check_writable(output)
    recipe = recipe_of(store, data_options)
    model, settings = _chosen_model(model, settings, recipe)
    checkpoint = checkpoint or _checkpoint_beside(output)
    with contextlib.ExitStack() as stack:
        temp = stack.enter_context(TempFolder(temp_dir))
        progress = stack.enter_context(progress_bar())
        job = Job(progress, temp, device=device, workers=workers, ray_address=ray_address)
        data = read_sources(events, items, users, store, data_options, temp, whole_history=True, recipe=recipe)
        spec = find_spec(data.kind, model)
        spec.checked_settings(settings)
        spec.check_job(job)
        if until is not None:
            data = before(data, until)
        prepared = PreparedData(data, validate_from, device=device, temp=temp)
        del data  # which leaves room to train
        if checkpoint is not None:
            checkpoints = checkpoints_in(Path(checkpoint).absolute(), prepared.fingerprint(model, settings, job))
            job = replace(job, checkpoints=stack.enter_context(checkpoints))
        bundle = prepared.fit(model, settings, job, final=True)
        del prepared  # which leaves room to pack the model
        metadata, arrays = with_version(bundle)
        if output is not None:
            model_file.write(output, metadata, arrays)
    return Recommender(bundle)


def with_version(bundle: ModelBundle) -> Packed:
    """Name a new model by its content, and pack it."""
    metadata, arrays = bundle.pack()
    bundle.version = metadata["version"] = model_file.fingerprint(metadata, arrays)
    return metadata, arrays


def _chosen_model(model: str | None, settings: dict[str, Any], recipe: Recipe | None) -> tuple[str, dict[str, Any]]:
    """A recipe's settings are for its own model only."""
    if recipe is None or model not in (None, recipe.model):
        return model or "auto", settings
    inherited = {key: value for key, value in recipe.settings.items() if key not in settings}
    listed = "".join(f", {key}={value}" for key, value in inherited.items())
    logger.info(f"Fitting as the store's last model was fitted: {recipe.model}{listed}.")
    return recipe.model, inherited | settings


def _checkpoint_beside(output: PathLike | None) -> str | None:
    """A pipe or a device has no place beside it."""
    if output is None or (Path(output).exists() and not Path(output).is_file()):
        return None
    return f"{output}{DEFAULT_ENDING}"


def split_options(options: dict[str, Any]) -> tuple[DataOptions, dict[str, Any]]:
    """The options about the data, and the rest, which are the model's."""
    given = {key: value for key, value in options.items() if value is not None}
    about_data = {key: given.pop(key) for key in DataOptions.model_fields if key in given}
    return checked(DataOptions, about_data), given
