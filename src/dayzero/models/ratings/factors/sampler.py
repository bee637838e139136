"""The Gibbs sampler. Ratings are standardised, and modelled as

b_u + b_i + p_u . q_i + the user's biases for that month, day and sitting + noise of the user's own variance.
"""

from functools import partial

import numpy as np
from scipy import sparse

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.units import DAY, MINUTE
from dayzero.models.ratings.effects import Effect
from dayzero.models.ratings.factors.ordinal import Thresholds
from dayzero.models.ratings.factors.priors import Regression, Spread, count_features, set_features, token_features
from dayzero.models.ratings.factors.rows import Evidence, add_fit, as_design, draw_rows
from dayzero.models.ratings.member import Training
from dayzero.models.ratings.table import Offsets, offsets, periods
from dayzero.models.ratings.workers import Workers

PERIODS = (30 * DAY, DAY, 10 * MINUTE)

_VARIANCES = {
    "user": (0.15, 0.06),
    "item": (0.1, 0.08),
    "count": (0.005, 0.003),
    "rated set": (0.1, 0.01),
    "raters": (0.01, 0.008),
    "common token": (0.01, 0.03),
    "rare token": (0.01, 0.003),
}
"""Of the bias and of each factor: where the covariances start, and the centres of their Wishart priors."""
_COMMON = 0.02
"""A token on more than this share of the items, such as a genre, is common."""
_NOISE_DEGREES = 6
"""A user's noise starts as if from this many typical ratings."""
_FIRST_PENALTY = 30.0
_WARM_UP = 5
"""Sweeps with fixed covariances. Learned from the random start, they would shrink the factors to nothing."""
_SHARPEST = 100.0
"""Caps the typical precision, which ratings without any noise would drive to infinity."""


class Side:
    """The vectors of all users, or of all items, and their prior."""

    def __init__(self, start: Offsets, entry: Rows, other: Rows, spread: Spread, groups: list[Regression]) -> None:
        self.start, self.entry, self.other = start, entry, other
        self.spread, self.groups = spread, groups
        self.rated = np.diff(start) > 0
        self.prior = np.zeros((len(self.rated), len(spread.covariance)), np.float32)
        self.draws, self.means = self.prior.copy(), self.prior.copy()

    def draw(self, other: "Side", target: Floats, weight: Floats, noise: Floats, workers: Workers) -> None:
        """Draw every vector at once. `target` is what the prior means leave unexplained."""
        root = np.linalg.cholesky(self.spread.covariance).astype(np.float32)
        evidence = Evidence(self.start, self.entry, self.other, as_design(other.draws) @ root, target, weight)
        work = self.start + len(root) * np.arange(len(self.start))
        workers.run(partial(draw_rows, evidence, noise, self.means, self.draws), workers.share(work))
        self.draws, self.means = self.prior + self.draws @ root.T, self.prior + self.means @ root.T

    def draw_prior(self, random: np.random.Generator, learn_spread: bool) -> None:
        """Draw the features' vectors, which give the prior means, and then the covariances."""
        residual = self.draws - self.prior
        for group in self.groups:
            residual = group.draw(residual, self.spread.covariance, random)
            if learn_spread:
                group.spread.draw(group.draws[group.used], random)
        self.prior = self.draws - residual
        if learn_spread:
            self.spread.draw(residual[self.rated], random)


