"""The posterior means that the sampler leaves, and prediction from them."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import orthogonal_procrustes

from dayzero.base.arrays import Array, Floats, Rows, known
from dayzero.base.log import Tokens
from dayzero.models.ratings.effects import Effect
from dayzero.models.ratings.factors.ordinal import Thresholds
from dayzero.models.ratings.factors.priors import count_features, set_features, token_features
from dayzero.models.ratings.factors.rows import Evidence, add_fit, as_design, draw_rows
from dayzero.models.ratings.factors.sampler import PERIODS, Sampler
from dayzero.models.ratings.member import Asked, Steps, Training
from dayzero.models.ratings.scale import standardise
from dayzero.models.ratings.settings import RatingSettings
from dayzero.models.ratings.workers import Workers

_DOUBT = 1.6
"""Folding in treats item vectors as exact. Raising the noise by this much allows for their uncertainty."""
_SCORE_DOUBT = 0.15
"""The variance that uncertain vectors add to an ordinal score."""


class Vectors(NamedTuple):
    """Posterior means, each [rows, 1 + rank]: a bias, then factors."""

    users: Floats
    items: Floats
    """For an item with no ratings, its prior mean before its tokens are added."""
    by_token: Floats
    by_count: Floats
    by_rated_item: Floats
    """With `by_count`, gives the prior mean of a new user."""
    root: Floats
    """The Cholesky factor of the users' prior covariance."""


class Factors(NamedTuple):
    """Works in scores: ratings standardised by `mean` and `spread` or, if `ordinal`, by `thresholds`."""

    mean: float
    spread: float
    thresholds: Thresholds
    ordinal: bool
    vectors: Vectors
    rated: Array
    """Whether each item had ratings."""
    noise: Floats
    """Each user's noise variance. 0 for a user with no vector, except that row 0 holds the typical one."""
    penalties: Floats
    """The prior precision of the biases for each of `PERIODS`."""

    def predict(self, asked: Asked) -> Floats:
        return self.explain(asked.rated())[0]

    def explain(self, asked: Asked) -> tuple[Floats, Floats]:
        """The predictions, and what the vectors leave unexplained of each rating in the history."""
        past = asked.history
        items = self.item_vectors(past.item, asked.tokens)
        users, weight = self._user_vectors(asked, items)
        residual = self._residual(asked, users, items)
        unexplained, ones = residual * self.spread, np.ones_like(residual)
        slots = [asked.periods(width) for width in PERIODS]
        effects = [Effect(slot, penalty) for (slot, _), penalty in zip(slots, self.penalties, strict=True)]
        for effect in effects * 4:
            effect.refit(residual, ones, weight)
        total = np.sum([effect.values[slot] for effect, (_, slot) in zip(effects, slots, strict=True)], axis=0)
        items = self.item_vectors(asked.item, asked.tokens)
        add_fit(total, 1.0, asked.user, _each(items), users, items)
        if self.ordinal:
            return self.thresholds.rating(total, self.noise[self._rows(asked)][asked.user] + _SCORE_DOUBT), unexplained
        return self.mean + self.spread * total, unexplained

    def _scores(self, ratings: Floats) -> Floats:
        return self.thresholds.score(ratings) if self.ordinal else (ratings - self.mean) / self.spread

    def _rows(self, asked: Asked) -> Rows:
        rows = known(asked.rows, len(self.noise))
        rows[self.noise[rows] == 0] = 0
        return rows

    def item_vectors(self, rows: Rows, tokens: Tokens) -> Floats:
        fitted, by_token = known(rows, len(self.rated)), self.vectors.by_token
        vectors, cold = self.vectors.items[fitted], np.flatnonzero(~self.rated[fitted])
        if len(cold):
            vectors[cold] += token_features(tokens.take(rows[cold]), len(by_token)) @ by_token
        return vectors

    def _residual(self, asked: Asked, users: Floats, items: Floats) -> Floats:
        residual = self._scores(asked.history.value)
        add_fit(residual, -1.0, asked.history.user, _each(items), users, items)
        return residual

    def _user_vectors(self, asked: Asked, items: Floats) -> tuple[Floats, Floats]:
        """The fitted vectors after a Gaussian update for all ratings since, and each rating's precision."""
        past, vectors = asked.history, self.vectors
        rows = self._rows(asked)
        users, weight = vectors.users[rows], np.reciprocal(self.noise[rows])[past.user]
        if not rows.all():
            rated_set = set_features(past.start, known(past.item, len(self.rated)), len(self.rated))
            prior = count_features(np.diff(past.start)) @ vectors.by_count + rated_set @ vectors.by_rated_item
            users[rows == 0] = prior[rows == 0]
        change = self._scores(past.value) - self._scores(asked.fitted)
        if change.any():
            surprise = np.where(np.isnan(change), self._residual(asked, users, items), change)
            design, entry = as_design(items) @ vectors.root, _each(items)
            evidence = Evidence(past.start, entry, entry, design, surprise, np.divide(weight, _DOUBT))
            shift, no_noise = np.empty_like(users), np.zeros((len(users), 2 * users.shape[1]), np.float32)
            draw_rows(evidence, no_noise, shift, shift.copy(), 0, len(users))
            users += shift @ vectors.root.T
        return users, weight

    def forget(self, user: int) -> None:
        if 0 < user < len(self.noise):
            self.vectors.users[user] = self.noise[user] = 0


