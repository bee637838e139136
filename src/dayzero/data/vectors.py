"""Dense vectors, given or made by a pretrained text encoder, reduced to a few components."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from dayzero.base.arrays import Array
from dayzero.data.tables import Table

COMPONENTS = 32
_LIMIT = 1e15  # keeps sums of squares finite


@dataclass(frozen=True)
class Projection:
    """Principal components, scaled so that a typical vector has length 1."""

    mean: list[float]
    axes: list[list[float]]

    @classmethod
    def fit(cls, vectors: Array) -> Self:
        vectors = vectors[~np.isnan(vectors).all(axis=1)] if vectors.size else vectors
        if not vectors.size:
            return cls(mean=[0.0] * vectors.shape[1], axes=[])
        vectors = np.nan_to_num(vectors)
        vectors = vectors.clip(*np.quantile(vectors, [0.001, 0.999], axis=0, method="nearest"))
        mean = vectors.mean(axis=0)
        centred = vectors - mean
        variances, axes = np.linalg.eigh(centred.T @ centred / len(vectors))
        scale = np.sqrt(max(variances[-COMPONENTS:].sum(), 1e-30))
        return cls(mean=mean.tolist(), axes=(axes.T[::-1][:COMPONENTS] / scale).tolist())

    def apply(self, vectors: Array) -> Array:
        axes = np.reshape(self.axes, (len(self.axes), len(self.mean)))
        components: Array = np.nan_to_num(vectors - self.mean) @ axes.T
        return components.clip(-3, 3).astype(np.float32)


def matrix(table: Table, name: str, length: int | None = None) -> Array:
    """The column as [rows, length], NaN where missing. Without `length`, the commonest one is right."""
    cells = table.frame[name]
    if not cells.dtype.is_nested():
        cells = cells.cast(pl.String).str.extract_all(r"[^\[\]{}\s,;|]+")
    column = cells.cast(pl.List(pl.Float64), strict=False)
    if cells.dtype == pl.List(pl.String):
        has_words = column.list.drop_nulls().list.len() != cells.list.len()
        table.refuse(name, has_words, "is not a list of numbers.")
    lengths = column.list.len().fill_null(0)
    present = lengths > 0
    if length is None:
        length = int(lengths.filter(present).mode().min() or 0)  # type: ignore[arg-type]
    problem = f"is not a vector of {length} numbers, as the others are."
    table.refuse(name, present & (lengths != length), problem)
    vectors = np.full((len(column), length), np.nan)
    if present.any():
        numbers = column.filter(present).explode().to_numpy()
        vectors[present.to_numpy()] = numbers.reshape(-1, length)
    return within_limits(vectors)


def within_limits(vectors: Array) -> Array:
    return vectors.clip(-_LIMIT, _LIMIT)
