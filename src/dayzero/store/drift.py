"""How well the model did on the latest events, each scored before it was learned."""

import math

import numpy as np

from dayzero.base.arrays import Floats
from dayzero.base.tasks import TASKS, Task

_REMEMBERED = 10_000  # events
_LEAST_CHANCE = 1e-6


class Drift:
    def __init__(self, task: Task) -> None:
        self._is_rating = TASKS[task].outcome == "rating"
        self.events = 0
        self._sums = {"events": 0.0, "loss": 0.0, "predicted": 0.0, "observed": 0.0}

    def add(self, predicted: Floats, observed: Floats, events: int) -> None:
        """A sample that stands for this many events."""
        if self._is_rating:
            losses = np.square(predicted - observed)
        else:
            losses = -np.log(np.where(observed == 1, predicted, 1 - predicted).clip(_LEAST_CHANCE))
        means = {"events": 1, "loss": losses.mean(), "predicted": predicted.mean(), "observed": observed.mean()}
        kept = math.exp(-events / _REMEMBERED)
        self._sums = {name: kept * self._sums[name] + events * float(mean) for name, mean in means.items()}
        self.events += events

    def figures(self) -> dict[str, float]:
        """Log loss or RMSE, and the mean prediction over the mean outcome. NaN before there are events."""
        sums = self._sums
        with np.errstate(divide="ignore", invalid="ignore"):
            loss = float(np.divide(sums["loss"], sums["events"]))
            calibration = float(np.divide(sums["predicted"], sums["observed"]))
        quality = {"rmse": math.sqrt(loss)} if self._is_rating else {"log_loss": loss}
        return quality | {"calibration": calibration}
