"""What the test of each kind of log offers."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import polars as pl

from dayzero.base.arrays import Array, Floats
from dayzero.bundle import ModelBundle
from dayzero.data.times import Moment
from dayzero.evaluation.metrics import Metrics


class Measurement(NamedTuple):
    """How one model did."""

    metrics: Metrics
    slices: pl.DataFrame
    """by, group, rows, and the headline metric as value, low and high."""
    calibration: pl.DataFrame = pl.DataFrame()
    predictions: Floats | None = None
    """For every test row, if they were asked for."""


class TunedBaseline(NamedTuple):
    name: str
    settings: dict[str, object]
    measurement: Measurement


class Evaluator(Protocol):
    """Tests models on one split. Testing a model moves its State through the test period."""

    @property
    def protocol(self) -> str:
        """What is measured, in words."""

    def test(self, bundle: ModelBundle, with_predictions: bool = False) -> Callable[[], Measurement]:
        """Ask the model. The result works out the figures, and does not hold the model, which may be let go first."""

    def objective(self, bundle: ModelBundle) -> Array:
        """The one metric to choose settings by. Higher is better."""

    def tuned_baselines(self, validate_from: Moment | None) -> Iterator[TunedBaseline]:
        """Baselines that need no fitted model, with settings chosen on the rows before the test."""
