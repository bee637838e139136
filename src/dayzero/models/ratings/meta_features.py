"""What the `auto` blend reads besides its members: Koren's counts, frequency and date, and neighbours."""

from typing import NamedTuple, Self

import numpy as np

from dayzero.base.arrays import Array, Arrays, Floats, Metadata, Packed, Rows, Times, known
from dayzero.base.kernels import kernel
from dayzero.base.units import DAY, MINUTE, NEVER
from dayzero.models.ratings.factors.model import FactorPredictor
from dayzero.models.ratings.factors.priors import set_features, token_features
from dayzero.models.ratings.member import RatingData, RatingRequests
from dayzero.models.ratings.neighbours import SparseVectors, near_in_space, near_in_time, near_in_tokens
from dayzero.models.ratings.table import Offsets, RatingTable, position

_CONTEXT = (
    "log_user_count",
    "log_item_count",
    "log_pause",
    "log_item_age",
    "frequency",
    "date",
    "top_rating_share",
)
_NEIGHBOURS = ("time", "tokens", "factors", "co_ratings")

_CO_RATING_SIZE = 32
_POWER_ITERATIONS = 3
_FIRST_PAUSE = 1e6
"""The minutes that stand for the pause before a user's first rating."""


class MetaFeatures(NamedTuple):
    context_names: list[str]
    neighbour_names: list[str]
    """The features that the blend was fitted on, in its order."""
    top_rating: float
    item_counts: Floats
    first_rated_at: Times
    idf: Floats
    """Each token's inverse document frequency."""
    co_rating_vectors: Floats
    """For each item a unit vector, near those of the items that the same users rated."""

    @classmethod
    def fit(cls, data: RatingData, seed: int) -> Self:
        ratings = data.ratings.rated()
        item_counts = np.bincount(ratings.item, minlength=data.items).astype(np.float32)
        first_rated_at = np.full(data.items, -NEVER)
        np.minimum.at(first_rated_at, ratings.item, ratings.time)
        return cls(
            context_names=list(_CONTEXT),
            neighbour_names=list(_NEIGHBOURS),
            top_rating=float(data.scale.levels[-1]),
            item_counts=item_counts,
            first_rated_at=first_rated_at,
            idf=_idf(data, item_counts > 0),
            co_rating_vectors=_co_rating_vectors(ratings, item_counts, seed),
        )

    def pack(self) -> Packed:
        metadata = {
            "context": self.context_names,
            "neighbours": self.neighbour_names,
            "top_rating": self.top_rating,
        }
        arrays: Arrays = {
            "item_counts": self.item_counts,
            "first_rated_at": self.first_rated_at,
            "idf": self.idf,
            "co_rating_vectors": self.co_rating_vectors,
        }
        return metadata, arrays

    @classmethod
    def unpack(cls, metadata: Metadata, arrays: Arrays) -> Self:
        return cls(
            context_names=metadata["context"],
            neighbour_names=metadata["neighbours"],
            top_rating=metadata["top_rating"],
            item_counts=arrays["item_counts"],
            first_rated_at=arrays["first_rated_at"],
            idf=arrays["idf"],
            co_rating_vectors=arrays["co_rating_vectors"],
        )


