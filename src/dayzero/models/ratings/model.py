"""The rating model: a fitted ensemble, and the ratings and features that it reads."""

from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from dayzero.base.arrays import (
    Array,
    Arrays,
    Floats,
    Metadata,
    Packed,
    Rows,
    Times,
    each_array,
    flat,
    grown,
    prefixed,
    under,
)
from dayzero.base.log import Log, Queries, Query, Tokens
from dayzero.models.audience import WeightedAudience, pairs_with, return_chance
from dayzero.models.inputs import TrainingInputs
from dayzero.models.interface import Audience, Reason, Scorer
from dayzero.models.ratings import explanation
from dayzero.models.ratings.ensemble import Ensemble
from dayzero.models.ratings.fitting import fit_ensemble, rating_data
from dayzero.models.ratings.history import RatingHistory
from dayzero.models.ratings.item_bias_updates import ItemBiasUpdates
from dayzero.models.ratings.member import RatingRequests
from dayzero.models.ratings.scorer import RatingScorer, SimilarityScorer
from dayzero.models.ratings.settings import RatingSettings
from dayzero.models.replay import replayed_scores
from dayzero.models.similarity import ItemTokens, Similarity, trusted_directions
from dayzero.models.wording import counted
from dayzero.runtime.job import Job


class RatingModel:
    """Implements `Model` for ratings. A score is the expected rating."""

    def __init__(self, ensemble: Ensemble, history: RatingHistory, updates: ItemBiasUpdates, tokens: Tokens) -> None:
        self._ensemble = ensemble
        self._history = history
        self._updates = updates
        self._tokens = tokens
        self._last_fitted_item = int(np.flatnonzero(updates.fitted_count).max(initial=0))

    @classmethod
    def fit(cls, name: str, settings: RatingSettings, inputs: TrainingInputs, job: Job) -> Self:
        """Fit the model of this name in `PLANS`."""
        data = rating_data(inputs, settings.contest)
        # The matrices are thin, so BLAS's own threads would only compete with the kernels'.
        with threadpool_limits(1, "blas"):
            ensemble = fit_ensemble(name, settings, data, job)
        updates = ItemBiasUpdates.of(data.ratings.rated(), data.items)
        history = RatingHistory.of(data.ratings, settings.contest)
        model = cls(ensemble, history, updates, each_array(np.ndarray.copy, inputs.items))
        model.resize(len(inputs.users.key), len(inputs.items.key))
        return model

    @property
    def levels(self) -> Floats:
        """The rating levels in rising order: the columns of `distribution`."""
        return self._ensemble.scale.levels

    def resize(self, users: int, items: int) -> None:
        self._history.resize(users)
        self._updates = self._updates.resized(items)
        self._tokens = each_array(lambda column: grown(column, items), self._tokens)

    def set_items(self, rows: Rows, tokens: Tokens, published: Times) -> None:
        for column, new in zip(flat(self._tokens), flat(tokens), strict=True):
            column[rows] = new

    def set_users(self, rows: Rows, tokens: Tokens) -> None:
        """The rating models know a user by their ratings alone."""

    def check(self, values: Floats) -> int | None:
        in_scale = (values >= self.levels[0]) & (values <= self.levels[-1])
        outside = np.flatnonzero(~in_scale)
        return int(outside[0]) if len(outside) else None

    def update(self, log: Log) -> None:
        if not len(log.user):
            return
        user_rows = np.unique(log.user)
        self._count_ratings(user_rows, sign=-1)
        self._history.add(log._replace(value=self._ensemble.scale.clip(log.value)))
        self._count_ratings(user_rows, sign=1)

    def retract(self, log: Log) -> None:
        """A log of ratings has no skips, so there are none to undo."""

    def release(self, rows: Rows) -> Rows:
        _, entries = self._history.compacted()
        rows = np.setdiff1d(rows[rows > self._last_fitted_item], entries.item)
        for column in (*self._tokens, self._updates.new_total):
            column[rows] = 0
        return rows

    def forget(self, user: int) -> None:
        self._count_ratings(np.array([user], np.int32), sign=-1)
        self.evict(user)

    def evict(self, user: int) -> None:
        self._history.erase(np.array([user], np.int32))
        self._updates.forget(user)
        for member in self._ensemble.members.values():
            member.forget(user)

    def last_active(self, users: Rows) -> Times:
        return self._history.last_times(users)

    def _count_ratings(self, user_rows: Rows, sign: int) -> None:
        user, entries = self._history.read(user_rows)
        self._updates.add(user_rows[user], entries, sign)

    def scorer(self, query: Query) -> Scorer:
        """The items of `query.history` count as given the highest rating, unless the user has rated them."""
        requests = self._requests_with_likes(query) if query.history.any() else self._requests(query.user, query.time)
        return RatingScorer(self._ensemble, self._updates, requests, partial(self._requests, 0, query.time))

    def _requests(self, user: int, time: int, copies: int = 1) -> RatingRequests:
        users = np.arange(copies, dtype=np.int32)
        return self._history.requests(np.full(copies, user, np.int32), users, np.full(copies, time), self._tokens)

    def _requests_with_likes(self, query: Query) -> RatingRequests:
        own = self._history.of_one(query.user)
        rated, _, _ = self.history(query.user, query.time)
        likes = query.history[(query.history != 0) & ~np.isin(query.history, rated)]
        just_before = np.full(len(likes), max(query.time - 1, 0))
        own.add(Log.plain(np.zeros_like(likes), likes, just_before, np.full(len(likes), self.levels[-1])))
        first = np.zeros(1, np.int32)
        requests = own.requests(first, first, np.array([query.time]), self._tokens)
        return replace(requests, user_rows=np.array([query.user], np.int32))

    def related(self, query: Query) -> Scorer:
        def factors(rows: Rows) -> Floats:
            return trusted_directions(self._factors(rows), self._updates.fitted_count[rows])

        tokens = ItemTokens.of_one_kind(self._tokens.key, self._tokens.weight)
        return SimilarityScorer(Similarity(query.history, tokens, factors))

    def _factors(self, rows: Rows) -> Floats:
        """Without the bias, which says how good an item is and not what it is like."""
        return self.embed(rows)[:, 1:]

    def audience(self, query: Query, item: int) -> Audience:
        def place_on_scale(users: Rows) -> Floats:
            ratings = self.score(pairs_with(query, item, users))
            return np.interp(ratings, self.levels[[0, -1]], [0, 1]).astype(np.float32)

        return WeightedAudience(return_chance(self._history.coming_ratings()), place_on_scale)

    def score(self, queries: Queries) -> Floats:
        def for_unknown_user(places: Array) -> Floats:
            chosen = queries.take(places)
            return self._predict(chosen._replace(user=np.zeros_like(chosen.user)))

        scores = self._predict(queries)
        self._updates.apply(scores, queries.item, for_unknown_user)
        return self._ensemble.scale.clip(scores)

    def _predict(self, queries: Queries) -> Floats:
        """By the ensemble alone."""
        scores = np.empty(len(queries.item), np.float32)
        for places, requests in self._history.requests_in_parts(queries, self._tokens):
            request = np.arange(len(places), dtype=np.int32)
            scores[places] = self._ensemble.fold_in(requests).predict(request, queries.item[places])
        return scores

    def distribution(self, queries: Queries) -> Floats:
        """The probability of each of `levels`, [n, levels]. Its mean is the score."""
        shares = np.empty((len(queries.item), len(self.levels)), np.float32)
        for places, requests in self._history.requests_in_parts(queries, self._tokens):
            shares[places] = self._ensemble.level_shares(requests, queries.item[places])
        return self._ensemble.scale.tilt(shares, self.score(queries))

    def replay(self, log: Log, queries: Queries) -> Floats:
        return replayed_scores(self, log, queries)

    def explain(self, query: Queries) -> list[Reason]:
        """Parts that add up to the prediction, from scoring an unknown user and an unknown item too."""
        user = query.user[0]
        item = query.item[0]
        pairs = Queries(
            user=np.array([0, 0, user, user], np.int32),
            item=np.array([0, item, 0, item], np.int32),
            time=query.time.repeat(4),
            context=Tokens.blank(4),
        )
        neither, item_only, user_only, both = self.score(pairs).tolist()
        past = self._past_ratings(query.query(0), int(item))
        taste = both - item_only - user_only + neither - sum(reason.effect for reason in past)
        raters = counted(self._updates.fitted_count[item] + self._updates.new_count[item], "rating")
        own = counted(len(self.history(user, query.time[0])[0]), "rating")
        return [
            Reason("the usual rating", 0, neither, is_general=True),
            Reason(f"how this item is rated in general, from {raters}", 0, item_only - neither),
            Reason(f"how this user rates in general, from {own}", 0, user_only - neither, is_general=True),
            Reason(f"how the item suits {'the rest of ' if past else ''}this user's taste", 0, taste),
            *past,
        ]

    def _past_ratings(self, query: Query, item: int) -> list[Reason]:
        items, ratings, _ = self.history(query.user, query.time)
        if not len(items) or self._ensemble.factors is None:
            return []

        def predict(changed: Floats) -> Floats:
            requests = self._requests(query.user, query.time, len(changed))
            values = requests.history.value
            values[~np.isnan(values)] = changed[:, ::-1].ravel()  # requests hold the oldest first
            return self._ensemble.fold_in(requests).predict(requests.user, np.full(len(changed), item, np.int32))

        factors = self._ensemble.factors
        vectors = self.embed(np.append(items, np.int32(item)))
        quality = factors.std * vectors[:-1, 0]
        usual = self._ensemble.scale.clip(ratings.mean() + quality - quality.mean())
        return explanation.past_ratings(items, ratings, usual, vectors[:, 1:], predict)

    def embed(self, rows: Rows) -> Floats:
        factors = self._ensemble.factors
        if factors is None:
            return np.zeros((len(rows), 0), np.float32)
        return factors.item_vectors(rows, self._tokens)

    def history(self, user: int, time: int) -> tuple[Rows, Floats, Times]:
        _, entries = self._history.read(np.array([user], np.int32))
        newest_first = np.flatnonzero(~np.isnan(entries.value))[::-1]
        return entries.item[newest_first], entries.value[newest_first], entries.time[newest_first]

    def describe(self) -> Metadata:
        return self._ensemble.describe()

    def pack(self) -> Packed:
        metadata, arrays = self._ensemble.pack()
        arrays |= prefixed("history", self._history.pack())
        arrays |= prefixed("item_bias_updates", self._updates.pack())
        arrays["item_tokens/key"] = self._tokens.key
        arrays["item_tokens/index"] = self._tokens.index
        arrays["item_tokens/weight"] = self._tokens.weight
        return metadata, arrays

    @classmethod
    def unpack(cls, metadata: Metadata, arrays: Arrays) -> Self:
        ensemble = Ensemble.unpack(metadata, arrays)
        history = RatingHistory.unpack(under("history", arrays), ensemble.settings.contest)
        updates = ItemBiasUpdates.unpack(under("item_bias_updates", arrays))
        tokens = Tokens(
            key=arrays["item_tokens/key"],
            index=arrays["item_tokens/index"],
            weight=arrays["item_tokens/weight"],
        )
        return cls(ensemble, history, updates, tokens)
