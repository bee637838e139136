"""Tests in which each row has an outcome to predict: impressions and ratings."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Floats
from dayzero.bundle import ModelBundle
from dayzero.catalogue.item_metadata import COLD_BELOW
from dayzero.data.times import Moment
from dayzero.errors import InputError
from dayzero.evaluation import slices
from dayzero.evaluation.evaluator import Measurement, TunedBaseline
from dayzero.evaluation.metrics import Metrics, Resampler, calibration_bins, log_losses, ratio
from dayzero.evaluation.split import Split, measured_rows


class _PredictionEvaluator(ABC):
    def __init__(self, split: Split) -> None:
        self._test = split.test
        self._split, self._measured = measured_rows(split)
        self._rows = self._split.test.frame
        self._outcome = self._rows["value"].to_numpy()
        self._resampler = Resampler(self._rows["user"])

    @property
    def protocol(self) -> str:
        return self._split.protocol

    @abstractmethod
    def metrics(self, predicted: Array) -> Metrics:
        """From a prediction for each measured row."""

    @abstractmethod
    def _headline(self, predicted: Array, keep: Array | None = None) -> Array: ...

    @abstractmethod
    def _slices(self, bundle: ModelBundle) -> Iterator[slices.Slice]: ...

    def measure(self, bundle: ModelBundle, with_predictions: bool = False) -> Measurement:
        predictions = self._predict(bundle)
        predicted = predictions[self._measured]
        return Measurement(
            self.metrics(predicted),
            slices.table(self._slices(bundle), lambda keep: self._headline(predicted, keep)),
            calibration_bins(self._outcome, predicted),
            predictions if with_predictions else None,
        )

    def tuned_baselines(self, validate_from: Moment | None) -> Iterator[TunedBaseline]:
        return iter(())

    def _predict(self, bundle: ModelBundle) -> Floats:
        return bundle.predict(self._test.rows, self._test.name, self._split.later, in_place=True)

    @cached_property
    def _earlier(self) -> pl.DataFrame:
        return slices.earlier_events(self._split, self._rows)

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
        auroc = self._headline(self._predict(bundle)[self._measured])
        if np.isnan(auroc[0]):
            raise InputError("The validation period holds only one class. Move --validate-from.")
        return auroc

    def _headline(self, predicted: Array, keep: Array | None = None) -> Array:
        return self._resampler.auroc(self._outcome, predicted, keep)

    def _slices(self, bundle: ModelBundle) -> Iterator[slices.Slice]:
        yield from slices.by_earlier_events(self._earlier)
        yield from slices.by_item_age(self._rows, bundle.catalogue)
        yield from slices.by_like_rate(self._earlier)


class RatingEvaluator(_PredictionEvaluator):
    def metrics(self, predicted: Array) -> Metrics:
        return {
            "rmse": self._headline(predicted),
            "cold_rmse": self._headline(predicted, self._is_cold),
            "mae": self._resampler.mean(np.abs(predicted - self._outcome)),
        }

    def objective(self, bundle: ModelBundle) -> Array:
        return -self._headline(self._predict(bundle)[self._measured])

    def _headline(self, predicted: Array, keep: Array | None = None) -> Array:
        squared_errors = np.square(predicted - self._outcome, dtype=np.float64)
        return np.sqrt(self._resampler.mean(squared_errors, keep))

    def _slices(self, bundle: ModelBundle) -> Iterator[slices.Slice]:
        return slices.by_earlier_events(self._earlier)
