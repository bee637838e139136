"""Times as people write them, turned into microseconds since 1970, UTC."""

import math
import re
from datetime import UTC, date, datetime, timedelta
from time import time_ns
from typing import Any

import polars as pl

from dayzero.data.options import DataOptions
from dayzero.data.tables import Table, read_table
from dayzero.data.values import number_readings, without_blanks
from dayzero.errors import InputError

Moment = datetime | date | str | int | float

_EPOCH = datetime(1970, 1, 1)
_EPOCH_IN_UTC = _EPOCH.replace(tzinfo=UTC)
_EARLIEST = (datetime(1000, 1, 1) - _EPOCH) // timedelta.resolution
_LATEST = (datetime(9999, 1, 1) - _EPOCH) // timedelta.resolution
_YEAR_TWO = (datetime(2, 1, 1) - _EPOCH) // timedelta.resolution
_YEAR_ONE_IN_SECONDS = (datetime.min - _EPOCH).total_seconds()
_UNIX_UNITS = {"seconds": 1e6, "milliseconds": 1e3, "microseconds": 1.0, "nanoseconds": 1e-3}
"""Each in microseconds."""
_LARGEST_UNIX_TIME = 1e17  # in microseconds, about the year 5000
_LIKELY_TIMES = (3e14, 4.2e15)  # 1979 to 2103
_SHEET_EPOCH = 25_569  # 1970
_SHEET_DAYS = (30_000e6, 60_000e6)  # 1982 to 2064, if misread as seconds
_ISO = r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(?:\.\d+)?(Z|[-+][\d:]+)?"
_STRICT_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,6})?(?:Z|[-+]\d\d:[0-5]\d)?")
_CLOCKS = (" %H:%M:%S%.f", "", " %H:%M:%S%.f%#z", " %H:%M", " %H:%M%#z", " %I:%M:%S %p", " %I:%M %p")
_UNAMBIGUOUS = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y")
_NOT_DATES = (pl.Time, pl.Duration, pl.Boolean, pl.Binary, pl.Object)
_DAY_FIRST = ("%d/%m/%Y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%Y", "%m-%d-%Y")


def times(table: Table, name: str) -> pl.Series:
    """A column as times, null where empty. A time with no zone is UTC."""
    column = table.frame[name]
    time_format = table.options.time_format
    if column.dtype == pl.Datetime and (column.cast(pl.Int64).min() or 0) >= 0:  # type: ignore[operator]
        return column.cast(pl.Datetime("us", column.dtype.time_zone)).cast(pl.Int64)  # type: ignore[attr-defined]
    if column.dtype in (pl.Date, pl.Datetime):
        return without_zero_times(column).dt.epoch("us")
    if column.dtype.is_nested() or column.dtype in _NOT_DATES:
        table.refuse(name, column.is_not_null(), "is not a date.")
        return pl.Series(name, [None] * len(column), pl.Int64)
    if not time_format and (iso := _plain_iso(column)) is not None:
        return iso
    cells = without_zero_times(column if column.dtype.is_numeric() else without_blanks(column))
    readings = time_readings(cells, time_format)
    if len(readings) == 2:
        way_out = "Give the order with --time-format, such as '%d/%m/%Y %H:%M'."
        differ = readings[0] != readings[1]
        table.refuse(name, differ, f"could be day first or month first. {way_out}")
    read = readings[0]
    numbers = read.to_numpy()  # NaN where null
    if len(read) and numbers.min() >= _LIKELY_TIMES[0] and numbers.max() <= _LIKELY_TIMES[1]:
        return read
    if cells.dtype == pl.String and not time_format and _could_be_days(cells, read):
        way_out = "Say which with --time-format spreadsheet or --time-format %s."
        problem = f"could be a spreadsheet's day number, or seconds. {way_out}"
        table.refuse(name, cells.is_not_null(), problem)
    _refuse_mixed_units(table, name, cells.cast(pl.Float64, strict=False))
    unread = cells.is_not_null() & ~read.is_between(_EARLIEST, _LATEST).fill_null(False)
    table.refuse(name, unread, "is not a date. Give its format with --time-format.")
    return read


def without_zero_times(column: pl.Series) -> pl.Series:
    """With nulls for the year 1, which Go and .NET write for "no date", and for MySQL's 0000-00-00."""
    if column.dtype == pl.String:
        is_zero = column.str.contains(r"^(000[01]-\d\d-\d\d|-62135596800(000)*$)")
    elif column.dtype.is_numeric():
        if column.null_count() == len(column) or column.min() >= 0:  # type: ignore[operator]
            return column
        zeros = [_YEAR_ONE_IN_SECONDS * scale for scale in (1, 1e3, 1e6)]
        is_zero = column.cast(pl.Float64).is_in(zeros)
    elif column.dtype in (pl.Date, pl.Datetime):
        is_zero = column.dt.epoch("us") < _YEAR_TWO
    else:
        return column
    return column.clone().scatter(is_zero.arg_true(), None) if is_zero.any() else column


def _refuse_mixed_units(table: Table, name: str, numbers: pl.Series) -> None:
    """Refuse a number that is a likely time only in another unit than the column's."""
    usual = unix_unit(numbers)
    for unit, length in _UNIX_UNITS.items():
        if unit != usual:
            problem = f"looks like Unix {unit}, among times in {usual}. Write them all in one unit."
            table.refuse(name, (numbers * length).is_between(*_LIKELY_TIMES), problem)


