"""Koren's time-aware baseline.

mu + b_u + alpha_u dev_u(t) + b_ut + (b_i + b_i,bin(t)) (c_u + c_ut) + b_if, by alternating ridge regressions.
"""

from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows, Times, known
from dayzero.base.units import DAY
from dayzero.models.ratings.effects import Effect
from dayzero.models.ratings.member import Asked, Steps, Training
from dayzero.models.ratings.scale import standardise
from dayzero.models.ratings.table import FREQUENCIES, Ratings, periods

ROUNDS = 10
TIME_BINS = 30


class Baseline(NamedTuple):
    """The item's terms. The user's are folded in."""

    mean: float
    spread: float
    edges: Times
    """Where one time bin ends and the next begins."""
    by_time: Floats
    """b_i + b_i,bin(t), [items, time bins], in standard deviations of the rating."""
    by_frequency: Floats
    """b_if, [items, frequencies]."""

    def predict(self, asked: Asked) -> Floats:
        asked = asked.rated()
        past = asked.history
        day, asked_day = asked.periods(DAY)
        users = _UserTerms(past, day)
        quality, extra = self._item_terms(past)
        residual = (past.value - self.mean) / self.spread - quality - extra
        for _ in range(ROUNDS):
            users.refit(residual, quality)
        quality, extra = self._item_terms(asked)
        offset = users.offset(asked.user, asked_day, asked.time)
        return self.mean + self.spread * (offset + quality * users.gain(asked.user, asked_day) + extra)

    def forget(self, user: int) -> None:
        """No weight belongs to a user."""

    def _item_terms(self, pairs: Ratings | Asked) -> tuple[Floats, Floats]:
        item = known(pairs.item, len(self.by_time))
        time_bin = np.searchsorted(self.edges, pairs.time)
        return self.by_time[item, time_bin], self.by_frequency[item, pairs.frequency]


class _UserTerms:
    """b_u, alpha_u, b_ut, c_u and c_ut, each with its ridge penalty."""

    def __init__(self, ratings: Ratings, day: Rows) -> None:
        user, users = ratings.user, ratings.users
        self.bias, self.day_bias = Effect(user, 4, users), Effect(day, 10)
        self.drift = Effect(user, 3000, users)
        self.scale, self.day_scale = Effect(user, 4, users), Effect(day, 15)
        self._mean_day = np.bincount(user, ratings.time // DAY, users) / np.diff(ratings.start).clip(1)
        self._deviations = self._deviation(user, ratings.time)
        self._ones = np.ones(len(user), np.float32)

    def _deviation(self, user: Rows, time: Times) -> Floats:
        """dev_u(t) = sign(t - t_u) |t - t_u|^0.4, in days."""
        days = (time // DAY - self._mean_day[user]).astype(np.float32)
        return np.asarray(np.sign(days) * np.abs(days) ** 0.4)

    def refit(self, residual: Floats, quality: Floats) -> None:
        ones = self._ones
        for effect, x in (
            (self.bias, ones),
            (self.drift, self._deviations),
            (self.day_bias, ones),
            (self.scale, quality),
            (self.day_scale, quality),
        ):
            effect.refit(residual, x, ones)

    def offset(self, user: Rows, day: Rows, time: Times) -> Floats:
        drift = self.drift.values[user] * self._deviation(user, time)
        return self.bias.values[user] + drift + self.day_bias.values[day]

    def gain(self, user: Rows, day: Rows) -> Floats:
        return 1 + self.scale.values[user] + self.day_scale.values[day]


def fit_baseline(training: Training, steps: Steps) -> Baseline:
    ratings, items = training.ratings.rated(), training.items
    mean, spread, residual = standardise(ratings.value)
    edges = np.linspace(ratings.time.min(), ratings.time.max(), TIME_BINS + 1)[1:-1].astype(np.int64)
    time_bin: Array = np.searchsorted(edges, ratings.time).astype(np.int32)
    day = periods(ratings.user, ratings.time, DAY)
    users = _UserTerms(ratings, day)
    item = Effect(ratings.item, 3, items)
    by_time = Effect(ratings.item * TIME_BINS + time_bin, 30, items * TIME_BINS)
    by_frequency = Effect(ratings.item * FREQUENCIES + ratings.frequency, 60, items * FREQUENCIES)
    ones = np.ones_like(residual)
    for _ in steps(ROUNDS):
        gain = users.gain(ratings.user, day)
        for effect, x in ((item, gain), (by_time, gain), (by_frequency, ones)):
            effect.refit(residual, x, ones)
        users.refit(residual, item.values[item.slot] + by_time.values[by_time.slot])
    quality = item.values[:, None] + by_time.values.reshape(items, -1)
    return Baseline(mean, spread, edges, quality, by_frequency.values.reshape(items, -1))
