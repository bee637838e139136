"""One feature column: what was learned of it in training, and the tokens that its values give."""

import logging
import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Metadata
from dayzero.base.units import DAY
from dayzero.data import tokens, values, vectors
from dayzero.data.kinds import is_unusable
from dayzero.data.options import Kind
from dayzero.data.roles import plain
from dayzero.data.tables import CellError, Table
from dayzero.data.times import times

logger = logging.getLogger(__name__)

_KNOTS = 12
_TOKENISERS = {"text": tokens.words, "tags": tokens.listed, "category": tokens.categories}
_WIDTH_LIMITS = {"text": (16, 64), "tags": (8, 32), "category": (1, 1)}
_BIN_WIDTH = 2
_CYCLE_WIDTH = 2
_HOURS_IN_A_DAY = 24
_DAYS_IN_A_WEEK = 7


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    width: int
    """The most tokens that one value gives."""
    knots: list[float] = field(default_factory=list)
    projection: vectors.Projection | None = None

    @classmethod
    def fit(cls, table: Table, name: str, kind: Kind) -> Self:
        _refuse_unusable(table, name, kind)
        if kind == "vector":
            projection = vectors.Projection.fit(vectors.matrix(table, name))
            return cls(name, kind, width=len(projection.axes), projection=projection)
        if kind in _TOKENISERS:
            usual = _TOKENISERS[kind](table.frame[name]).list.len().quantile(0.98) or 0
            width = np.clip(math.ceil(usual / 8) * 8, *_WIDTH_LIMITS[kind])
            return cls(name, kind, width=int(width))
        numbers = _numbers(table, name, kind)
        numbers = numbers[np.isfinite(numbers)]
        knots = np.unique(numbers)
        if len(knots) > 2 * _KNOTS:
            shares = np.linspace(0.005, 0.995, _KNOTS)
            knots = np.unique(np.quantile(numbers, shares, method="nearest"))
        width = _BIN_WIDTH + (_CYCLE_WIDTH if kind == "time" else 0)
        return cls(name, kind, width=width, knots=knots.tolist() or [0.0])

    @property
    def length(self) -> int | None:
        """Of a vector."""
        return len(self.projection.mean) if self.projection else None

    def encode(self, table: Table, name: str) -> tuple[Array, Array]:
        """Keys and weights, each [rows, width], of the column that the table calls `name`."""
        salt = plain(self.name)
        _refuse_unusable(table, name, self.kind)
        if self.projection:
            weight = self.projection.apply(vectors.matrix(table, name, self.length))
            return np.where(weight != 0, tokens.numbered(salt, self.width), 0), weight
        if self.kind in _TOKENISERS:
            return tokens.padded(_TOKENISERS[self.kind](table.frame[name]), salt, self.width)
        numbers = _numbers(table, name, self.kind)
        key, weight = tokens.binned(numbers, self.knots, salt)
        if self.kind == "number":
            return key, weight
        is_known = ~np.isnan(numbers)[:, None]
        cycle = _hour_and_weekday(numbers, salt) * is_known
        return np.hstack([key, cycle]), np.hstack([weight, is_known, is_known])

    def pack(self) -> Metadata:
        projection = self.projection and {"mean": self.projection.mean, "axes": self.projection.axes}
        return {
            "name": self.name,
            "kind": self.kind,
            "width": self.width,
            "knots": self.knots,
            "projection": projection,
        }

    @classmethod
    def unpack(cls, metadata: Metadata) -> Self:
        saved = metadata["projection"]
        return cls(
            name=metadata["name"],
            kind=metadata["kind"],
            width=metadata["width"],
            knots=metadata["knots"],
            projection=saved and vectors.Projection(mean=saved["mean"], axes=saved["axes"]),
        )


def check_cells(table: Table, name: str, kind: Kind, length: int | None = None) -> None:
    """Refuse cells that do not suit the kind. Any text gives words, tags or a category."""
    _refuse_unusable(table, name, kind)
    if kind == "vector":
        vectors.matrix(table, name, length)
    elif kind in ("number", "time"):
        _numbers(table, name, kind)


def without_bad_cells(table: Table, name: str, kind: Kind, length: int | None = None) -> Table:
    """With such cells missing, and a warning."""
    first = None
    count = 0
    while True:
        try:
            check_cells(table, name, kind, length)
            break
        except CellError as error:
            first = first or error
            count += int(error.bad.sum())
            cells = table.frame.select(pl.when(~error.bad).then(table.frame[name])).to_series()
            kept = cells if cells.count() else pl.Series([None] * len(cells), dtype=pl.String)
            table = replace(table, frame=table.frame.with_columns(kept.alias(name)))
    if first:
        logger.warning(f"{first} Such values of {name} count as missing: {count:,} in all.")
    return table


def _refuse_unusable(table: Table, name: str, kind: Kind) -> None:
    cells = table.frame[name]
    if is_unusable(cells):
        table.refuse(name, cells.is_not_null(), f"is nested too deeply to be read as {kind}.")


def _numbers(table: Table, name: str, kind: Kind) -> Array:
    """NaN where missing."""
    read = times if kind == "time" else values.floats
    return read(table, name).cast(pl.Float64).to_numpy()


def _hour_and_weekday(moments: Array, salt: str) -> Array:
    """Keys [rows, 2]."""
    hours = np.nan_to_num(moments // (DAY // _HOURS_IN_A_DAY)).astype(np.int64)
    hour = hours % _HOURS_IN_A_DAY
    weekday = hours // _HOURS_IN_A_DAY % _DAYS_IN_A_WEEK
    keys = tokens.numbered(f"{salt} cycle", _HOURS_IN_A_DAY + _DAYS_IN_A_WEEK)
    return keys[np.stack([hour, _HOURS_IN_A_DAY + weekday], axis=1)]
