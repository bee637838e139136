"""Infer what kind of feature a column holds."""

import re

import polars as pl

from dayzero.data import values
from dayzero.data.options import Kind
from dayzero.data.roles import chosen_kind, plain
from dayzero.data.tables import Table
from dayzero.data.times import time_readings, without_zero_times
from dayzero.data.tokens import POSTGRES_ARRAY, UNSPACED, tags

_TAG_NAMES = {"tag", "tags", "genre", "genres", "topics", "keywords", "categories", "labels", "hashtags"}
_ID_NAME = re.compile(r"(^|[\W_])(id|ID|Id)$|[a-z](Id|ID)$|(?i:^(author|seller|creator|zip|postcode)$)")
_LIST_OF_DECIMALS = r"^[\[{][-+\d\s.,eE]*\d\.\d*[-+\d\s.,eE]*[\]}]$"
_CODE = r"^0\d"  # such as 007


def kinds_of(table: Table) -> dict[str, Kind]:
    """Each column's kind, chosen by the user or else inferred, in an order that ignores the table's."""
    options = table.options
    return {
        name: chosen_kind(name, options) or infer_kind(table.frame[name], options.time_format)
        for name in sorted(table.frame.columns, key=plain)
    }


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
        is_vector = dtype.inner.is_float() or (dtype == pl.Array and dtype.inner.is_numeric())
        return "vector" if is_vector else "tags"
    if dtype in (pl.Date, pl.Datetime):
        return "time"
    if plain(column.name.rpartition(".")[2]) in _TAG_NAMES:
        return "tags"
    if dtype == pl.Boolean or _ID_NAME.search(column.name):
        return "category"
    if dtype.is_numeric() or dtype == pl.Duration:
        return "number"
    # Each distinct value is looked at once, as a context has few of them in millions of rows.
    distinct, counts = column.cast(pl.String).alias("cell").value_counts()
    text = without_zero_times(values.without_blanks(distinct))
    kind = _kind_of_text(text.drop_nulls(), counts.filter(text.is_not_null()), time_format)
    return "category" if kind == "number" and isinstance(dtype, pl.Categorical | pl.Enum) else kind


def _kind_of_text(text: pl.Series, counts: pl.Series, time_format: str | None) -> Kind:
    """`counts` says in how many rows each text is."""
    rows = int(counts.sum())

    def share(flags: pl.Series) -> float:
        return int(counts.filter(flags).sum()) / rows

    if text.is_empty():
        return "ignore"
    has_codes = text.str.contains(_CODE).any()
    if values.number_readings(text):
        return "category" if has_codes else "number"
    if text.str.contains(_LIST_OF_DECIMALS).all():
        return "vector"
    if _are_times(text, time_format):
        return "time"
    if not has_codes and share(values.bare_numbers(text).str.contains(values.NUMBER_LIKE)) >= 0.75:
        return "number"  # so that a stray word is refused by row, and does not silently change the kind
    if text.str.contains(rf"^\[.*\]$|{POSTGRES_ARRAY}").all():
        return "tags"
    if share(text.str.contains(r"\S\|\S")) > 0.01 and (rows > len(text) or _has_repeated_tags(text)):
        return "tags"
    length = text.str.count_matches(r"\S+") + text.str.count_matches(f"[{UNSPACED}]") / 2
    repeats = text.n_unique() <= rows / 3
    return "text" if share(length > (4 if repeats else 1)) > 0.3 else "category"


def _has_repeated_tags(text: pl.Series) -> bool:
    met: set[str] = set()
    for found in map(tags, text):
        if not met.isdisjoint(found):
            return True
        met.update(found)
    return False


def _are_times(text: pl.Series, time_format: str | None) -> bool:
    if not text.str.contains(r"\d").all():
        return False
    sample = text.unique().sort().head(200)
    return not time_readings(sample, time_format)[0].has_nulls()
