"""Dense vectors, given or made by a pretrained text encoder, reduced to a few components."""

import functools
from typing import Any, Self

import numpy as np
import polars as pl
import pydantic

from dayzero.base.arrays import Array
from dayzero.data.tables import Table
from dayzero.errors import InputError, import_extra

COMPONENTS = 32
_LIMIT = 1e15  # keeps sums of squares finite


class Projection(pydantic.BaseModel):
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
        variances, axes = np.linalg.eigh((vectors - mean).T @ (vectors - mean) / len(vectors))
        scale = np.sqrt(max(variances[-COMPONENTS:].sum(), 1e-30))
        return cls(mean=mean.tolist(), axes=(axes.T[::-1][:COMPONENTS] / scale).tolist())

    def apply(self, vectors: Array) -> Array:
        axes = np.reshape(self.axes, (len(self.axes), len(self.mean)))
        components: Array = np.nan_to_num(vectors - self.mean) @ axes.T
        return components.clip(-3, 3).astype(np.float32)


def matrix(table: Table, name: str, length: int | None = None) -> Array:
    """The column as [rows, length], NaN where missing. Without `length`, the commonest one is right."""
    column = table.frame[name]
    if not column.dtype.is_nested():
        column = column.cast(pl.String).str.extract_all(r"[^\[\]\s,;|]+")
    text, column = column, column.cast(pl.List(pl.Float64), strict=False)
    if text.dtype == pl.List(pl.String):
        table.refuse(name, column.list.drop_nulls().list.len() != text.list.len(), "is not a list of numbers.")
    lengths = column.list.len().fill_null(0)
    present = lengths > 0
    if length is None:
        length = int(lengths.filter(present).mode().min() or 0)  # type: ignore[arg-type]
    table.refuse(name, present & (lengths != length), f"is not a vector of {length} numbers, as the others are.")
    vectors = np.full((len(column), length), np.nan)
    if present.any():
        vectors[present.to_numpy()] = column.filter(present).explode().to_numpy().reshape(-1, length)
    return vectors.clip(-_LIMIT, _LIMIT)


@functools.lru_cache(maxsize=2)
def load_encoder(name: str) -> Any:
    library = import_extra("sentence_transformers", "text")
    try:
        return library.SentenceTransformer(name)
    except (OSError, ValueError) as error:
        raise InputError(f'--text-encoder "{name}" cannot be loaded: {str(error).splitlines()[0]}') from None


def encode_text(text: pl.Series, encoder: str) -> pl.Series:
    """A vector for each text, null where there is none."""
    distinct = text.filter(text != "").unique().sort()
    if distinct.is_empty():
        return pl.repeat(None, len(text), dtype=pl.List(pl.Float32), eager=True)
    found = load_encoder(encoder).encode(distinct.to_list(), normalize_embeddings=True, show_progress_bar=False)
    known = pl.DataFrame({"text": distinct, "vector": pl.Series(found).arr.to_list()})
    return text.to_frame("text").join(known, on="text", how="left", maintain_order="left")["vector"]