def _could_be_days(text: pl.Series, read: pl.Series) -> bool:
    return read.null_count() == text.null_count() and read.is_between(*_SHEET_DAYS).all()


def _plain_iso(column: pl.Series) -> pl.Series | None:
    """The usual case in one step: every value is ISO 8601, spelled as the first is."""
    if column.dtype != pl.String or column.is_empty():
        return None
    shape = re.fullmatch(_ISO, column[0] or "")
    if not shape:
        return None
    spelling = f"%Y-%m-%d{shape[1]}%H:%M:%S%.f{'%#z' if shape[2] else ''}"
    read = column.str.to_datetime(spelling, time_unit="us", strict=False, cache=False).to_physical()
    numbers = read.to_numpy()
    is_whole = not read.has_nulls() and numbers.min() >= _EARLIEST and numbers.max() <= _LATEST
    return read if is_whole else None


def time_readings(column: pl.Series, time_format: str | None) -> list[pl.Series]:
    """The reading that leaves fewest values unread, or two where day and month could be swapped."""
    if time_format == "spreadsheet" and (days := number_readings(column)):
        seconds = ((days[0] - _SHEET_EPOCH) * 86_400).round()
        return [seconds.cast(pl.Int64, strict=False) * 1_000_000]
    if time_format:
        spelled = _parse(column.cast(pl.String), [time_format])
        if spelled.null_count() == column.null_count():
            return [spelled]
    numbers = [column] if column.dtype.is_numeric() else number_readings(column)
    if numbers:
        return [_from_numbers(column, numbers[0].cast(pl.Float64))]
    text = column.str.replace(r"(?i)(\d)T(\d)", "$1 $2").str.replace(r"(?i)\s*(UTC|GMT|Z)$", "")
    readings = [_parse(text, _spellings(_DAY_FIRST))]
    if text.str.contains(r"^\d\d?[-/]\d").any():
        readings.append(_parse(text, _spellings(_MONTH_FIRST)))
    if time_format:
        readings = [spelled, *readings]
    if text.str.contains(r"^\d{9}").any():  # Unix times, among which is something else
        readings.append(_from_numbers(text, text.cast(pl.Float64, strict=False)))
    fewest = min(reading.null_count() for reading in readings)
    best = [reading for reading in readings if reading.null_count() == fewest]
    return best if fewest == column.null_count() else best[:1]


def _spellings(order: tuple[str, ...]) -> list[str]:
    return [day + clock for day in (*_UNAMBIGUOUS, *order) for clock in _CLOCKS]


def _parse(text: pl.Series, formats: list[str]) -> pl.Series:
    parsed = pl.Series([None] * len(text), dtype=pl.Int64)
    for spelling in formats:
        if parsed.null_count() == text.null_count():
            break
        try:
            dates = text.str.to_datetime(spelling, time_unit="us", time_zone="UTC", strict=False)
        except pl.exceptions.PolarsError as error:
            raise InputError(f'--time-format "{spelling}": {str(error).splitlines()[0]}') from None
        read = dates.dt.epoch("us")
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
    if unit == "nanoseconds":  # too many digits for a float
        return whole // 1000
    return (numbers * _UNIX_UNITS[unit]).round().cast(pl.Int64, strict=False)


def unix_unit(numbers: pl.Series) -> str:
    """The longest unit in which a typical one of these numbers is a date."""
    return _unit_for(float(numbers.abs().median() or 0))  # type: ignore[arg-type]


def _unit_for(size: float) -> str:
    fitting = (unit for unit, length in _UNIX_UNITS.items() if size * length < _LARGEST_UNIX_TIME)
    return next(fitting, "nanoseconds")


def moment(value: Moment, what: str) -> int:
    """One time given as an argument."""
    if isinstance(value, datetime):
        return _since_epoch(value)
    try:
        return int(times(read_table({what: [value]}, what, DataOptions()), what)[0])
    except (InputError, TypeError, IndexError):
        way_out = "Write it like 2024-01-31 or 2024-01-31T09:30."
        raise InputError(f'{what} "{value}" is not a time. {way_out}') from None


def _since_epoch(value: datetime) -> int:
    return (value - (_EPOCH if value.utcoffset() is None else _EPOCH_IN_UTC)) // timedelta.resolution


def plain_times(cells: list[Any], time_format: str | None) -> list[int] | None:
    """What `times` gives for some cells of one type, if they are likely times that can be read only one way."""
    first = cells[0]
    if isinstance(first, datetime):
        read = list(map(_since_epoch, cells))
    elif time_format:
        return None
    elif isinstance(first, str):
        if not all(map(_STRICT_ISO.fullmatch, cells)):
            return None
        try:
            read = list(map(_since_epoch, map(datetime.fromisoformat, cells)))
        except ValueError:
            return None
    else:
        unit = _unit_for(abs(first))
        if unit == "nanoseconds" or not all(map(math.isfinite, cells)) or max(map(abs, cells)) > _LARGEST_UNIX_TIME:
            return None
        read = [round(cell * _UNIX_UNITS[unit]) for cell in cells]
    return read if _LIKELY_TIMES[0] <= min(read) and max(read) <= _LIKELY_TIMES[1] else None


def as_datetime(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(time))


def clock() -> int:
    return time_ns() // 1000
