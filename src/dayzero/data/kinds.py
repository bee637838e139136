"""Infer what kind of feature a column holds."""

import re

import polars as pl

from dayzero.data import values
from dayzero.data.options import Kind
from dayzero.data.roles import plain
from dayzero.data.tables import Table
from dayzero.data.times import time_readings
from dayzero.data.tokens import UNSPACED, listed

_TAG_NAMES = {"tag", "tags", "genre", "genres", "topics", "keywords", "categories", "labels", "hashtags"}
_ID_NAME = re.compile(r"(^|[\W_])(id|ID|Id)$|[a-z](Id|ID)$|(?i:^(author|seller|creator|zip|postcode)$)")
_LIST_OF_DECIMALS = r"^\[[-+\d\s.,eE]*\d\.\d*[-+\d\s.,eE]*\]$"


def kinds_of(table: Table) -> dict[str, Kind]:
    """Each column's kind, chosen by the user or else inferred, in an order that ignores the table's."""
    chosen = {plain(name): kind for name, kind in table.options.kinds.items()}
    names = sorted(table.frame.columns, key=plain)
    return {name: chosen.get(plain(name)) or infer_kind(table.frame[name], table.options.time_format) for name in names}


def is_unusable(column: pl.Series) -> bool:
    """Objects, bytes, records and lists of lists."""
    dtype = column.dtype.inner if isinstance(column.dtype, pl.List | pl.Array) else column.dtype
    return dtype.is_nested() or dtype in (pl.Object, pl.Binary)


def infer_kind(column: pl.Series, time_format: str | None) -> Kind:
    column = column.drop_nulls()
    dtype = column.dtype
    if column.is_empty() or is_unusable(column):
        return "ignore"
    if isinstance(dtype, pl.List | pl.Array):
        return "vector" if dtype.inner.is_float() or (dtype == pl.Array and dtype.inner.is_numeric()) else "tags"
    if dtype in (pl.Date, pl.Datetime):
        return "time"
    if plain(column.name) in _TAG_NAMES:
        return "tags"
    if dtype == pl.Boolean or _ID_NAME.search(column.name):
        return "category"
    if dtype.is_numeric() or dtype == pl.Duration:
        return "number"
    return _kind_of_text(values.without_blanks(column).drop_nulls(), time_format)


def _kind_of_text(text: pl.Series, time_format: str | None) -> Kind:
    if text.is_empty():
        return "ignore"
    if values.number_readings(text):
        return "category" if text.str.contains(r"^0\d").any() else "number"  # 007 is a code
    if text.str.contains(_LIST_OF_DECIMALS).all():
        return "vector"
    if text.str.contains(r"\d").all() and not time_readings(text.unique().sort().head(200), time_format)[0].has_nulls():
        return "time"
    if (
        _share(values.bare_numbers(text).str.contains(values.NUMBER_LIKE)) >= 0.75
        and not text.str.contains(r"^0\d").any()
    ):
        return "number"  # with a few stray words, which are then refused by row rather than silently changing the kind
    if text.str.contains(r"^\[.*\]$").all():
        return "tags"
    if _share(text.str.contains(r"\S\|\S")) > 0.01:
        parts = listed(text).explode()
        if parts.n_unique() < len(parts):
            return "tags"
    length = text.str.count_matches(r"\S+") + text.str.count_matches(f"[{UNSPACED}]") / 2
    repeats = text.n_unique() <= len(text) / 3
    return "text" if _share(length > (4 if repeats else 1)) > 0.3 else "category"


def _share(flags: pl.Series) -> float:
    return int(flags.sum()) / len(flags)
