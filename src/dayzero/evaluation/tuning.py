"""A resumable search for settings, on the validation period alone."""

import json
import logging
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from dayzero.api.fitting import split_options
from dayzero.base.files import PathLike, check_writable, replacing
from dayzero.base.settings import Duration, Settings, checked
from dayzero.data.dataset import read_dataset
from dayzero.data.tables import Source
from dayzero.data.times import Moment, moment
from dayzero.errors import InputError, TrainingError, import_extra
from dayzero.evaluation.evaluating import replaying
from dayzero.evaluation.metrics import Estimate, Resampler
from dayzero.evaluation.ranking import TOP, Ranking
from dayzero.evaluation.split import Split, at_time, split
from dayzero.models.engagement.settings import NETWORKS, PAPER_MODELS, EngagementSettings
from dayzero.runtime.job import Job
from dayzero.runtime.progress import progress_bar
from dayzero.training.prepared import PreparedData

logger = logging.getLogger(__name__)
SPACE: dict[str, list[Any]] = {
    "learning_rate": [0.002, 0.005, 0.012],
    "weight_decay": [0.03, 0.1, 0.3, 1.0],
    "token_dropout": [0.1, 0.3, 0.5],
    "token_decay": [0.3, 2.0, 6.0],
    "width": [16, 32, 64],
    "hidden": [32, 64, 128],
    "history": [32, 64, 128],
}
"""Every default is among the choices, and the defaults are the first trial."""
_SMALLER_HISTORIES = (64, 32, 16, 8, 4, 2, 1)
_SEARCH_SHARE = 0.7  # of the budget; the rest looks for the smallest k


class _Limits(Settings):
    budget: Duration


class Judge:
    """Scores settings on a period that follows their training rows: AUROC, or nDCG with likes only."""

    def __init__(self, parts: Split) -> None:
        self.parts, self.training = parts, PreparedData(parts.known)
        self._ranking = Ranking(parts, self.training.live_window) if parts.known.options.likes_only else None
        self._resampler = Resampler(parts.test.frame["user"])

    def __call__(self, model: str, settings: dict[str, Any]) -> list[float]:
        """The score, then its value under each resample of users."""
        test, later = self.parts.test, self.parts.later
        with progress_bar() as progress:
            bundle = self.training.fit(model, settings, Job(progress))
        if self._ranking and later:
            return list(self._ranking.metrics(replaying(bundle, later))[f"ndcg@{TOP}"])
        scores = self._resampler.auroc(
            test.frame["value"].to_numpy(), bundle.predict(test.frame, test.name, later, in_place=True)
        )
        if np.isnan(scores[0]):
            raise InputError("The validation period holds only one class. Move --validate-from.")
        return list(scores)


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
    """Search with Optuna, then shrink the history to the smallest k that costs nothing, as Vartak et al. did.

    Returns the best settings, for `fit(**settings)`, and writes them to `output` as JSON. Trials are kept in a
    file beside it, so calling again goes on from there. Settings given in `options` stay fixed. Rows from
    `test_from` on are never read.
    """
    optuna, began = import_extra("optuna", "tune"), time.monotonic()
    seconds = checked(_Limits, {"budget": budget}).budget.total_seconds()
    check_writable(output)
    data_options, fixed = split_options(options)
    checked(EngagementSettings, fixed)
    before_test = split(read_dataset(events, items, users, data_options), test_from, None).known
    if model not in NETWORKS or before_test.events.task != "engagement":
        raise InputError(f"`tune` searches the engagement networks: {', '.join(NETWORKS)}.")
    parts = (
        split(before_test, None, None)
        if validate_from is None
        else at_time(before_test, moment(validate_from, "--validate-from"))
    )
    judge = Judge(parts)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    journal = optuna.storages.journal.JournalFileBackend(str(Path(f"{output}.trials")))
    job = json.dumps([model, fixed, data_options.model_dump(), judge.training.summary, len(parts.test)], default=str)
    study = optuna.create_study(
        storage=optuna.storages.JournalStorage(journal),
        study_name=xxhash.xxh3_64_hexdigest(job.encode()),  # other data or options start another search
        direction="maximize",
        load_if_exists=True,
    )
    study.sampler = optuna.samplers.TPESampler(seed=len(study.trials), n_startup_trials=5)
    uses_history = model in ("auto", *PAPER_MODELS)
    space = {key: each for key, each in SPACE.items() if key not in fixed and (uses_history or key != "history")}

    def attempt(trial: Any) -> float:
        scores = judge(model, fixed | {key: trial.suggest_categorical(key, each) for key, each in space.items()})
        trial.set_user_attr("scores", scores)
        logger.info(f"Trial {trial.number + 1}: {scores[0]:.4f} with {trial.params}")
        return scores[0]

    def finished() -> int:
        return len(study.get_trials(states=[optuna.trial.TrialState.COMPLETE]))

    if not finished():
        study.enqueue_trial({key: EngagementSettings.model_fields[key].default for key in space})
        study.optimize(attempt, n_trials=1)
    left = seconds * _SEARCH_SHARE - (time.monotonic() - began)
    study.optimize(
        attempt, None if trials is None else max(trials - finished(), 0), max(left, 0), catch=[TrainingError]
    )
    best = fixed | study.best_params
    if "history" in space:
        best["history"] = _smallest_history(study, judge, model, best, began + seconds)
    with replacing(output) as draft:
        draft.write_text(
            json.dumps(checked(EngagementSettings, best).model_dump(mode="json", exclude_unset=True), indent=2)
        )
    return dict(json.loads(Path(output).read_text()))


def _smallest_history(study: Any, judge: Judge, model: str, best: dict[str, Any], deadline: float) -> int:
    """Halve k while the paired interval of the loss against the best trial still holds 0."""
    kept, reference = best["history"], np.array(study.best_trial.user_attrs["scores"])
    for k in (k for k in _SMALLER_HISTORIES if k < best["history"]):
        name = f"trial {study.best_trial.number} with k={k}"
        if name not in study.user_attrs:
            if time.monotonic() > deadline:
                logger.info(f"The budget ended before k={k} was tried. Run again to go on.")
                break
            study.set_user_attr(name, judge(model, best | {"history": k}))
        change = Estimate.of(np.array(study.user_attrs[name]) - reference)
        logger.info(f"k={k}: {change.value:+.4f} ({change.low:+.4f} to {change.high:+.4f})")
        if change.high < 0:
            break
        kept = k
    return int(kept)
