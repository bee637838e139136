"""Fit the members without the probe, the blend on the probe, and then the members again on everything."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from dayzero.base.arrays import Array
from dayzero.base.log import Log, Queries, Tokens
from dayzero.models.ratings.blend import Blend, Opinions
from dayzero.models.ratings.clues import Clues
from dayzero.models.ratings.ensemble import Ensemble, consult
from dayzero.models.ratings.history import History
from dayzero.models.ratings.member import Member, Training
from dayzero.models.ratings.plans import Run, plan
from dayzero.models.ratings.scale import Scale
from dayzero.models.ratings.settings import RatingSettings
from dayzero.models.ratings.table import Ratings, latest, ranges, tabulate, tallies
from dayzero.runtime.checkpoints import StageArrays
from dayzero.runtime.job import Job

_LARGEST_PROBE = 200_000


def training_set(log: Log, pairs: Queries | None, tokens: Tokens, vocabulary: int, contest: bool) -> Training:
    """The tables end at the last user and item with a rating, so rows added after them change nothing.

    A log that is in order of user and time, with no pair twice, is used without a copy.
    """
    user, item, time, value = log.user, log.item, log.time, log.value
    if contest and pairs is not None:
        asked_user, asked_item, asked_time = np.broadcast_arrays(pairs.user, pairs.item, pairs.time)
        named = (asked_user > 0) & (asked_item > 0)
        user, item = np.append(user, asked_user[named]), np.append(item, asked_item[named])
        time, value = (np.append(time, asked_time[named]), np.append(value, np.full(named.sum(), np.nan, np.float32)))
    order = latest(user, item, time, value)
    ratings = tabulate(int(user.max()) + 1, user[order], item[order], time[order], value[order], contest)
    scale = Scale.of(ratings.rated().value)
    return Training(ratings, tokens.take(slice(int(item.max()) + 1)), max(vocabulary, 1), scale)


def fit_ensemble(name: str, settings: RatingSettings, training: Training, job: Job) -> Ensemble:
    settings = settings.sized(len(training.ratings.value))
    runs = plan(name, settings)

    def train(stage: str, data: Training) -> tuple[dict[str, Member], Clues | None]:
        return _train(runs, data, stage, job), Clues.of(data, settings.seed) if name == "auto" else None

    prior = np.array([run.weight for run in runs for _ in run.names])
    blend, report = Blend.unfitted(prior / prior.sum()), dict[str, Any]()
    if len(prior) > 1 and len(probe := probe_rows(training.ratings, settings.seed)):
        rest = training._replace(ratings=_without(training.ratings, probe, settings.contest))
        ratings = training.ratings
        user, value = ratings.user[probe], ratings.value[probe]
        queries = Queries(user, ratings.item[probe], ratings.time[probe], Tokens.blank(len(probe)))
        opinions = _opinions(*train("Fitting without the probe", rest), rest, queries, settings.contest)
        blend = Blend.fit(blend.prior, opinions, value, user)
        errors = np.sqrt(np.square(training.scale.clip(opinions.members) - value[:, None]).mean(axis=0))
        names = [name for run in runs for name in run.names]
        report = {"ratings": len(probe), "rmse": dict(zip(names, errors.tolist(), strict=True))}
    return Ensemble(name, settings, training.scale, *train("Fitting on all ratings", training), blend, report)


def probe_rows(ratings: Ratings, seed: int) -> Array:
    """The latest tenth, and at least one, of the ratings of users with 5 or more. Without times, any."""
    random, rows = np.random.default_rng(seed), np.flatnonzero(~np.isnan(ratings.value))
    if ratings.time.min() == ratings.time.max():
        rows = rows[np.argsort(ratings.user[rows] + random.random(len(rows)) / 2)]
    counts = tallies(ratings.user[rows], ratings.users)
    taken = np.where(counts >= 5, np.maximum(counts // 10, 1), 0)
    if taken.sum() > _LARGEST_PROBE:
        taken *= random.random(len(taken)) < _LARGEST_PROBE / taken.sum()
    return np.sort(rows[ranges(counts.cumsum() - taken, taken)])


def _without(ratings: Ratings, probe: Array, contest: bool) -> Ratings:
    """Under contest rules the probe's pairs stay known, as the test's are."""
    value = ratings.value.copy()
    value[probe] = np.nan
    hidden = ratings._replace(value=value)
    return hidden if contest else hidden.rated()


def _train(runs: list[Run], training: Training, stage: str, job: Job) -> dict[str, Member]:
    members: dict[str, Member] = {}
    for number, run in enumerate(runs):
        members.update(zip(run.names, run.fit(training, partial(_steps, job, stage, runs, number)), strict=True))
    return members


def _steps(
    job: Job,
    stage: str,
    runs: list[Run],
    number: int,
    total: int,
    changed: tuple[StageArrays, np.random.Generator] | None = None,
) -> Iterator[int]:
    name, before = f"run {number + 1} of {stage.lower()}", sum(run.steps for run in runs[:number])
    for step in job.checkpoints.steps(name, total, *changed) if changed else range(total):
        yield step
        job.progress(stage, before + step + 1, sum(run.steps for run in runs))


def _opinions(
    members: dict[str, Member], clues: Clues | None, training: Training, queries: Queries, contest: bool
) -> Opinions:
    """The queries are already in order of user, so the parts come back in their order."""
    parts = History.of(training.ratings).ask(queries, training.tokens, contest)
    answers = [consult(members, clues, asked) for _, asked in parts]
    return Opinions(*map(np.concatenate, zip(*answers, strict=True)))
