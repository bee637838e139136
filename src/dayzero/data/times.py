"""Times as people write them, turned into microseconds since 1970, UTC."""

import re
from datetime import date, datetime, timedelta
from time import time_ns

import polars as pl

from dayzero.data.options import DataOptions
from dayzero.data.tables import Table, read_table
from dayzero.data.values import number_readings, without_blanks
from dayzero.errors import InputError

Moment = datetime | date | str | int | float

_EPOCH = datetime(1970, 1, 1)
_EARLIEST, _LATEST = (int((datetime(year, 1, 1) - _EPOCH).total_seconds() * 1e6) for year in (1000, 9999))
_SHEET_EPOCH, _SHEET_DAYS = 25_569, (30_000e6, 60_000e6)  # 1970; and 1982 to 2064, if misread as seconds
_ISO = r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(?:\.\d+)?(Z|[-+][\d:]+)?"
_CLOCKS = (" %H:%M:%S%.f", "", " %H:%M:%S%.f%#z", " %H:%M", " %H:%M%#z", " %I:%M:%S %p", " %I:%M %p")
_UNAMBIGUOUS = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y")
_DAY_FIRST, _MONTH_FIRST = ("%d/%m/%Y", "%d-%m-%Y"), ("%m/%d/%Y", "%m-%d-%Y")


def times(table: Table, name: str) -> pl.Series:
    """A column as times, null where empty. A time with no zone is UTC."""
    column = table.frame[name]
    if column.dtype in (pl.Date, pl.Datetime):
        return column.dt.epoch("us")
    if column.dtype.is_nested() or column.dtype.is_temporal() or column.dtype == pl.Boolean:
        table.refuse(name, column.is_not_null(), "is not a date.")
    if (iso := _plain_iso(column)) is not None and not table.options.time_format:
        return iso
    text = column if column.dtype.is_numeric() else without_blanks(column)
    readings = time_readings(text, table.options.time_format)
    if text.dtype == pl.String and not table.options.time_format and _could_be_days(text, readings[0]):
        way_out = "Say which with --time-format spreadsheet or --time-format %s."
        table.refuse(name, text.is_not_null(), f"could be a spreadsheet's day number, or seconds. {way_out}")
    if len(readings) == 2:
        way_out = "Give the order with --time-format, such as '%d/%m/%Y %H:%M'."
        table.refuse(name, readings[0] != readings[1], f"could be day first or month first. {way_out}")
    unread = text.is_not_null() & ~readings[0].is_between(_EARLIEST, _LATEST).fill_null(False)
    table.refuse(name, unread, "is not a date. Give its format with --time-format.")
    return readings[0]


def _could_be_days(text: pl.Series, read: pl.Series) -> bool:
    return read.null_count() == text.null_count() and read.is_between(*_SHEET_DAYS).all()


def _plain_iso(column: pl.Series) -> pl.Series | None:
    """The usual case in one step: every value is ISO 8601, spelled as the first is."""
    shape = re.fullmatch(_ISO, column[0] or "") if column.dtype == pl.String and len(column) else None
    if not shape:
        return None
    spelling = f"%Y-%m-%d{shape[1]}%H:%M:%S%.f{'%#z' if shape[2] else ''}"
    read = column.str.to_datetime(spelling, time_unit="us", strict=False, cache=False).to_physical()
    numbers = read.to_numpy()
    return read if not read.has_nulls() and numbers.min() >= _EARLIEST and numbers.max() <= _LATEST else None


def time_readings(column: pl.Series, time_format: str | None) -> list[pl.Series]:
    """The reading that leaves fewest values unread, or two where day and month could be swapped."""
    if time_format == "spreadsheet" and (days := number_readings(column)):
        return [((days[0] - _SHEET_EPOCH) * 86_400).round().cast(pl.Int64, strict=False) * 1_000_000]
    if time_format:
        spelled = _parse(column.cast(pl.String), [time_format])
        if spelled.null_count() == column.null_count():
            return [spelled]
    numbers = [column] if column.dtype.is_numeric() else number_readings(column)
    if numbers:
        return [_from_numbers(column, numbers[0].cast(pl.Float64))]
    text = column.str.replace(r"(?i)(\d)T(\d)", "$1 $2").str.replace(r"(?i)\s*(UTC|GMT|Z)$", "")
    readings = [
        _parse(text, [day + clock for day in (*_UNAMBIGUOUS, *order) for clock in _CLOCKS])
        for order in (_DAY_FIRST, _MONTH_FIRST)[: 2 if text.str.contains(r"^\d\d?[-/]\d").any() else 1]
    ]
    if time_format:
        readings = [spelled, *readings]
    if text.str.contains(r"^\d{9}").any():  # Unix times, among which is something else
        readings.append(_from_numbers(text, text.cast(pl.Float64, strict=False)))
    fewest = min(reading.null_count() for reading in readings)
    best = [reading for reading in readings if reading.null_count() == fewest]
    return best if fewest == column.null_count() else best[:1]


def _parse(text: pl.Series, formats: list[str]) -> pl.Series:
    parsed = pl.Series([None] * len(text), dtype=pl.Int64)
    for spelling in formats:
        if parsed.null_count() == text.null_count():
            break
        try:
            read = text.str.to_datetime(spelling, time_unit="us", time_zone="UTC", strict=False).dt.epoch("us")
        except pl.exceptions.PolarsError as error:
            raise InputError(f'--time-format "{spelling}": {str(error).splitlines()[0]}') from None
        parsed = parsed.fill_null(read.set(read < _EARLIEST, None))  # "24" is not the year 24
    return parsed


def _from_numbers(column: pl.Series, numbers: pl.Series) -> pl.Series:
    """Dates like 20240131, or Unix time in the unit that the values' size implies."""
    whole = column.cast(pl.Int64, strict=False)
    if numbers.is_between(19000101, 21001231).all():
        dates = _parse(whole.cast(pl.String), ["%Y%m%d"])
        if dates.null_count() == column.null_count():
            return dates
    unit = unix_unit(numbers)
    return whole // 1000 if unit < 1 else (numbers * unit).round().cast(pl.Int64, strict=False)


def unix_unit(numbers: pl.Series) -> float:
    """In microseconds."""
    size = float(numbers.abs().median() or 0)  # type: ignore[arg-type]
    return 1e6 if size < 1e11 else 1e3 if size < 1e14 else 1 if size < 1e17 else 1e-3


def moment(value: Moment, what: str) -> int:
    """One time given as an argument."""
    if isinstance(value, datetime):
        return (value.replace(tzinfo=None) - (value.utcoffset() or timedelta()) - _EPOCH) // timedelta.resolution
    try:
        return int(times(read_table({what: [value]}, what, DataOptions()), what)[0])
    except (InputError, TypeError, IndexError):
        raise InputError(f'{what} "{value}" is not a time. Write it like 2024-01-31 or 2024-01-31T09:30.') from None


def as_datetime(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(time))


def clock() -> int:
    return time_ns() // 1000
