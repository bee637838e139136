"""How well the model did on the latest events, each scored before it was learned."""

import math
from statistics import fmean

import numpy as np

from dayzero.base.log import NamedLog, Queries
from dayzero.bundle import ModelBundle
from dayzero.bundle.shared import SharedBundle
from dayzero.store.hit_rate import HitRate

_REMEMBERED = 10_000  # events
_SCORED = 64  # the most of one batch
_ALL_SCORED = 1000  # events. The stride between those that are scored grows by 1 with each as many more.
_LONGEST_STRIDE = 16
_LEAST_CHANCE = 1e-6


class Drift:
    """A model of actions gives an order and not a chance, so its lists are measured in place of its scores."""

    def __init__(self, bundle: ModelBundle) -> None:
        self.events = 0
        self._measure = HitRate() if bundle.options.likes_only else _Loss(bundle.rules.outcome == "rating")

    def add(self, shared: SharedBundle, events: NamedLog) -> None:
        """Events that are about to be folded. Nothing may change the bundle meanwhile."""
        if events.user:
            self._measure.add(shared, events)
            self.events += len(events.user)

    def figures(self) -> dict[str, float]:
        return self._measure.figures()


class _Loss:
    def __init__(self, is_rating: bool) -> None:
        self._is_rating = is_rating
        self._sums = {"events": 0.0, "loss": 0.0, "predicted": 0.0, "observed": 0.0}
        self._events = 0
        self._unscored = 0

    def add(self, shared: SharedBundle, events: NamedLog) -> None:
        """A score costs more than folding does, so only a sample is scored. It stands for the events since the last."""
        size = len(events.user)
        stride = min(1 + self._events // _ALL_SCORED, _LONGEST_STRIDE)
        self._events += size
        self._unscored += size
        if self._unscored < stride:
            return
        sample = events if size == 1 else events.take(np.arange(0, size, max(stride, size // _SCORED + 1)))
        with shared as bundle:
            users = bundle.catalogue.users.find(sample.user)
            items = bundle.catalogue.items.find(sample.item)
            moments = np.maximum(sample.time, bundle.present + 1)
            predicted = bundle.model.score(Queries(users, items, moments, sample.context))
        scores = predicted.tolist()
        observed = sample.value.tolist()
        loss = fmean(list(map(self._loss, scores, observed)))
        means = {"events": 1, "loss": loss, "predicted": fmean(scores), "observed": fmean(observed)}
        kept = math.exp(-self._unscored / _REMEMBERED)
        self._sums = {name: kept * self._sums[name] + self._unscored * mean for name, mean in means.items()}
        self._unscored = 0

    def _loss(self, predicted: float, observed: float) -> float:
        if self._is_rating:
            return (predicted - observed) ** 2
        return -math.log(max(predicted if observed == 1 else 1 - predicted, _LEAST_CHANCE))

    def figures(self) -> dict[str, float]:
        """Log loss or RMSE, and the mean prediction over the mean outcome. NaN before there are events."""
        sums = self._sums
        with np.errstate(divide="ignore", invalid="ignore"):
            loss = float(np.divide(sums["loss"], sums["events"]))
            calibration = float(np.divide(sums["predicted"], sums["observed"]))
        quality = {"rmse": math.sqrt(loss)} if self._is_rating else {"log_loss": loss}
        return quality | {"calibration": calibration}
