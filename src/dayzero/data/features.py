"""Turn item, user and context columns into tokens. Fitted on training rows only, and saved with the model."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
import pydantic

from dayzero.base.arrays import Array
from dayzero.base.log import Tokens
from dayzero.data import tokens, values, vectors
from dayzero.data.kinds import is_unusable, kinds_of
from dayzero.data.options import Kind
from dayzero.data.roles import plain
from dayzero.data.tables import Table
from dayzero.data.times import times
from dayzero.errors import InputError

VOCABULARY_LIMIT = 50_000
_KNOTS = 12
_LISTS = {"text": tokens.words, "tags": tokens.listed, "category": tokens.categories}
_WIDTH_LIMITS = {"text": (16, 64), "tags": (8, 32), "category": (1, 1)}
_HOUR = 3_600_000_000
_ENCODED_TEXT = "(encoded text)"


class Column(pydantic.BaseModel):
    name: str
    kind: Kind
    width: int
    """The most tokens that one value gives."""
    knots: list[float] = []
    projection: vectors.Projection | None = None

    @classmethod
    def fit(cls, table: Table, name: str, kind: Kind) -> Self:
        if kind == "vector":
            projection = vectors.Projection.fit(vectors.matrix(table, name))
            return cls(name=name, kind=kind, width=len(projection.axes), projection=projection)
        if kind in _LISTS:
            usual = _LISTS[kind](table.frame[name]).list.len().quantile(0.98) or 0
            return cls(name=name, kind=kind, width=int(np.clip(-(-usual // 8) * 8, *_WIDTH_LIMITS[kind])))
        numbers = _numbers(table, name, kind)
        numbers = numbers[np.isfinite(numbers)]
        knots = np.unique(numbers)
        if len(knots) > 2 * _KNOTS:
            knots = np.unique(np.quantile(numbers, np.linspace(0.005, 0.995, _KNOTS), method="nearest"))
        return cls(name=name, kind=kind, width=2 if kind == "number" else 4, knots=knots.tolist() or [0.0])

    def encode(self, table: Table, name: str) -> tuple[Array, Array]:
        """Keys and weights, each [rows, width]."""
        salt, column = plain(self.name), table.frame[name]
        if is_unusable(column):
            table.refuse(name, column.is_not_null(), f"is nested too deeply to be read as {self.kind}.")
        if self.projection:
            weight = self.projection.apply(vectors.matrix(table, name, len(self.projection.mean)))
            return np.where(weight != 0, tokens.numbered(salt, self.width), 0), weight
        if self.kind in _LISTS:
            return tokens.padded(_LISTS[self.kind](column), salt, self.width)
        numbers = _numbers(table, name, self.kind)
        key, weight = tokens.binned(numbers, self.knots, salt)
        if self.kind == "number":
            return key, weight
        hours, known = np.nan_to_num(numbers // _HOUR).astype(np.int64), ~np.isnan(numbers)[:, None]
        cycle = tokens.numbered(f"{salt} cycle", 31)[np.stack([hours % 24, 24 + hours // 24 % 7], axis=1)]
        return np.hstack([key, cycle * known]), np.hstack([weight, known, known])


@dataclass(frozen=True)
class Features:
    columns: list[Column]
    vocabulary: Array
    """Sorted keys of the commonest training tokens, after a 0 that stands for all others."""
    text_encoder: str | None = None

    @classmethod
    def fit(cls, table: Table, text_encoder: str | None = None) -> tuple[Self, Tokens]:
        """The features of a table's columns, and the table's own tokens."""
        columns = [Column.fit(table, name, kind) for name, kind in kinds_of(table).items() if kind != "ignore"]
        if text_encoder:
            if not any(column.kind == "text" for column in columns):
                raise InputError(f"--text-encoder needs a text column, and {table.name} has none.")
            table = _with_encoded_text(table, columns, text_encoder)
            columns.append(Column.fit(table, _ENCODED_TEXT, "vector"))
        key, weight = _encode(table, columns)
        features = cls(columns, _commonest(key), text_encoder)
        return features, features._tokens(key, weight)

    def kinds(self) -> dict[str, Kind]:
        return {column.name: column.kind for column in self.columns}

    def slots(self) -> list[Kind]:
        """The kind of each token slot."""
        return [column.kind for column in self.columns for _ in range(column.width)]

    def encode(self, table: Table) -> Tokens:
        """The tokens of each row. An absent column counts as a column of missing values."""
        if self.text_encoder and len(table.numbers):
            table = _with_encoded_text(table, self.columns, self.text_encoder)
        return self._tokens(*_encode(table, self.columns))

    def check(self, table: Table) -> None:
        """Refuse a table that `encode` would. Any text gives words, tags or a category, so that work is skipped."""
        for column in self.columns:
            name = table.named(column.name)
            if name and (column.kind not in _LISTS or is_unusable(table.frame[name])):
                column.encode(table, name)

    def _tokens(self, key: Array, weight: Array) -> Tokens:
        found = np.searchsorted(self.vocabulary, key).clip(max=len(self.vocabulary) - 1)
        return Tokens(key, np.where(self.vocabulary[found] == key, found, 0).astype(np.int32), weight)

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        metadata = {"columns": [column.model_dump() for column in self.columns], "text_encoder": self.text_encoder}
        return metadata, {"vocabulary": self.vocabulary}

    @classmethod
    def unpack(cls, metadata: dict[str, Any], arrays: dict[str, Array]) -> Self:
        return cls([Column(**column) for column in metadata["columns"]], arrays["vocabulary"], metadata["text_encoder"])


def _encode(table: Table, columns: list[Column]) -> tuple[Array, Array]:
    key, _, weight = Tokens.blank(len(table.numbers), sum(column.width for column in columns))
    start = 0
    for column in columns if len(key) else []:
        slots = slice(start, start := start + column.width)
        key[:, slots], weight[:, slots] = column.encode(*_holding(table, column.name))
    return key, weight


def _with_encoded_text(table: Table, columns: list[Column], encoder: str) -> Table:
    held = [_holding(table, column.name) for column in columns if column.kind == "text"]
    parts = [values.as_text(source.frame[name]) for source, name in held]
    text = pl.select(pl.concat_str(parts, separator=". ", ignore_nulls=True)).to_series()
    encoded = vectors.encode_text(text, encoder).alias(_ENCODED_TEXT)
    return replace(table, frame=pl.DataFrame([*table.frame, encoded]))


def _holding(table: Table, name: str) -> tuple[Table, str]:
    """A table that holds the column, and the column's name there."""
    if found := table.named(name):
        return table, found
    empty = pl.repeat(None, len(table.numbers), dtype=pl.String, eager=True).alias(name)
    return replace(table, frame=empty.to_frame()), name


def _numbers(table: Table, name: str, kind: Kind) -> Array:
    """NaN where missing."""
    return (times if kind == "time" else values.floats)(table, name).cast(pl.Float64).to_numpy()


def _commonest(key: Array) -> Array:
    """A token that only one row has could only be memorised, so it gets no weights."""
    distinct, counts = np.unique(key[key != 0], return_counts=True)
    order = np.argsort(-counts, kind="stable")[:VOCABULARY_LIMIT]
    kept = distinct[order[counts[order] >= min(2, len(key) // 20)]]
    return np.concatenate([np.zeros(1, np.uint32), np.sort(kept)])
