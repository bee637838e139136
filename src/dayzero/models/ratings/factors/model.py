"""The posterior means that the sampler leaves, and prediction from them."""

from typing import NamedTuple, Self

import numpy as np

from dayzero.base.arrays import Array, Arrays, Floats, Metadata, Packed, Rows, known
from dayzero.base.kernels import kernel, prefetch_row
from dayzero.base.log import Tokens
from dayzero.models.ratings.effects import Effect, backfit
from dayzero.models.ratings.factors.ordinal import OrderedProbit
from dayzero.models.ratings.factors.posterior import Observations, add_scores, as_design, draw_rows
from dayzero.models.ratings.factors.priors import count_features, set_features
from dayzero.models.ratings.factors.sampler import PERIODS
from dayzero.models.ratings.member import RatingRequests
from dayzero.models.ratings.scale import RatingScale
from dayzero.models.ratings.table import RatingTable, period_count

_NOISE_INFLATION = 1.6
"""Folding in treats item vectors as exact. Raising the noise by this much allows for their uncertainty."""
_SCORE_VARIANCE = 0.15
"""The variance that uncertain vectors add to an ordinal score."""
_PERIOD_ROUNDS = 4
_MOST_PREFETCHED = 1000  # rows


class FactorModel(NamedTuple):
    """Works in scores: ratings standardised by `mean` and `std`, or by the probit if there is one.

    Each table of vectors is [rows, 1 + rank]: a bias, then factors.
    """

    mean: float
    std: float
    probit: OrderedProbit | None
    users: Floats
    items: Floats
    """For an item with no ratings, its prior mean before its tokens are added."""
    by_token: Floats
    by_count: Floats
    by_rated_item: Floats
    """With `by_count`, gives the prior mean of a new user."""
    prior_root: Floats
    """The Cholesky factor of the users' prior covariance."""
    item_is_rated: Array
    noise_variance: Floats
    """Each user's. 0 for a user with no vector, except that row 0 holds the typical one."""
    period_penalties: Floats
    """The prior precision of the biases for each of `PERIODS`."""

    def fold_in(self, requests: RatingRequests) -> "FactorPredictor":
        return FactorPredictor(self, requests.rated)

    def scores(self, ratings: Floats) -> Floats:
        return self.probit.score(ratings) if self.probit else (ratings - self.mean) / self.std

    def item_vectors(self, item: Rows, tokens: Tokens) -> Floats:
        return _item_vectors(self.items, self.item_is_rated, self.by_token, tokens, item)

    def prior_users(self, history: RatingTable) -> Floats:
        """The prior mean of each user's vector."""
        items = len(self.items)
        rated_sets = set_features(history.start, known(history.item, items), items)
        return count_features(history.counts) @ self.by_count + rated_sets @ self.by_rated_item

    def forget(self, user: int) -> None:
        if 0 < user < len(self.users):
            self.users[user] = 0
            self.noise_variance[user] = 0

    def pack(self) -> Packed:
        metadata = {"kind": "factors", "mean": self.mean, "std": self.std, "ordinal": self.probit is not None}
        arrays = {
            "users": self.users,
            "items": self.items,
            "by_token": self.by_token,
            "by_count": self.by_count,
            "by_rated_item": self.by_rated_item,
            "prior_root": self.prior_root,
            "item_is_rated": self.item_is_rated,
            "noise_variance": self.noise_variance,
            "period_penalties": self.period_penalties,
        }
        return metadata, arrays

    @classmethod
    def unpack(cls, metadata: Metadata, arrays: Arrays, scale: RatingScale) -> Self:
        return cls(
            mean=metadata["mean"],
            std=metadata["std"],
            probit=OrderedProbit.of(scale) if metadata["ordinal"] else None,
            users=arrays["users"],
            items=arrays["items"],
            by_token=arrays["by_token"],
            by_count=arrays["by_count"],
            by_rated_item=arrays["by_rated_item"],
            prior_root=arrays["prior_root"],
            item_is_rated=arrays["item_is_rated"],
            noise_variance=arrays["noise_variance"],
            period_penalties=arrays["period_penalties"],
        )


