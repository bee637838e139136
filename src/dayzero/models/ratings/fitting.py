"""Fit the members without the probe, the blend on the probe, and then the members again on everything."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from dayzero.base.arrays import Array, end_to_end
from dayzero.base.log import Log, Queries, Tokens
from dayzero.models.inputs import TrainingInputs
from dayzero.models.ratings.blend import LinearBlend
from dayzero.models.ratings.ensemble import Ensemble, ProbeResult
from dayzero.models.ratings.history import RatingHistory
from dayzero.models.ratings.member import EnsembleMember, RatingData
from dayzero.models.ratings.meta_features import MetaFeatures
from dayzero.models.ratings.plans import PLANS, TrainingRun
from dayzero.models.ratings.scale import RatingScale
from dayzero.models.ratings.settings import RatingSettings
from dayzero.models.ratings.table import RatingTable, bincount, latest, ranges
from dayzero.runtime.checkpoints import StageArrays
from dayzero.runtime.job import Job

_LARGEST_PROBE = 200_000
_FEWEST_TO_PROBE = 5
"""A user with fewer ratings gives none to the probe."""


def rating_data(inputs: TrainingInputs, contest: bool) -> RatingData:
    """The tables end at the last user and item with a rating, so rows added after them change nothing.

    A log that is in order of user and time, with no pair twice, is used without a copy.
    """
    log = inputs.whole_log()
    if contest and inputs.asked is not None:
        log = end_to_end([log, _contest_pairs(inputs.asked)])
    order = latest(log.user, log.item, log.time, log.value)
    users = int(log.user.max()) + 1
    items = int(log.item.max()) + 1
    ratings = RatingTable.of(users, log.user[order], log.item[order], log.time[order], log.value[order], contest)
    return RatingData(
        ratings=ratings,
        tokens=inputs.items.take(slice(items)),
        vocabulary=max(inputs.vocabularies.item, 1),
        scale=RatingScale.of(ratings.rated().value),
    )


def _contest_pairs(asked: Queries) -> Log:
    """The pairs of known users and items, as ratings with no value."""
    pairs = asked.take(np.flatnonzero((asked.user > 0) & (asked.item > 0)))
    return Log.plain(pairs.user, pairs.item, pairs.time, np.full(len(pairs.item), np.nan, np.float32))


def fit_ensemble(name: str, settings: RatingSettings, data: RatingData, job: Job) -> Ensemble:
    settings = settings.sized(len(data.ratings.value))
    plan = PLANS[name](settings)
    prior = np.array([run.prior_weight for run in plan.runs for _ in run.names])
    blend = LinearBlend.unfitted(prior / prior.sum())
    result = ProbeResult(ratings=0, rmse={})

    def train(stage: str, part: RatingData, blend: LinearBlend, result: ProbeResult) -> Ensemble:
        members = _train_members(plan.runs, part, stage, job)
        meta_features = MetaFeatures.fit(part, settings.seed) if plan.has_meta_features else None
        return Ensemble(name, settings, data.scale, members, meta_features, blend, result)

    if len(prior) > 1 and len(probe := _probe_rows(data.ratings, settings.seed)):
        rest = data._replace(ratings=_without(data.ratings, probe, settings.contest))
        blend, result = _fit_blend(train("Fitting without the probe", rest, blend, result), rest, data, probe)
        del rest  # which leaves room for the second fit
    return train("Fitting on all ratings", data, blend, result)


def _probe_rows(ratings: RatingTable, seed: int) -> Array:
    """The latest tenth, and at least one, of each user's ratings. Without times, a random tenth."""
    random = np.random.default_rng(seed)
    rows = np.flatnonzero(~np.isnan(ratings.value))
    if ratings.time.min() == ratings.time.max():
        rows = rows[np.argsort(ratings.user[rows] + random.random(len(rows)) / 2)]
    counts = bincount(ratings.user[rows], ratings.users)
    taken = np.where(counts >= _FEWEST_TO_PROBE, np.maximum(counts // 10, 1), 0)
    if taken.sum() > _LARGEST_PROBE:
        taken *= random.random(len(taken)) < _LARGEST_PROBE / taken.sum()
    return np.sort(rows[ranges(counts.cumsum() - taken, taken)])


def _without(ratings: RatingTable, probe: Array, contest: bool) -> RatingTable:
    """Under contest rules the probe's pairs stay known, as the test's are."""
    value = ratings.value.copy()
    value[probe] = np.nan
    hidden = ratings._replace(value=value)
    return hidden if contest else hidden.rated()


def _fit_blend(ensemble: Ensemble, rest: RatingData, data: RatingData, probe: Array) -> tuple[LinearBlend, ProbeResult]:
    """The ensemble was fitted on the `rest` of the data, without the rows of the probe."""
    ratings = data.ratings
    truth = ratings.value[probe]
    queries = Queries(ratings.user[probe], ratings.item[probe], ratings.time[probe], Tokens.blank(len(probe)))

    # The queries are already in order of user, so the parts come back in their order.
    parts = []
    history = RatingHistory.of(rest.ratings, ensemble.settings.contest)
    for places, requests in history.requests_in_parts(queries, rest.tokens):
        request = np.arange(len(places), dtype=np.int32)
        parts.append(ensemble.fold_in(requests).blend_inputs(request, queries.item[places]))
    inputs = end_to_end(parts)

    errors = data.scale.clip(inputs.members) - truth[:, None]
    rmse = np.sqrt(np.square(errors).mean(axis=0))
    result = ProbeResult(len(probe), dict(zip(ensemble.members, rmse.tolist(), strict=True)))
    return LinearBlend.fit(ensemble.blend.prior, inputs, truth, queries.user), result


def _train_members(runs: list[TrainingRun], data: RatingData, stage: str, job: Job) -> dict[str, EnsembleMember]:
    def steps(number: int, total: int, changed: tuple[StageArrays, np.random.Generator] | None = None) -> Iterator[int]:
        checkpoint = f"run {number + 1} of {stage.lower()}"
        earlier = sum(run.steps for run in runs[:number])
        in_all = sum(run.steps for run in runs)
        for step in job.checkpoints.steps(checkpoint, total, *changed) if changed else range(total):
            yield step
            job.progress(stage, earlier + step + 1, in_all)

    members: dict[str, EnsembleMember] = {}
    for number, run in enumerate(runs):
        snapshots = run.fit(data, partial(steps, number))
        members.update(zip(run.names, snapshots, strict=True))
    return members
