"""Metrics with intervals from resampling users.

Each metric is a vector: its value, then its value under each resample. All models share the resamples,
so a difference between two vectors gives a paired interval.
"""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from dayzero.base.arrays import Array
from dayzero.base.kernels import kernel

RESAMPLES = 200
_CALIBRATION_BINS = 10
_ROUNDING = 1e-6
"""Equal inputs give float32 scores this far apart, relatively, as BLAS rounds a row by its place in a batch."""

Metrics = dict[str, Array]
"""Each metric's vector, by name. The first is the headline."""


class Estimate(NamedTuple):
    """A value with its 95% interval. NaN where the rows cannot give one."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, metric: Array) -> Self:
        resampled = metric[1:][np.isfinite(metric[1:])]
        low, high = np.quantile(resampled, [0.025, 0.975]) if len(resampled) else (np.nan, np.nan)
        return cls(float(metric[0]), float(low), float(high))


class Resampler:
    """The Poisson bootstrap over the users of some test rows. `keep` limits a metric to some of the rows."""

    def __init__(self, users: pl.Series) -> None:
        self.user = (users.rank("dense").to_numpy() - 1).astype(np.int64)
        count = users.n_unique()
        random = np.random.default_rng(0)
        self.weights = np.ones((count, 1 + RESAMPLES), np.uint8)
        for resample in range(1, 1 + RESAMPLES):
            self.weights[:, resample] = random.poisson(1, count)

    def mean(self, values: Array, keep: Array | None = None) -> Array:
        rows = slice(None) if keep is None else keep
        totals = np.bincount(self.user[rows], values[rows], minlength=len(self.weights))
        counts = np.bincount(self.user[rows], minlength=len(self.weights))
        return ratio(self._summed(totals), self._summed(counts))

    def auroc(self, label: Array, score: Array, keep: Array | None = None) -> Array:
        rows = np.arange(len(label)) if keep is None else np.flatnonzero(keep)
        rows = rows[np.argsort(score[rows])]
        levels = _levels(score[rows].astype(np.float64))
        return _weighted_auroc(levels, label[rows] == 1, self.user[rows], self.weights)

    def user_auroc(self, label: Array, score: Array) -> Array:
        """The mean of each user's own AUROC, weighted by rows, over users with both classes."""
        order = np.argsort(score)
        levels = np.empty(len(score), np.int64)
        levels[order] = _levels(score[order].astype(np.float64))
        rows = pl.DataFrame({"user": self.user, "like": label == 1, "level": levels})

        likes = pl.col("like").sum().cast(pl.Float64)
        skips = pl.len() - likes
        rank_sum = pl.col("level").rank().filter("like").sum()
        auroc = (rank_sum - likes * (likes + 1) / 2) / (likes * skips)
        by_row = rows.select(auroc.over("user")).to_series().to_numpy()
        return self.mean(by_row, np.isfinite(by_row))

    def _summed(self, by_user: Array) -> Array:
        return np.einsum("u,ur->r", by_user, self.weights)  # unlike `@`, it makes no float copy of the weights


def ratio(numerator: Array, denominator: Array) -> Array:
    """Not finite where the denominator is 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return numerator / denominator


@kernel
def _levels(rising_scores: Array) -> Array:
    """Whole numbers in the order of the scores. Scores that differ only by rounding share one."""
    levels = np.empty(len(rising_scores), np.int64)
    first = 0
    for row, score in enumerate(rising_scores):
        if score - rising_scores[first] > _ROUNDING * abs(score):
            first = row
        levels[row] = first
    return levels


@kernel
def _weighted_auroc(rising_levels: Array, is_like: Array, user: Array, weights: Array) -> Array:
    """AUROC under each column of the users' weights. A tie counts as half."""
    width = weights.shape[1]
    area = np.zeros(width)
    likes = np.zeros(width)
    skips = np.zeros(width)
    tied_likes = np.zeros(width)
    tied_skips = np.zeros(width)
    for row, level in enumerate(rising_levels):
        tied = tied_likes if is_like[row] else tied_skips
        for column in range(width):
            tied[column] += weights[user[row], column]
        if row + 1 < len(rising_levels) and rising_levels[row + 1] == level:
            continue
        for column in range(width):
            area[column] += tied_likes[column] * (skips[column] + tied_skips[column] / 2)
            likes[column] += tied_likes[column]
            skips[column] += tied_skips[column]
            tied_likes[column] = 0
            tied_skips[column] = 0
    for column in range(width):
        area[column] /= likes[column] * skips[column]
    return area


def log_losses(label: Array, probability: Array) -> Array:
    probability = probability.astype(np.float64).clip(1e-6, 1 - 1e-6)
    return -np.log(np.where(label == 1, probability, 1 - probability))


def calibration_bins(observed: Array, predicted: Array) -> pl.DataFrame:
    """The mean prediction and the mean outcome in each tenth of the predictions."""
    rows = pl.DataFrame({"predicted": predicted, "observed": observed}).cast(pl.Float64)
    rank = pl.col("predicted").rank("min").cast(pl.Int64) - 1
    bins = rows.group_by(tenth=rank * _CALIBRATION_BINS // len(rows))
    return bins.agg(pl.all().mean(), rows=pl.len()).sort("tenth").drop("tenth")


def ranks(targets: pl.Series, lists: list[list[str]]) -> Array:
    """Each target's place in its list, from 1. It is infinite if the list lacks it."""
    pairs = zip(targets, lists, strict=True)
    return np.array([found.index(target) + 1 if target in found else np.inf for target, found in pairs])


def discounted_gains(ranks: Array) -> Array:
    """The nDCG of lists that each have one right item."""
    return 1 / np.log2(1 + ranks)