class FactorPredictor:
    """The users' vectors after their ratings since `fit`, and their biases at each request."""

    def __init__(self, model: FactorModel, requests: RatingRequests) -> None:
        self._model = model
        self._requests = requests
        history = requests.history

        rows = known(requests.user_rows, len(model.users))
        rows[model.noise_variance[rows] == 0] = 0
        noise_variance = model.noise_variance[rows]
        self._variance = noise_variance[requests.user] + _SCORE_VARIANCE
        self._users = model.users[rows]
        if not rows.all():
            self._users[rows == 0] = model.prior_users(history)[rows == 0]

        items = self.item_vectors(history.item)
        weight = np.reciprocal(noise_variance).take(history.user)
        if (history.value != requests.fitted_value).any():
            self._update_users(items, weight)
        residual = self._history_residual(items)
        self.residual = residual * model.std
        """What the vectors leave unexplained of each rating in the history."""
        self._period_bias = self._fit_period_biases(residual, weight)

    def item_vectors(self, item: Rows) -> Floats:
        return self._model.item_vectors(item, self._requests.tokens)

    def predict(self, request: Rows, item: Rows) -> Floats:
        model = self._model
        scores = self._period_bias.take(request)
        user = self._requests.user.take(request)
        add_scores(scores, 1.0, user, _positions(item), self._users, self.item_vectors(item))
        if model.probit:
            return model.probit.rating(scores, self._variance.take(request))
        return model.mean + model.std * scores

    def _history_residual(self, items: Floats) -> Floats:
        history = self._requests.history
        residual = self._model.scores(history.value)
        add_scores(residual, -1.0, history.user, _positions(items), self._users, items)
        return residual

    def _update_users(self, items: Floats, weight: Floats) -> None:
        """A Gaussian update for the ratings that are new or changed since `fit`."""
        model = self._model
        history = self._requests.history
        change = model.scores(history.value) - model.scores(self._requests.fitted_value)
        observed = Observations(
            start=history.start,
            entry=_positions(items),
            other=_positions(items),
            design=as_design(items) @ model.prior_root,
            target=np.where(np.isnan(change), self._history_residual(items), change),
            weight=np.divide(weight, _NOISE_INFLATION),
        )
        users, size = self._users.shape
        no_noise = np.zeros((users, 2 * size), np.float32)
        shift = np.empty_like(self._users)
        draw_rows(observed, no_noise, shift, np.empty_like(shift), 0, users)
        self._users += shift @ model.prior_root.T

    def _fit_period_biases(self, residual: Floats, weight: Floats) -> Floats:
        """For each request, the sum of the user's biases for its month, day and sitting."""
        ones = np.ones(len(residual), np.float32)
        effects = []
        request_periods = []
        for width, penalty in zip(PERIODS, self._model.period_penalties.tolist(), strict=True):
            period, request_period = self._requests.periods(width)
            effects.append(Effect.zeros(period, period_count(period), ones, penalty))
            request_periods.append(request_period)
        backfit(tuple(effects), residual, weight, _PERIOD_ROUNDS)

        total = np.zeros(len(self._requests.user), np.float32)
        for effect, period in zip(effects, request_periods, strict=True):
            total += effect.values.take(period)
        return total


def _positions(array: Array) -> Rows:
    return np.arange(len(array), dtype=np.int32)


@kernel
def _item_vectors(fitted: Floats, is_rated: Array, by_token: Floats, tokens: Tokens, item: Rows) -> Floats:
    """The fitted vector of an item with ratings. For any other, the prior mean given its tokens."""
    size = fitted.shape[1]
    vectors = np.empty((len(item), size), np.float32)
    for row in item[:_MOST_PREFETCHED]:
        prefetch_row(fitted, row if row < len(fitted) else 0)
    for place, row in enumerate(item):
        fitted_row = row if row < len(fitted) else 0
        for j in range(size):
            vectors[place, j] = fitted[fitted_row, j]
        if is_rated[fitted_row]:
            continue
        for slot in range(tokens.index.shape[1]):
            token = tokens.index[row, slot]
            weight = tokens.weight[row, slot]
            if token:
                for j in range(size):
                    vectors[place, j] += weight * by_token[token, j]
    return vectors
