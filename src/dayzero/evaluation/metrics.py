"""Metrics with intervals from resampling users.

Each metric is a vector: its value, then its value under each resample. All models share the resamples,
so a difference between two vectors gives a paired interval.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from dayzero.base.arrays import Array
from dayzero.base.kernels import kernel

RESAMPLES = 200
_CALIBRATION_BINS = 10


class Estimate(NamedTuple):
    """A value with its 95% interval. NaN where the rows cannot give one."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, resampled: Array) -> "Estimate":
        others = resampled[1:][np.isfinite(resampled[1:])]
        low, high = np.quantile(others, [0.025, 0.975]) if len(others) else (np.nan, np.nan)
        return cls(float(resampled[0]), float(low), float(high))


class Resampler:
    """The Poisson bootstrap over the users of some test rows. `keep` limits a metric to some of the rows."""

    def __init__(self, users: pl.Series) -> None:
        self.user = (users.rank("dense").to_numpy() - 1).astype(np.int64)
        random, count = np.random.default_rng(0), users.n_unique()
        self.weights = np.ones((count, 1 + RESAMPLES), np.uint8)
        for resample in range(1, 1 + RESAMPLES):
            self.weights[:, resample] = random.poisson(1, count)

    def mean(self, values: Array, keep: Array | None = None) -> Array:
        keep = np.ones(len(values), bool) if keep is None else keep
        totals, counts = (np.bincount(self.user[keep], part, len(self.weights)) for part in (values[keep], None))
        with np.errstate(invalid="ignore"):
            return np.einsum("u,ur->r", totals, self.weights) / np.einsum("u,ur->r", counts, self.weights)

    def auroc(self, label: Array, score: Array, keep: Array | None = None) -> Array:
        rows = np.arange(len(label)) if keep is None else np.flatnonzero(keep)
        rows = rows[np.argsort(score[rows])]
        return _weighted_auroc(score[rows].astype(np.float64), label[rows] == 1, self.user[rows], self.weights)

    def user_auroc(self, label: Array, score: Array) -> Array:
        """The mean of each user's own AUROC, weighted by rows, over users with both classes."""
        likes, skips = pl.col("like").sum().cast(pl.Float64), (~pl.col("like")).sum().cast(pl.Float64)
        ranks = pl.col("score").rank().filter("like").sum()
        own = ((ranks - likes * (likes + 1) / 2) / (likes * skips)).over("user")
        by_row = (
            pl.DataFrame({"user": self.user, "like": label == 1, "score": score}).select(own).to_series().to_numpy()
        )
        return self.mean(by_row, np.isfinite(by_row))


@kernel
def _weighted_auroc(score: Array, like: Array, user: Array, weights: Array) -> Array:
    """Rows are in order of score. A tie counts as half."""
    width = weights.shape[1]
    area, likes, skips, tied = np.zeros(width), np.zeros(width), np.zeros(width), np.zeros((2, width))
    for row in range(len(score)):
        for column in range(width):
            tied[int(like[row]), column] += weights[user[row], column]
        if row + 1 == len(score) or score[row + 1] != score[row]:
            for column in range(width):
                area[column] += tied[1, column] * (skips[column] + tied[0, column] / 2)
                skips[column] += tied[0, column]
                likes[column] += tied[1, column]
                tied[0, column] = tied[1, column] = 0
    for column in range(width):
        area[column] /= likes[column] * skips[column]
    return area


def log_losses(label: Array, chance: Array) -> Array:
    chance = chance.astype(np.float64).clip(1e-6, 1 - 1e-6)
    return -np.log(np.where(label == 1, chance, 1 - chance))


def calibration_bins(label: Array, chance: Array) -> pl.DataFrame:
    """The predicted and the observed like rate in each tenth of the predictions."""
    tenth = (pl.col("predicted").rank("min") - 1).cast(pl.Int64) * _CALIBRATION_BINS // len(label)
    rows = pl.DataFrame({"predicted": chance, "observed": label}).cast(pl.Float64)
    return rows.group_by(tenth=tenth).agg(pl.all().mean(), rows=pl.len()).sort("tenth").drop("tenth")
