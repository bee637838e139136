"""The Gibbs sampler. Ratings are standardised, and modelled as

b_u + b_i + p_u . q_i + the user's biases for that month, day and sitting + noise of the user's own variance.
"""

from functools import partial

import numpy as np
from scipy import sparse

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.units import DAY, MINUTE
from dayzero.models.ratings.effects import Effect, draw_effect
from dayzero.models.ratings.factors.ordinal import OrderedProbit
from dayzero.models.ratings.factors.posterior import Observations, add_scores, as_design, draw_rows
from dayzero.models.ratings.factors.priors import (
    FeatureRegression,
    PriorVariances,
    WishartCovariance,
    count_features,
    set_features,
    token_features,
)
from dayzero.models.ratings.member import RatingData
from dayzero.models.ratings.table import Offsets, offsets, period_count, periods
from dayzero.models.ratings.threads import KernelThreads

PERIODS = (30 * DAY, DAY, 10 * MINUTE)

_USER_VARIANCES = PriorVariances(bias=0.15, factor=0.06)
_ITEM_VARIANCES = PriorVariances(bias=0.1, factor=0.08)
_GROUP_VARIANCES = {
    "count": PriorVariances(bias=0.005, factor=0.003),
    "rated set": PriorVariances(bias=0.1, factor=0.01),
    "raters": PriorVariances(bias=0.01, factor=0.008),
    "common token": PriorVariances(bias=0.01, factor=0.03),
    "rare token": PriorVariances(bias=0.01, factor=0.003),
}
_COMMON_SHARE = 0.02
"""A token on more than this share of the items, such as a genre, is common."""
_NOISE_DEGREES = 6
"""A user's noise starts as if from this many typical ratings."""
_FIRST_PENALTY = 30.0
_WARM_UP = 5
"""Sweeps with fixed covariances. Learned from the random start, they would shrink the factors to nothing."""
_HIGHEST_PRECISION = 100.0
"""Caps the typical precision, which ratings without any noise would drive to infinity."""


class LatentVectors:
    """The vectors of all users, or of all items, and their prior."""

    def __init__(
        self,
        start: Offsets,
        entry: Rows,
        other: Rows,
        covariance: WishartCovariance,
        features: dict[str, sparse.sparray],
    ) -> None:
        """`start`, `entry` and `other` find each row's ratings, as in `Observations`."""
        size = len(covariance.matrix)
        self._start = start
        self._entry = entry
        self._other = other
        self.covariance = covariance
        self.groups = {
            name: FeatureRegression(matrix, WishartCovariance(size, _GROUP_VARIANCES[name], strength=5))
            for name, matrix in features.items()
        }
        self.is_rated = np.diff(start) > 0
        self.prior = np.zeros((len(self.is_rated), size), np.float32)
        self.draws = self.prior.copy()
        self.means = self.prior.copy()

    def arrays(self) -> list[Array]:
        """All that a sweep changes."""
        arrays = [self.prior, self.draws, self.means, self.covariance.matrix]
        for group in self.groups.values():
            arrays += [group.draws, group.means, group.covariance.matrix]
        return arrays

    def draw(
        self, others: Floats, target: Floats, weight: Floats, random: np.random.Generator, threads: KernelThreads
    ) -> None:
        """Draw every vector, given the other side's. `target` is what the prior means leave unexplained."""
        rows, size = self.draws.shape
        noise = random.standard_normal((rows, 2 * size), np.float32)
        root = np.linalg.cholesky(self.covariance.matrix).astype(np.float32)
        design = as_design(others) @ root
        observed = Observations(self._start, self._entry, self._other, design, target, weight)
        running_cost = self._start + size * np.arange(rows + 1)
        threads.run(partial(draw_rows, observed, noise, self.means, self.draws), threads.by_cost(running_cost))
        self.draws = self.prior + self.draws @ root.T
        self.means = self.prior + self.means @ root.T

    def draw_prior(self, random: np.random.Generator, learn_covariances: bool) -> None:
        """Draw the features' vectors, which give the prior means, and then the covariances."""
        residual = self.draws - self.prior
        for group in self.groups.values():
            residual = group.draw(residual, self.covariance.matrix, random)
            if learn_covariances:
                group.covariance.draw(group.draws[group.used], random)
        self.prior = self.draws - residual
        if learn_covariances:
            self.covariance.draw(residual[self.is_rated], random)


