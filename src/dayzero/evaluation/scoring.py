"""The figures of a report, from each model's predictions for the test rows."""

from typing import Any

import numpy as np
import polars as pl

from dayzero.base.arrays import Array
from dayzero.catalogue.item_metadata import COLD_BELOW
from dayzero.evaluation.metrics import Estimate, Resampler, calibration_bins, log_losses
from dayzero.evaluation.slices import earlier_counts, slices
from dayzero.evaluation.split import Split

Metrics = dict[str, Array]


class Scorer:
    def __init__(self, split: Split) -> None:
        self.engagement = split.test.task == "engagement"
        self.truth, self.earlier = split.test.frame["value"].to_numpy(), earlier_counts(split)
        self.resampler = Resampler(split.test.frame["user"])

    def metrics(self, predicted: Array) -> Metrics:
        truth, resampler = self.truth, self.resampler
        if not self.engagement:
            return {"rmse": self._headline(predicted), "mae": resampler.mean(np.abs(predicted - truth))}
        with np.errstate(divide="ignore", invalid="ignore"):
            calibration = resampler.mean(predicted) / resampler.mean(truth)
        return {
            "auroc": self._headline(predicted),
            "cold_auroc": self._headline(predicted, self.earlier["item_events"].to_numpy() < COLD_BELOW),
            "user_auroc": resampler.user_auroc(truth, predicted),
            "log_loss": resampler.mean(log_losses(truth, predicted)),
            "calibration": calibration,
        }

    def _headline(self, predicted: Array, keep: Array | None = None) -> Array:
        if self.engagement:
            return self.resampler.auroc(self.truth, predicted, keep)
        return np.sqrt(self.resampler.mean(np.square(predicted - self.truth, dtype=np.float64), keep))

    def slices(self, predictions: dict[str, Array]) -> list[dict[str, Any]]:
        return [
            {"by": by, "group": group, "rows": int(keep.sum()), "model": model}
            | Estimate.of(self._headline(predicted, keep))._asdict()
            for by, group, keep in slices(self.earlier, self.engagement)
            if keep.any()
            for model, predicted in predictions.items()
        ]

    def calibration(self, predictions: dict[str, Array]) -> pl.DataFrame:
        return pl.concat(
            calibration_bins(self.truth, predicted).with_columns(model=pl.lit(model))
            for model, predicted in predictions.items()
        )


def with_gains(metrics: dict[str, Metrics]) -> dict[str, Metrics]:
    """Add each model's percent gain in AUROC over `base`, the paper's measure, where `base` ran."""
    if "auroc" not in metrics.get("base", {}):
        return metrics
    base = metrics["base"]["auroc"]
    with np.errstate(divide="ignore", invalid="ignore"):
        return {model: own | {"gain_over_base": 100 * (own["auroc"] / base - 1)} for model, own in metrics.items()}