class Sampler:
    """The state of one chain. With `thresholds`, the values are latent scores, drawn again each sweep."""

    def __init__(self, training: Training, values: Floats, size: int, seed: int, thresholds: Thresholds | None) -> None:
        self.ratings = ratings = training.ratings
        self.random = np.random.default_rng(seed)
        self.users, self.items = _sides(training, size)
        self.items.draws[:, 1:] = self.random.normal(0, 0.3, (training.items, size - 1))
        self.penalties = np.full(len(PERIODS), _FIRST_PENALTY)
        self._periods = [Effect(periods(ratings.user, ratings.time, width), _FIRST_PENALTY) for width in PERIODS]
        self.precision = np.full(ratings.users, 2, np.float32)
        """Of each user's noise. The blank row holds the typical one."""
        self.weight = self.precision[ratings.user]
        self._target = values
        """The ratings less the period biases."""
        self._scores, self._thresholds = values[: None if thresholds else 0].copy(), thresholds
        self._levels = training.scale.level(ratings.value)

    def arrays(self) -> list[Array]:
        """All that a sweep changes."""
        parts: list[Side | Regression] = [self.users, self.items, *self.users.groups, *self.items.groups]
        vectors = [array for part in parts for array in (part.draws, part.means, part.spread.covariance)]
        own = [self.users.prior, self.items.prior, self.penalties, self.precision, self.weight, self._target]
        return [*vectors, *own, self._scores, *(effect.values for effect in self._periods)]

    def sweep(self, done: int, workers: Workers) -> None:
        """One more sweep, after `done` others."""
        users, items, random = self.users, self.items, self.random
        settled = done >= _WARM_UP
        self._draw_side(users, items, self._left_by(users.prior, items.draws), workers)
        users.draw_prior(random, settled)
        self._draw_side(items, users, self._left_by(users.draws, items.prior), workers)
        items.draw_prior(random, settled)
        residual = self._left_by(users.draws, items.draws)
        self._target = self._target - residual
        self._draw_periods(residual)
        if self._thresholds:
            mean = self._scores - residual
            self._scores = self._thresholds.draw(self._levels, mean, self.weight, random)
            residual = self._scores - mean
        self._target += residual
        self._draw_noise(residual)

    def _left_by(self, users: Floats, items: Floats) -> Floats:
        residual = self._target.copy()
        add_fit(residual, -1.0, self.ratings.user, self.ratings.item, users, items)
        return residual

    def _draw_side(self, side: Side, other: Side, target: Floats, workers: Workers) -> None:
        rows, size = side.draws.shape
        noise = self.random.standard_normal((rows, 2 * size), np.float32)
        side.draw(other, target, self.weight, noise, workers)

    def _draw_periods(self, residual: Floats) -> None:
        ones = np.ones_like(residual)
        for number, effect in enumerate(self._periods):
            effect.penalty = self.penalties[number]
            noise = self.random.standard_normal(len(effect.values), np.float32)
            effect.refit(residual, ones, self.weight, noise)
            squares = float(np.square(effect.values).sum())
            self.penalties[number] = self.random.gamma(5 + len(effect.values) / 2) / (0.1 + squares / 2)

    def _draw_noise(self, residual: Floats) -> None:
        """Each user's precision is gamma distributed around the typical one."""
        rated, precision = self.users.rated, self.precision
        counts = np.diff(self.ratings.start)[rated]
        squares = np.add.reduceat(np.square(residual), self.ratings.start[:-1][rated])
        shape, rate = (_NOISE_DEGREES + counts) / 2, (_NOISE_DEGREES / precision[0] + squares) / 2
        drawn = self.random.gamma(shape) / rate
        precision[rated], precision[0] = drawn, min(drawn.mean(), _SHARPEST)
        self.weight = precision[self.ratings.user]


def _sides(training: Training, size: int) -> tuple[Side, Side]:
    ratings = training.ratings
    by_item = np.argsort(ratings.item, kind="stable").astype(np.int32)
    item_start = offsets(ratings.item, training.items)

    def group(name: str, features: sparse.sparray) -> Regression:
        return Regression(features, Spread(size, *_VARIANCES[name], strength=5))

    tokens = _only(np.diff(item_start) > 0) @ token_features(training.tokens, training.vocabulary)
    common = np.bincount(tokens.indices, minlength=training.vocabulary) > _COMMON * training.items
    users = [
        group("count", _counts(ratings.start)),
        group("rated set", set_features(ratings.start, ratings.item, training.items)),
    ]
    items = [
        group("count", _counts(item_start)),
        group("common token", tokens @ _only(common)),
        group("rare token", tokens @ _only(~common)),
        group("raters", set_features(item_start, ratings.user[by_item], ratings.users)),
    ]
    in_order = np.arange(len(by_item), dtype=np.int32)
    return (
        Side(ratings.start, in_order, ratings.item, Spread(size, *_VARIANCES["user"], strength=20), users),
        Side(item_start, by_item, ratings.user, Spread(size, *_VARIANCES["item"], strength=20), items),
    )


def _counts(start: Offsets) -> sparse.sparray:
    counts = np.diff(start)
    return _only(counts > 0) @ sparse.csr_array(count_features(counts))


def _only(keep: Array) -> sparse.sparray:
    """Multiplying by this drops the other rows' or columns' entries."""
    return sparse.diags_array(keep.astype(np.float32), format="csr")