class GibbsSampler:
    """The state of one chain. With a probit, the values are latent scores, drawn again each sweep."""

    def __init__(self, data: RatingData, values: Floats, size: int, seed: int, probit: OrderedProbit | None) -> None:
        ratings = data.ratings
        self._ratings = ratings
        self.random = np.random.default_rng(seed)
        self.users = _user_vectors(data, size)
        self.items = _item_vectors(data, size)
        self.items.draws[:, 1:] = self.random.normal(0, 0.3, (data.items, size - 1))

        self.period_penalties = np.full(len(PERIODS), _FIRST_PENALTY)
        self._periods = [periods(ratings.user, ratings.time, width) for width in PERIODS]
        self._period_biases = [np.zeros(period_count(period), np.float32) for period in self._periods]

        self.precision = np.full(ratings.users, 2, np.float32)
        """Of each user's noise. The blank row holds the typical one."""
        self._weight = self.precision[ratings.user]
        self._target = values
        """The values less the period biases."""

        self._probit = probit
        self._levels = data.scale.level(ratings.value)
        self._scores = values.copy() if probit else np.zeros(0, np.float32)

    def arrays(self) -> list[Array]:
        """All that a sweep changes."""
        own: list[Array] = [self.period_penalties, self.precision, self._weight, self._target, self._scores]
        return [*self.users.arrays(), *self.items.arrays(), *self._period_biases, *own]

    def sweep(self, done: int, threads: KernelThreads) -> None:
        """One more sweep, after `done` others."""
        users = self.users
        items = self.items
        learn_covariances = done >= _WARM_UP
        users.draw(items.draws, self._residual(users.prior, items.draws), self._weight, self.random, threads)
        users.draw_prior(self.random, learn_covariances)
        items.draw(users.draws, self._residual(users.draws, items.prior), self._weight, self.random, threads)
        items.draw_prior(self.random, learn_covariances)

        residual = self._residual(users.draws, items.draws)
        self._target = self._target - residual
        self._draw_period_biases(residual)
        if self._probit:
            mean = self._scores - residual
            self._scores = self._probit.draw(self._levels, mean, self._weight, self.random)
            residual = self._scores - mean
        self._target += residual
        self._draw_noise(residual)

    def _residual(self, users: Floats, items: Floats) -> Floats:
        residual = self._target.copy()
        add_scores(residual, -1.0, self._ratings.user, self._ratings.item, users, items)
        return residual

    def _draw_period_biases(self, residual: Floats) -> None:
        """Each width's biases, and then their precision, which has a gamma prior."""
        ones = np.ones_like(residual)
        for number, biases in enumerate(self._period_biases):
            effect = Effect(self._periods[number], ones, float(self.period_penalties[number]), biases)
            noise = self.random.standard_normal(len(biases), np.float32)
            draw_effect(effect, residual, self._weight, noise)
            shape = 5 + len(biases) / 2
            rate = 0.1 + float(np.square(biases).sum()) / 2
            self.period_penalties[number] = self.random.gamma(shape) / rate

    def _draw_noise(self, residual: Floats) -> None:
        """Each user's precision is gamma distributed around the typical one."""
        is_rated = self.users.is_rated
        squares = np.add.reduceat(np.square(residual), self._ratings.start[:-1][is_rated])
        shape = (_NOISE_DEGREES + self._ratings.counts[is_rated]) / 2
        rate = (_NOISE_DEGREES / self.precision[0] + squares) / 2
        drawn = self.random.gamma(shape) / rate
        self.precision[is_rated] = drawn
        self.precision[0] = min(drawn.mean(), _HIGHEST_PRECISION)
        self._weight = self.precision[self._ratings.user]


def _user_vectors(data: RatingData, size: int) -> LatentVectors:
    ratings = data.ratings
    features = {
        "count": _sparse_count_features(ratings.counts),
        "rated set": set_features(ratings.start, ratings.item, data.items),
    }
    in_order = np.arange(len(ratings.item), dtype=np.int32)
    covariance = WishartCovariance(size, _USER_VARIANCES, strength=20)
    return LatentVectors(ratings.start, in_order, ratings.item, covariance, features)


def _item_vectors(data: RatingData, size: int) -> LatentVectors:
    ratings = data.ratings
    by_item = np.argsort(ratings.item, kind="stable").astype(np.int32)
    start = offsets(ratings.item, data.items)
    counts = np.diff(start)
    tokens = _mask(counts > 0) @ token_features(data.tokens, data.vocabulary)
    is_common = np.bincount(tokens.indices, minlength=data.vocabulary) > _COMMON_SHARE * data.items
    features = {
        "count": _sparse_count_features(counts),
        "common token": tokens @ _mask(is_common),
        "rare token": tokens @ _mask(~is_common),
        "raters": set_features(start, ratings.user[by_item], ratings.users),
    }
    covariance = WishartCovariance(size, _ITEM_VARIANCES, strength=20)
    return LatentVectors(start, by_item, ratings.user, covariance, features)


def _sparse_count_features(counts: Array) -> sparse.sparray:
    return _mask(counts > 0) @ sparse.csr_array(count_features(counts))


def _mask(keep: Array) -> sparse.sparray:
    """Multiplying by this drops the other rows' or columns' entries."""
    return sparse.diags_array(keep.astype(np.float32), format="csr")
