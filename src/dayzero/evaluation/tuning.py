"""A resumable search for settings, on the validation period alone."""

import json
import logging
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import numpy as np
import xxhash

from dayzero.api.fitting import split_options
from dayzero.base.files import PathLike, check_writable, replacing
from dayzero.base.settings import Duration, Settings, checked
from dayzero.data.dataset import read_dataset
from dayzero.data.tables import Source
from dayzero.data.times import Moment
from dayzero.errors import InputError, TrainingError, import_extra
from dayzero.evaluation.evaluating import EVALUATORS
from dayzero.evaluation.metrics import Estimate
from dayzero.evaluation.split import Split, at_time, split, validation_cut
from dayzero.models.specs import SPECS, ModelSpec, specs_for
from dayzero.runtime.job import Job
from dayzero.runtime.progress import progress_bar
from dayzero.training.prepared import PreparedData

logger = logging.getLogger(__name__)
_MULTIPLES = {
    "learning_rate": (0.4, 1, 2.4),
    "weight_decay": (1 / 10, 1 / 3, 1, 10 / 3),
    "token_dropout": (1 / 3, 1, 5 / 3),
    "token_decay": (0.15, 1, 3),
    "width": (0.5, 1, 2),
    "hidden": (1, 2, 4),
    "history": (1, 2, 4),
}
"""The choices for each setting that a model has, as multiples of its default."""
_SMALLER_HISTORIES = (64, 32, 16, 8, 4, 2, 1)
_SEARCH_SHARE = 0.7  # of the budget; the rest looks for the smallest history

Score = Callable[[dict[str, Any]], list[float]]


class _Limits(Settings):
    budget: Duration


class Objective:
    """Scores settings on a period that follows their training rows."""

    def __init__(self, parts: Split) -> None:
        self.prepared = PreparedData(parts.known)
        self._evaluator = EVALUATORS[parts.known.kind](parts)

    def __call__(self, model: str, settings: dict[str, Any]) -> list[float]:
        """The score, then its value under each resample of users."""
        with progress_bar() as progress:
            bundle = self.prepared.fit(model, settings, Job(progress))
        return self._evaluator.objective(bundle).tolist()


def tune(
    events: Source,
    *,
    output: PathLike,
    items: Source | None = None,
    users: Source | None = None,
    model: str = "auto",
    validate_from: Moment | None = None,
    test_from: Moment | None = None,
    budget: timedelta | str = "10m",
    trials: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Search for a network's settings, then shrink its history as far as costs nothing, as Vartak et al. did.

    It aims at AUROC on impressions, and at nDCG@10 on actions. It takes the `tune` extra.

    Args:
        events: The log, as for `fit`.
        output: A JSON file for the best settings. Trials are kept beside it, so calling again goes on from there.
        items: The items' features.
        users: The users' features.
        model: The network to tune.
        validate_from: Trials are scored from here on. By default, on the last fifth of the rows before the test.
        test_from: Rows from here on play no part. By default, the last fifth.
        budget: No trial starts after this long.
        trials: Stop when the search holds this many.
        **options: Options about the data, as for `fit`, and settings that stay fixed.

    Returns:
        The best settings, for `fit(**settings)`.

    Example:
        >>> best = dz.tune(feed.events, items=feed.items, output="best.json", trials=1, epochs=1, history=8)
        >>> best["history"], best["learning_rate"]
        (8, 0.005)
    """
    optuna = import_extra("optuna", "tune")
    began = time.monotonic()
    seconds = checked(_Limits, {"budget": budget}).budget.total_seconds()
    check_writable(output)
    data_options, fixed = split_options(options)
    data = read_dataset(events, items, users, data_options)
    spec = specs_for(data.kind).get(model)
    if spec is None or not spec.is_network:
        networks = ", ".join(dict.fromkeys(each.name for each in SPECS if each.is_network))
        raise InputError(f"`tune` searches the networks for impressions and actions: {networks}.")
    spec.checked_settings(fixed)

    before_test = split(data, test_from, None).known
    parts = at_time(before_test, validation_cut(before_test, validate_from))
    objective = Objective(parts)

    def score(settings: dict[str, Any]) -> list[float]:
        return objective(model, fixed | settings)

    identity = [model, fixed, data_options.model_dump(), objective.prepared.summary, len(parts.test)]
    study = _open_study(optuna, f"{output}.trials", identity)
    space = search_space(spec, fixed)
    if not _finished(study):
        study.enqueue_trial({key: spec.settings.model_fields[key].default for key in space})
        study.optimize(lambda trial: _attempt(trial, space, score), n_trials=1)
    study.optimize(
        lambda trial: _attempt(trial, space, score),
        n_trials=None if trials is None else max(trials - _finished(study), 0),
        timeout=max(began + seconds * _SEARCH_SHARE - time.monotonic(), 0),
        catch=[TrainingError],
    )

    best = fixed | study.best_params
    if "history" in space:
        best["history"] = _smallest_history(study, score, deadline=began + seconds)
    settings = spec.checked_settings(best).model_dump(mode="json", exclude_unset=True)
    with replacing(output) as draft:
        draft.write_text(json.dumps(settings, indent=2))
    return settings


def search_space(spec: ModelSpec, fixed: dict[str, Any]) -> dict[str, list[Any]]:
    """The values to try for each setting that the model reads and that is not fixed."""
    space = {}
    for key, multiples in _MULTIPLES.items():
        field = spec.settings.model_fields.get(key)
        if field is None or key in fixed or (key == "history" and not spec.reads_history):
            continue
        values = (type(field.default)(round(field.default * multiple, 8)) for multiple in multiples)
        space[key] = [value for value in dict.fromkeys(values) if _is_valid(spec, fixed | {key: value})]
    return space


def _is_valid(spec: ModelSpec, settings: dict[str, Any]) -> bool:
    try:
        spec.checked_settings(settings)
    except InputError:
        return False
    return True


def _open_study(optuna: Any, path: str, identity: list[Any]) -> Any:
    """Other data or options start another search in the same file."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        storage=optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(path)),
        study_name=xxhash.xxh3_64_hexdigest(json.dumps(identity, default=str).encode()),
        direction="maximize",
        load_if_exists=True,
    )
    study.sampler = optuna.samplers.TPESampler(seed=len(study.trials), n_startup_trials=5)
    return study


def _finished(study: Any) -> int:
    return sum(trial.value is not None for trial in study.trials)


def _attempt(trial: Any, space: dict[str, list[Any]], score: Score) -> float:
    scores = score({key: trial.suggest_categorical(key, values) for key, values in space.items()})
    trial.set_user_attr("scores", scores)
    logger.info(f"Trial {trial.number + 1}: {scores[0]:.4f} with {trial.params}")
    return scores[0]


def _smallest_history(study: Any, score: Score, deadline: float) -> int:
    """Halve the history while the paired interval of the loss against the best trial still holds 0."""
    best = study.best_trial
    kept = best.params["history"]
    for history in (size for size in _SMALLER_HISTORIES if size < best.params["history"]):
        name = f"trial {best.number} with k={history}"
        if name not in study.user_attrs:
            if time.monotonic() > deadline:
                logger.info(f"The budget ended before k={history} was tried. Run again to go on.")
                break
            study.set_user_attr(name, score(best.params | {"history": history}))
        change = Estimate.of(np.subtract(study.user_attrs[name], best.user_attrs["scores"]))
        logger.info(f"k={history}: {change.value:+.4f} ({change.low:+.4f} to {change.high:+.4f})")
        if change.high < 0:
            break
        kept = history
    return kept
