"""How well the model did on the latest events, each scored before it was learned."""

import math

import numpy as np
import polars as pl

from dayzero.base.arrays import Floats
from dayzero.bundle import ModelBundle
from dayzero.bundle.shared import SharedBundle
from dayzero.data.events import Events
from dayzero.store.hit_rate import HitRate

_REMEMBERED = 10_000  # events
_SCORED = 64  # the most of one batch
_LEAST_CHANCE = 1e-6


class Drift:
    """A model of actions gives an order and not a chance, so its lists are measured in place of its scores."""

    def __init__(self, bundle: ModelBundle) -> None:
        self.events = 0
        self._measure = HitRate() if bundle.options.likes_only else _Loss(bundle.rules.outcome == "rating")

    def add(self, shared: SharedBundle, events: Events) -> None:
        """Events that are about to be folded. Nothing may change the bundle meanwhile."""
        if events:
            self._measure.add(shared, events.frame)
            self.events += len(events)

    def figures(self) -> dict[str, float]:
        return self._measure.figures()


class _Loss:
    def __init__(self, is_rating: bool) -> None:
        self._is_rating = is_rating
        self._sums = {"events": 0.0, "loss": 0.0, "predicted": 0.0, "observed": 0.0}

    def add(self, shared: SharedBundle, events: pl.DataFrame) -> None:
        sample = events.gather_every(len(events) // _SCORED + 1)
        moments = np.maximum(sample["time"].to_numpy(), shared.bundle.present + 1)
        sample = sample.with_columns(pl.Series("time", moments))
        with shared as bundle:
            predicted = bundle.predict(sample, "the store")
        observed = sample["value"].to_numpy()
        loss = self._losses(predicted, observed).mean()
        means = {"events": 1, "loss": loss, "predicted": predicted.mean(), "observed": observed.mean()}
        kept = math.exp(-len(events) / _REMEMBERED)
        self._sums = {name: kept * self._sums[name] + len(events) * float(mean) for name, mean in means.items()}

    def _losses(self, predicted: Floats, observed: Floats) -> Floats:
        if self._is_rating:
            return np.square(predicted - observed)
        return -np.log(np.where(observed == 1, predicted, 1 - predicted).clip(_LEAST_CHANCE))

    def figures(self) -> dict[str, float]:
        """Log loss or RMSE, and the mean prediction over the mean outcome. NaN before there are events."""
        sums = self._sums
        with np.errstate(divide="ignore", invalid="ignore"):
            loss = float(np.divide(sums["loss"], sums["events"]))
            calibration = float(np.divide(sums["predicted"], sums["observed"]))
        quality = {"rmse": math.sqrt(loss)} if self._is_rating else {"log_loss": loss}
        return quality | {"calibration": calibration}
