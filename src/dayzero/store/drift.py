"""How well the model did on the latest events, each scored before it was learned."""

import numpy as np

from dayzero.base.arrays import Floats
from dayzero.base.tasks import Task

_REMEMBERED = 10_000  # events


class Drift:
    def __init__(self, task: Task) -> None:
        self.task, self.events = task, 0
        self._sums = np.zeros(4)  # events, loss, predicted, observed

    def add(self, predicted: Floats, observed: Floats, events: int) -> None:
        """A sample that stands for this many events."""
        if self.task == "ratings":
            losses = np.square(predicted - observed)
        else:
            losses = -np.log(np.where(observed == 1, predicted, 1 - predicted).clip(1e-6))
        means = np.array([1, losses.mean(), predicted.mean(), observed.mean()])
        self._sums = self._sums * np.exp(-events / _REMEMBERED) + events * means
        self.events += events

    def figures(self) -> dict[str, float]:
        """Log loss or RMSE, and the mean prediction over the mean outcome. NaN before there are events."""
        events, loss, predicted, observed = self._sums
        with np.errstate(divide="ignore", invalid="ignore"):
            quality = {"rmse": np.sqrt(loss / events)} if self.task == "ratings" else {"log_loss": loss / events}
            return quality | {"calibration": predicted / observed}
