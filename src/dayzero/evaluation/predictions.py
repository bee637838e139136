"""Tests in which each row has an outcome to predict: impressions and ratings."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Floats
from dayzero.base.cold import COLD_BELOW
from dayzero.bundle import ModelBundle
from dayzero.data.times import Moment
from dayzero.errors import InputError
from dayzero.evaluation import slices
from dayzero.evaluation.evaluator import Measurement, TunedBaseline
from dayzero.evaluation.metrics import Metrics, Resampler, calibration_bins, log_losses, ratio
from dayzero.evaluation.split import MeasuredRows, Split, measured_rows


class _PredictionEvaluator(ABC):
    """It sorts the test before there is a model, and loads the measured rows only after one has been tested."""

    def __init__(self, split: Split) -> None:
        self._whole = split
        self._ordered = ModelBundle.in_replay_order(split.test.rows) if split.later else split.test.rows

    @property
    def protocol(self) -> str:
        return self._measured.split.protocol

    @abstractmethod
    def metrics(self, predicted: Array) -> Metrics:
        """From a prediction for each measured row."""

    @abstractmethod
    def _headline(self, predicted: Array, keep: Array | None = None) -> Array: ...

    @abstractmethod
    def _slices(self, born: pl.DataFrame) -> Iterator[slices.Slice]: ...

    def test(self, bundle: ModelBundle, with_predictions: bool = False) -> Callable[[], Measurement]:
        predictions = self._predict(bundle)
        return partial(self._measurement, predictions, slices.births(bundle.catalogue), with_predictions)

    def _measurement(self, predictions: Floats, born: pl.DataFrame, with_predictions: bool) -> Measurement:
        predicted = predictions[self._measured.positions]
        return Measurement(
            self.metrics(predicted),
            slices.table(self._slices(born), lambda keep: self._headline(predicted, keep)),
            calibration_bins(self._outcome, predicted),
            predictions if with_predictions else None,
        )

    def tuned_baselines(self, validate_from: Moment | None) -> Iterator[TunedBaseline]:
        return iter(())

    def _predict(self, bundle: ModelBundle) -> Floats:
        name = self._whole.test.name
        if later := self._whole.later:
            return bundle.replay(self._ordered, name, later)
        return bundle.predict(self._ordered, name)

    @cached_property
    def _measured(self) -> MeasuredRows:
        return measured_rows(self._whole)

    @property
    def _rows(self) -> pl.DataFrame:
        return self._measured.split.test.frame

    @cached_property
    def _outcome(self) -> Array:
        return self._rows["value"].to_numpy()

    @cached_property
    def _resampler(self) -> Resampler:
        return Resampler(self._rows["user"])

    @cached_property
    def _earlier(self) -> pl.DataFrame:
        return slices.earlier_events(self._whole, self._rows)

    @cached_property
    def _is_cold(self) -> Array:
        return self._earlier["item_events"].to_numpy() < COLD_BELOW


class ImpressionEvaluator(_PredictionEvaluator):
    def metrics(self, predicted: Array) -> Metrics:
        label = self._outcome
        resampler = self._resampler
        return {
            "auroc": self._headline(predicted),
            "cold_auroc": self._headline(predicted, self._is_cold),
            "user_auroc": resampler.user_auroc(label, predicted),
            "log_loss": resampler.mean(log_losses(label, predicted)),
            "calibration": ratio(resampler.mean(predicted), resampler.mean(label)),
        }

    def objective(self, bundle: ModelBundle) -> Array:
        auroc = self._headline(self._predict(bundle)[self._measured.positions])
        if np.isnan(auroc[0]):
            raise InputError("The validation period holds only one class. Move --validate-from.")
        return auroc

    def _headline(self, predicted: Array, keep: Array | None = None) -> Array:
        return self._resampler.auroc(self._outcome, predicted, keep)

    def _slices(self, born: pl.DataFrame) -> Iterator[slices.Slice]:
        yield from slices.by_earlier_events(self._earlier)
        yield from slices.by_item_age(self._rows, born)
        yield from slices.by_like_rate(self._earlier)


class RatingEvaluator(_PredictionEvaluator):
    def metrics(self, predicted: Array) -> Metrics:
        return {
            "rmse": self._headline(predicted),
            "cold_rmse": self._headline(predicted, self._is_cold),
            "mae": self._resampler.mean(np.abs(predicted - self._outcome)),
        }

    def objective(self, bundle: ModelBundle) -> Array:
        return -self._headline(self._predict(bundle)[self._measured.positions])

    def _headline(self, predicted: Array, keep: Array | None = None) -> Array:
        squared_errors = np.square(predicted - self._outcome, dtype=np.float64)
        return np.sqrt(self._resampler.mean(squared_errors, keep))

    def _slices(self, born: pl.DataFrame) -> Iterator[slices.Slice]:
        return slices.by_earlier_events(self._earlier)
