"""The rating engine: a fitted ensemble, and the ratings and features that it reads."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from dayzero.base.arrays import Array, Floats, Rows, Times, grown
from dayzero.base.log import Log, Queries, Query, Tokens
from dayzero.models.exhaustive import ExhaustiveScorer
from dayzero.models.inputs import TrainingInputs
from dayzero.models.interface import Reason, Scorer
from dayzero.models.ratings.ensemble import Ensemble
from dayzero.models.ratings.factors.member import Factors
from dayzero.models.ratings.fitting import fit_ensemble, training_set
from dayzero.models.ratings.history import Entries, History
from dayzero.models.ratings.member import Asked
from dayzero.models.ratings.packing import flatten, rebuild
from dayzero.models.ratings.settings import RatingSettings
from dayzero.models.ratings.warmth import Warmth
from dayzero.runtime.job import Job


class RatingModel:
    """Implements `dayzero.engine.Engine` for ratings."""

    def __init__(self, ensemble: Ensemble, history: History, warmth: Warmth, tokens: Tokens) -> None:
        self._ensemble, self._history, self._warmth, self._tokens = ensemble, history, warmth, tokens
        self._fitted_items = int(np.flatnonzero(warmth.fitted).max(initial=0)) + 1

    @property
    def levels(self) -> Floats:
        """The rating levels in rising order: the columns of `distribution`."""
        return self._ensemble.scale.levels

    def resize(self, users: int, items: int) -> None:
        self._history.resize(users)
        self._warmth = self._warmth.resized(items)
        self._tokens = Tokens(*(grown(column, items) for column in self._tokens))

    def set_items(self, rows: Rows, tokens: Tokens, published: Times) -> None:
        for column, new in zip(self._tokens, tokens, strict=True):
            column[rows] = new

    def set_users(self, rows: Rows, tokens: Tokens) -> None:
        """The rating models know a user by their ratings alone."""

    def check(self, values: Floats) -> int | None:
        outside = np.flatnonzero(~((values >= self.levels[0]) & (values <= self.levels[-1])))
        return int(outside[0]) if len(outside) else None

    def update(self, log: Log) -> None:
        if not len(log.user):
            return
        rows = np.unique(log.user)
        self._count(rows, -1)
        self._history.add(log._replace(value=self._ensemble.scale.clip(log.value)))
        self._count(rows, 1)

    def forget(self, user: int) -> None:
        rows = np.array([user], np.int32)
        self._count(rows, -1)
        self._history.erase(rows)
        self._warmth.leniency[user : user + 1] = 0
        for member in self._ensemble.members.values():
            member.forget(user)

    def _count(self, rows: Rows, sign: int) -> None:
        user, entries = self._history.read(rows)
        self._warmth.add(rows[user], entries, sign)

    def score(self, queries: Queries) -> Floats:
        """The expected rating."""
        scores = self._answer(self._ensemble.predict, queries)
        warm = np.flatnonzero(self._warmth.moved(queries.item))
        if len(warm):
            moved = queries.take(warm)
            expected = self._answer(self._ensemble.predict, moved._replace(user=np.zeros_like(moved.user)))
            scores[warm] += self._warmth.shift(moved.item, expected)
        return self._ensemble.scale.clip(scores)

    def replay(self, log: Log, queries: Queries) -> Floats:
        scores, folded = np.zeros(len(queries.item), np.float32), 0
        due, starts = np.unique(np.searchsorted(log.known_at, queries.time), return_index=True)
        for known, (start, stop) in zip(due, pairwise([*starts, len(scores)]), strict=True):
            self.update(log.take(slice(folded, known)))
            scores[start:stop], folded = self.score(queries.take(slice(start, stop))), known
        self.update(log.take(slice(folded, None)))
        return scores

    def scorer(self, query: Query) -> Scorer:
        return ExhaustiveScorer(self, query)

    def explain(self, query: Queries) -> list[Reason]:
        """Parts that add up to the prediction, from scoring a stranger and an unknown item too."""
        user, item = (
            np.append(0, query.user).repeat(2).astype(np.int32),
            np.tile(np.append(0, query.item), 2).astype(np.int32),
        )
        neither, by_item, by_user, both = self.score(
            Queries(user, item, query.time.repeat(4), Tokens.blank(4))
        ).tolist()
        return [
            Reason("the usual rating", 0, neither),
            Reason("how this item is rated in general", 0, by_item - neither),
            Reason("how this user rates in general", 0, by_user - neither),
            Reason("how the item suits this user's taste", 0, both - by_item - by_user + neither),
        ]

    def embed(self, rows: Rows) -> Floats:
        factors = self._ensemble.members.get("factors")
        return (
            factors.item_vectors(rows, self._tokens)
            if isinstance(factors, Factors)
            else np.zeros((len(rows), 0), np.float32)
        )

    def history(self, user: int, time: int) -> tuple[Rows, Floats]:
        _, entries = self._history.read(np.array([user], np.int32))
        rated = entries.take(np.flatnonzero(~np.isnan(entries.value))[::-1])
        return rated.item, rated.value

    def release(self, rows: Rows) -> Rows:
        rows = np.setdiff1d(rows[rows >= self._fitted_items], self._history.compact()[1].item)
        for column in (*self._tokens, self._warmth.total):
            column[rows] = 0
        return rows

    def distribution(self, queries: Queries) -> Floats:
        """The probability of each of `levels`, [n, levels]. Its mean is the score."""
        shares = self._answer(self._ensemble.shares, queries, len(self.levels))
        return self._ensemble.scale.tilt(shares, self.score(queries))

    def _answer(self, answer: Callable[[Asked], Floats], queries: Queries, *width: int) -> Floats:
        answers = np.empty((len(queries.item), *width), np.float32)
        for places, asked in self._history.ask(queries, self._tokens, self._ensemble.settings.contest):
            answers[places] = answer(asked)
        return answers

    def describe(self) -> dict[str, Any]:
        return self._ensemble.describe()

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        start, entries = self._history.compact()
        arrays: dict[str, Array] = {"start": start}
        parts = {"history": entries, "warmth": self._warmth, "tokens": self._tokens}
        metadata = {name: flatten(part, name, arrays) for name, part in parts.items()}
        return metadata | self._ensemble.pack(arrays), arrays

    @classmethod
    def unpack(cls, metadata: dict[str, Any], arrays: dict[str, Array]) -> Self:
        kinds = {"history": Entries, "warmth": Warmth, "tokens": Tokens}
        entries, warmth, tokens = (rebuild(kind, metadata[name], name, arrays) for name, kind in kinds.items())
        return cls(Ensemble.unpack(metadata, arrays), History(arrays["start"], entries), warmth, tokens)


def fit_inputs(name: str, settings: RatingSettings, inputs: TrainingInputs, job: Job) -> RatingModel:
    users = len(inputs.users.key)
    return fit(name, settings, inputs.whole_log(), inputs.items, inputs.vocabularies.item, users, job, inputs.asked)


def fit(
    name: str,
    settings: RatingSettings,
    log: Log,
    item_tokens: Tokens,
    vocabulary_size: int,
    users: int,
    job: Job,
    pairs: Queries | None = None,
) -> RatingModel:
    """Fit one of `MODELS`. `item_tokens` has a row for every item, and `users` counts the blank row too.

    `pairs` are those that will be asked about. They are read only under `settings.contest`.
    """
    training = training_set(log, pairs, item_tokens, vocabulary_size, settings.contest)
    # The matrices are thin, so BLAS's own threads would only compete with the kernels'.
    with threadpool_limits(1, "blas"):
        ensemble = fit_ensemble(name, settings, training, job)
    warmth = Warmth.of(training.ratings.rated(), training.items)
    model = RatingModel(
        ensemble, History.of(training.ratings), warmth, item_tokens.take(np.arange(len(item_tokens.index)))
    )
    model.resize(users, len(item_tokens.index))
    return model
