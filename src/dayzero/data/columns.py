"""One feature column: what was learned of it in training, and the tokens that its values give."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Metadata
from dayzero.base.units import DAY
from dayzero.data import tokens, vectors
from dayzero.data.cells import Cells
from dayzero.data.options import Kind
from dayzero.data.roles import plain

_KNOTS = 12
TOKENISERS = {"text": tokens.words, "tags": tokens.tags, "category": tokens.categories}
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
    def fit(cls, name: str, kind: Kind, cells: Cells) -> Self:
        if kind == "vector":
            projection = vectors.Projection.fit(cells)
            return cls(name, kind, width=len(projection.axes), projection=projection)
        if kind in TOKENISERS:
            return cls(name, kind, width=_usual_width(kind, cells))
        numbers = cells[np.isfinite(cells)]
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

    def missing(self, rows: int) -> Cells:
        """What stands for the column where it is not given."""
        if self.kind in TOKENISERS:
            return [None] * rows
        return np.full(rows if self.length is None else (rows, self.length), np.nan)

    def encode(self, cells: Cells, key: Array, weight: Array) -> None:
        """Write the cells' tokens to zeroed keys and weights, each [rows, width]."""
        salt = plain(self.name)
        if self.projection:
            weight[:] = self.projection.apply(cells)
            key[:] = np.where(weight != 0, tokens.numbered(salt, self.width), 0)
        elif self.kind in TOKENISERS:
            tokens.pad(tokens.key_lists(cells, TOKENISERS[self.kind], salt, self.width), key, weight)
        else:
            tokens.share_between_bins(cells, self._knots, tokens.numbered(salt, len(self.knots) + 1), key, weight)
        if self.kind == "time":
            is_known = ~np.isnan(cells)[:, None]
            key[:, _BIN_WIDTH:] = _hour_and_weekday(cells, salt) * is_known
            weight[:, _BIN_WIDTH:] = is_known

    @cached_property
    def _knots(self) -> Array:
        return np.array(self.knots, np.float64)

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


def _usual_width(kind: Kind, cells: Cells) -> int:
    """Enough slots for the tokens of nearly every cell."""
    least, most = _WIDTH_LIMITS[kind]
    if least == most:
        return least
    lengths = pl.Series([len(TOKENISERS[kind](cell)) for cell in cells if cell is not None], dtype=pl.Int64)
    usual = lengths.quantile(0.98) or 0
    return int(np.clip(math.ceil(usual / 8) * 8, least, most))


def _hour_and_weekday(moments: Array, salt: str) -> Array:
    """Keys [rows, 2]."""
    hours = np.nan_to_num(moments // (DAY // _HOURS_IN_A_DAY)).astype(np.int64)
    hour = hours % _HOURS_IN_A_DAY
    weekday = hours // _HOURS_IN_A_DAY % _DAYS_IN_A_WEEK
    keys = tokens.numbered(f"{salt} cycle", _HOURS_IN_A_DAY + _DAYS_IN_A_WEEK)
    return keys[np.stack([hour, _HOURS_IN_A_DAY + weekday], axis=1)]