def _each(rows: Array) -> Rows:
    return np.arange(len(rows), dtype=np.int32)


def fit_factors(training: Training, settings: RatingSettings, steps: Steps) -> Factors:
    """Sample, and keep a running mean, so that memory does not grow with the number of sweeps."""
    training = training._replace(ratings=training.ratings.rated())
    mean, spread, values = standardise(training.ratings.value)
    thresholds = Thresholds.of(training.scale)
    if settings.ordinal:
        values = thresholds.score(training.ratings.value)
    sampler = Sampler(training, values, settings.rank + 1, settings.seed, thresholds if settings.ordinal else None)
    burn_in = min(settings.sweeps // 5, 20)
    means = [np.zeros_like(part) for part in _summary(sampler, None)]
    with Workers(settings.threads) as workers:
        for done in steps(settings.sweeps, (lambda: [*sampler.arrays(), *means], sampler.random)):
            sampler.sweep(done, workers)
            if done >= burn_in:
                for running, new in zip(means, _summary(sampler, means[1] if done > burn_in else None), strict=True):
                    running += (new - running) / (done - burn_in + 1)
    users, items, by_token, by_count, by_rated_item, covariance, precision, penalties = means
    root = np.linalg.cholesky(covariance).astype(np.float32)
    noise = np.where(sampler.users.rated, 1 / precision, 0).astype(np.float32)
    noise[0] = 1 / precision[0]
    vectors = Vectors(users, items, by_token, by_count, by_rated_item, root)
    return Factors(mean, spread, thresholds, settings.ordinal, vectors, sampler.items.rated, noise, penalties)


def _summary(sampler: Sampler, items_so_far: Floats | None) -> list[Floats]:
    """What to average of one sweep. Factors drift by rotation, so they are first turned to match the mean."""
    users, items = sampler.users, sampler.items
    (user_counts, rated_set), (item_counts, common, rare, _) = users.groups, items.groups
    item_means = np.where(items.rated[:, None], items.means, item_counts.means[0])
    turn = np.eye(item_means.shape[1], dtype=np.float32)
    if items_so_far is not None:
        turn[1:, 1:] = orthogonal_procrustes(item_means[:, 1:], items_so_far[:, 1:], check_finite=False)[0]
    vectors = (users.means, item_means, common.means + rare.means, user_counts.means, rated_set.means)
    return [
        *(vector @ turn for vector in vectors),
        turn.T @ users.spread.covariance @ turn,
        sampler.precision.copy(),
        sampler.penalties.astype(np.float32),
    ]
