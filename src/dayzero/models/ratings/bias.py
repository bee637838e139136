"""Koren's time-aware baseline, fitted by alternating ridge regressions.

mu + b_u + alpha_u dev_u(t) + b_ut + (b_i + b_i,bin(t)) (c_u + c_ut) + b_if
"""

from typing import NamedTuple, Self

import numpy as np

from dayzero.base.arrays import Array, Arrays, Floats, Metadata, Packed, Rows, Times, known
from dayzero.base.units import DAY
from dayzero.models.ratings.effects import Effect, backfit
from dayzero.models.ratings.member import RatingData, RatingRequests, StepCounter
from dayzero.models.ratings.scale import RatingScale, standardise
from dayzero.models.ratings.table import FREQUENCY_BINS, Bins, RatingTable, period_count, periods

ROUNDS = 10
_TIME_BINS = 30


class BiasModel(NamedTuple):
    """The item's terms, in standard deviations of the rating. The user's are folded in."""

    mean: float
    std: float
    time_edges: Times
    """Where one time bin ends and the next begins."""
    by_time: Floats
    """b_i + b_i,bin(t), [items, time bins]."""
    by_frequency: Floats
    """b_if, [items, frequencies]."""

    def fold_in(self, requests: RatingRequests) -> "_BiasPredictor":
        return _BiasPredictor(self, requests.rated)

    def item_terms(self, item: Rows, time_bin: Array, frequency: Bins) -> tuple[Floats, Floats]:
        """b_i + b_i,bin(t), and b_if."""
        item = known(item, len(self.by_time))
        return self.by_time[item, time_bin], self.by_frequency[item, frequency]

    def forget(self, user: int) -> None:
        """No weight belongs to a user."""

    def pack(self) -> Packed:
        metadata = {"kind": "bias", "mean": self.mean, "std": self.std}
        arrays: Arrays = {
            "time_edges": self.time_edges,
            "by_time": self.by_time,
            "by_frequency": self.by_frequency,
        }
        return metadata, arrays

    @classmethod
    def unpack(cls, metadata: Metadata, arrays: Arrays, scale: RatingScale) -> Self:
        return cls(
            mean=metadata["mean"],
            std=metadata["std"],
            time_edges=arrays["time_edges"],
            by_time=arrays["by_time"],
            by_frequency=arrays["by_frequency"],
        )


class _BiasPredictor:
    def __init__(self, model: BiasModel, requests: RatingRequests) -> None:
        history = requests.history
        day, request_day = requests.periods(DAY)
        time_bin = model.time_edges.searchsorted(history.time)
        item_bias, frequency_bias = model.item_terms(history.item, time_bin, history.frequency)
        residual = (history.value - model.mean) / model.std - item_bias - frequency_bias
        terms = _UserTerms(history, day)
        terms.refit(residual, item_bias, ROUNDS)

        self._model = model
        self._offset = terms.offset(requests.user, request_day, requests.time)
        self._gain = terms.gain(requests.user, request_day)
        self._time_bin = model.time_edges.searchsorted(requests.time)
        self._frequency = requests.frequency

    def predict(self, request: Rows, item: Rows) -> Floats:
        model = self._model
        time_bin = self._time_bin.take(request)
        item_bias, frequency_bias = model.item_terms(item, time_bin, self._frequency.take(request))
        score = self._offset.take(request) + item_bias * self._gain.take(request) + frequency_bias
        return model.mean + model.std * score


class _UserTerms:
    """b_u, alpha_u, b_ut, c_u and c_ut, each with its ridge penalty."""

    def __init__(self, ratings: RatingTable, day: Rows) -> None:
        user = ratings.user
        users = ratings.users
        days = period_count(day)
        total_days = np.bincount(user, ratings.time // DAY, users)
        self._mean_day = total_days / np.maximum(ratings.counts, 1)
        self._ones = np.ones(len(user), np.float32)
        self._bias = Effect.zeros(user, users, self._ones, penalty=4)
        self._drift = Effect.zeros(user, users, self._deviation(user, ratings.time), penalty=3000)
        self._day_bias = Effect.zeros(day, days, self._ones, penalty=10)
        self._gain = Effect.zeros(user, users, self._ones, penalty=4)
        self._day_gain = Effect.zeros(day, days, self._ones, penalty=15)

    def _deviation(self, user: Rows, time: Times) -> Array:
        """dev_u(t) = sign(t - t_u) |t - t_u|^0.4, in days."""
        days = (time // DAY - self._mean_day[user]).astype(np.float32)
        return np.sign(days) * np.abs(days) ** 0.4

    def refit(self, residual: Floats, item_bias: Floats, rounds: int) -> None:
        gain = self._gain._replace(feature=item_bias)
        day_gain = self._day_gain._replace(feature=item_bias)
        effects = (self._bias, self._drift, self._day_bias, gain, day_gain)
        backfit(effects, residual, self._ones, rounds)

    def offset(self, user: Rows, day: Rows, time: Times) -> Floats:
        """b_u + alpha_u dev_u(t) + b_ut."""
        drift = self._drift.values[user] * self._deviation(user, time)
        return self._bias.values[user] + drift + self._day_bias.values[day]

    def gain(self, user: Rows, day: Rows) -> Floats:
        """c_u + c_ut."""
        return 1 + self._gain.values[user] + self._day_gain.values[day]


def fit_bias(data: RatingData, steps: StepCounter) -> BiasModel:
    ratings = data.ratings.rated()
    items = data.items
    mean, std, residual = standardise(ratings.value)
    bounds = np.linspace(ratings.time.min(), ratings.time.max(), _TIME_BINS + 1)
    time_edges = bounds[1:-1].astype(np.int64)
    item_and_time = ratings.item * _TIME_BINS + time_edges.searchsorted(ratings.time).astype(np.int32)
    item_and_frequency = ratings.item * FREQUENCY_BINS + ratings.frequency
    day = periods(ratings.user, ratings.time, DAY)

    ones = np.ones_like(residual)
    gain = np.ones_like(residual)
    user_terms = _UserTerms(ratings, day)
    by_item = Effect.zeros(ratings.item, items, gain, penalty=3)
    by_time = Effect.zeros(item_and_time, items * _TIME_BINS, gain, penalty=30)
    by_frequency = Effect.zeros(item_and_frequency, items * FREQUENCY_BINS, ones, penalty=60)
    for _ in steps(ROUNDS):
        gain[:] = user_terms.gain(ratings.user, day)
        backfit((by_item, by_time, by_frequency), residual, ones, 1)
        item_bias = by_item.values[by_item.slot] + by_time.values[by_time.slot]
        user_terms.refit(residual, item_bias, rounds=1)

    return BiasModel(
        mean=mean,
        std=std,
        time_edges=time_edges,
        by_time=by_item.values[:, None] + by_time.values.reshape(items, -1),
        by_frequency=by_frequency.values.reshape(items, -1),
    )