class MetaFeatureReader:
    """Computes the features of any items for some requests. The users' side is computed once."""

    def __init__(self, features: MetaFeatures, requests: RatingRequests, factors: FactorPredictor) -> None:
        self._features = features
        self._requests = requests
        self._factors = factors

        history = requests.history
        user = requests.user
        count = history.counts[user]
        top_ratings = np.bincount(history.user, history.value == features.top_rating, history.users)
        self._request_context = {
            "log_user_count": np.log1p(count),
            "log_pause": np.log1p(_pauses(history.start, history.time, user, requests.time)),
            "frequency": requests.frequency,
            "date": requests.time / DAY,
            "top_rating_share": top_ratings[user] / (count + 1),
        }
        self._near_in_time = near_in_time(history.start, history.time, factors.residual, user, requests.time)
        self._rated_tokens = self._token_vectors(history.item)
        self._rated_factors = self._factor_vectors(history.item).T.copy()
        self._rated_co_ratings = self._co_rating_vectors(history.item).T.copy()

    def context(self, request: Rows, item: Rows) -> Floats:
        """[pairs, context names]."""
        features = self._features
        item = known(item, len(features.item_counts))
        age = (self._requests.time.take(request) - features.first_rated_at.take(item)) / DAY
        columns = {name: values.take(request) for name, values in self._request_context.items()}
        columns["log_item_count"] = np.log1p(features.item_counts.take(item), dtype=np.float64)
        columns["log_item_age"] = np.log1p(np.maximum(age, 0))
        return np.array([columns[name] for name in features.context_names], np.float32).T

    def neighbours(self, request: Rows, item: Rows) -> Floats:
        """[pairs, 3 x neighbour names]: what the factors missed on the user's most similar ratings."""
        start = self._requests.history.start
        residual = self._factors.residual
        user = self._requests.user.take(request)
        columns = {
            "time": self._near_in_time.take(request, axis=0),
            "tokens": near_in_tokens(start, residual, self._rated_tokens, user, self._token_vectors(item)),
            "factors": near_in_space(start, residual, self._rated_factors, user, self._factor_vectors(item)),
            "co_ratings": near_in_space(start, residual, self._rated_co_ratings, user, self._co_rating_vectors(item)),
        }
        return np.concatenate([columns[name] for name in self._features.neighbour_names], axis=1)

    def _token_vectors(self, item: Rows) -> SparseVectors:
        tokens = self._requests.tokens
        token = tokens.index.take(item, axis=0)
        weight = tokens.weight.take(item, axis=0) * self._features.idf.take(token)
        return SparseVectors(token, _unit_rows(weight))

    def _factor_vectors(self, item: Rows) -> Floats:
        vectors = self._factors.item_vectors(item)
        return _unit_rows(vectors[:, 1:].copy())  # without the bias

    def _co_rating_vectors(self, item: Rows) -> Floats:
        vectors = self._features.co_rating_vectors
        return vectors.take(known(item, len(vectors)), axis=0)


def _idf(data: RatingData, is_rated: Array) -> Floats:
    tokens = token_features(data.tokens.take(is_rated), data.vocabulary)
    items_with_token = np.bincount(tokens.indices, minlength=data.vocabulary)
    idf = np.log((tokens.shape[0] + 1) / (items_with_token + 1))
    idf[0] = 0
    return idf.astype(np.float32)


def _co_rating_vectors(ratings: RatingTable, item_counts: Floats, seed: int) -> Floats:
    """The leading subspace of the normalised co-rating matrix, by power iteration."""
    items = len(item_counts)
    rated_sets = set_features(ratings.start, ratings.item, items)
    damping = item_counts.clip(1)[:, None] ** -0.5
    vectors = np.random.default_rng(seed).standard_normal((items, _CO_RATING_SIZE), np.float32)
    for _ in range(_POWER_ITERATIONS):
        by_user = rated_sets @ (damping * np.linalg.qr(vectors).Q)
        vectors = damping * (rated_sets.T @ by_user)
    return _unit_rows(np.ascontiguousarray(vectors, np.float32))


@kernel
def _pauses(start: Offsets, times: Times, user: Rows, time: Times) -> Array:
    """The minutes since each user's last rating before that time."""
    pauses = np.full(len(user), _FIRST_PAUSE)
    for row in range(len(user)):
        previous = position(start, times, user[row], time[row]) - 1
        if previous >= start[user[row]]:
            pauses[row] = (time[row] - times[previous]) / MINUTE
    return pauses


@kernel
def _unit_rows(vectors: Floats) -> Floats:
    """Scale each row to length 1 in place, and return them."""
    for row in range(len(vectors)):
        squares = np.float32(0)
        for j in range(vectors.shape[1]):
            squares += vectors[row, j] * vectors[row, j]
        length = np.sqrt(squares) + np.float32(1e-12)
        for j in range(vectors.shape[1]):
            vectors[row, j] /= length
    return vectors
