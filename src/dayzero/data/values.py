"""Columns as people write them, turned into ids, numbers and labels."""

import decimal
import numbers
from collections.abc import Iterable

import numpy as np
import polars as pl

from dayzero.data.tables import Table
from dayzero.errors import InputError

_SHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!")
_MISSING = ["", "na", "n/a", "nan", "null", "none", "-", "\\n", *_SHEET_ERRORS]
_POINT_DECIMAL = r"^[-+]?(\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?$"
_COMMA_DECIMAL = r"^[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?$"
NUMBER_LIKE = r"^[-+]?[\d.,]+$"


def as_id(value: object) -> str:
    """One id as text: 7, 7.0 and "7" agree."""
    if type(value) is str:
        return value
    if isinstance(value, decimal.Decimal):
        text = f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral) and value % 1 == 0:
        return str(int(float(value)))
    return str(value)


def as_ids(values: Iterable[object]) -> list[str]:
    if isinstance(values, str):
        raise InputError(f'Give a list of ids, such as ["{values}"], not one id.')
    return [value if type(value) is str else as_id(value) for value in values]


def as_text(column: pl.Series) -> pl.Series:
    """A column as text, with whole numbers spelled without a decimal point."""
    if isinstance(column.dtype, pl.Decimal) and column.dtype.scale:
        return column.cast(pl.String).str.strip_chars_end("0").str.strip_chars_end(".")
    if column.dtype == pl.Duration:
        return column.dt.to_string()
    if not column.dtype.is_float():
        return column.cast(pl.String)
    column = column.fill_nan(None)
    whole = column.cast(pl.Int64, strict=False)
    is_whole = (whole == column).fill_null(False)
    return whole.cast(pl.String).zip_with(is_whole, column.cast(pl.String))


def as_text_lists(column: pl.Series) -> pl.Series:
    """The same within a column of lists."""
    lists = column.cast(pl.List(pl.String))
    inner = getattr(column.dtype, "inner", pl.String)
    if inner.is_float() or inner.is_decimal():
        return lists.list.eval(pl.element().str.replace(r"\.0*$|(\.\d*[1-9])0+$", "${1}"))
    return lists


def ids(table: Table, name: str) -> pl.Series:
    column = table.frame[name]
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        table.refuse(name, column.is_not_null(), "is not an id. Ids are text or whole numbers.")
    if column.dtype.is_float():
        exact_below = 2.0**53 if column.dtype == pl.Float64 else 2.0**24
        lossy = column.fill_nan(None).abs() >= exact_below
        table.refuse(name, lossy, "has lost digits as a floating-point number. Store ids as text.")
    text = as_text(column)
    if text.has_nulls() or text.min() == "":
        table.refuse(name, text.is_null() | (text == ""), "is not an id. Every row needs one.")
    return text


def holds_lists(column: pl.Series) -> bool:
    """Whether a column lists several ids in a cell, as against a count or one id."""
    if column.dtype == pl.String:
        return column.str.contains(r"^\[|\S\s*[|,; ]\s*\S").any()
    return isinstance(column.dtype, pl.List | pl.Array)


def id_lists(table: Table, name: str) -> pl.Series:
    """Each cell as a list of ids, from a list or from text such as "a|b", "a,b", "a b" or "['a', 'b']"."""
    column = table.frame[name]
    if isinstance(column.dtype, pl.List | pl.Array):
        if column.dtype.inner.is_nested():
            table.refuse(name, column.is_not_null(), "is not a list of ids.")
        lists = as_text_lists(column)
    else:
        text = as_text(column).str.strip_chars("[]{} ")
        present = (each for each in "|,;" if text.str.contains(each, literal=True).any())
        separator = next(present, " ")
        lists = text.str.split(separator).list.eval(pl.element().str.strip_chars(" '\""))
    return lists.list.filter(pl.element() != "").fill_null([])


def without_blanks(column: pl.Series) -> pl.Series:
    """Text with the usual spellings of "no value" made null."""
    text = column.cast(pl.String).str.strip_chars()
    return text.set(text.str.to_lowercase().is_in(_MISSING).fill_null(False), None)


def bare_numbers(column: pl.Series) -> pl.Series:
    """Text without currency signs or spaces between digits, and with (3) and 3- written as -3."""
    text = without_blanks(column).str.replace_all(r"[$€£¥%\u00a0\u202f]", "")
    text = text.str.normalize("NFKC")
    return text.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$|^\u2212(.*)", "-$1$2$3")


def number_readings(column: pl.Series) -> list[pl.Series]:
    """Each way to read every value as a number. None fits a word; two fit "1,234"."""
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return [_without_nans(column.cast(pl.Float64))]
    if isinstance(column.dtype, pl.Duration):
        return [column.dt.total_microseconds() / 1e6]
    if column.dtype.is_nested() or column.dtype.is_temporal():
        return []
    if column.dtype == pl.String:  # the usual case in one step
        plain = column.cast(pl.Float64, strict=False)
        if plain.null_count() == column.null_count() and _without_nans(plain) is plain:
            return [plain]
    text = bare_numbers(column)
    plain = text.cast(pl.Float64, strict=False)
    if plain.null_count() == text.null_count():
        return [plain]
    return [
        text.str.replace_all(group, "", literal=True).str.replace(",", ".").cast(pl.Float64)
        for pattern, group in ((_POINT_DECIMAL, ","), (_COMMA_DECIMAL, "."))
        if text.str.contains(pattern).all()
    ]


def _without_nans(numbers: pl.Series) -> pl.Series:
    """The same series if it has none, which spares planning a query."""
    has_nans = np.count_nonzero(np.isnan(numbers.to_numpy())) > numbers.null_count()
    return numbers.fill_nan(None) if has_nans else numbers


def floats(table: Table, name: str) -> pl.Series:
    """A column as numbers, null where empty."""
    column = table.frame[name]
    readings = number_readings(column)
    if len(readings) == 2:
        way_out = "could hold a decimal comma or a thousands separator. Write it with a decimal point."
        table.refuse(name, readings[0] != readings[1], way_out)
    if not readings:
        bad = column.is_not_null()
        if column.dtype == pl.String:
            text = bare_numbers(column)
            bad = text.is_not_null() & text.cast(pl.Float64, strict=False).is_null()
            words = bad & ~text.str.contains(NUMBER_LIKE)
            bad = words if words.any() else bad
        way_out = f" If the column is not one of numbers, fit with --kind {name}=category."
        table.refuse(name, bad, "is not a number." + ("" if table.ids is None else way_out))
        return pl.Series(name, [None] * len(column), pl.Float64)
    return readings[0]
