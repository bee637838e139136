"""Read a table that may be larger than memory, and check it a part at a time."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from dayzero.data import spool
from dayzero.data.events import Events
from dayzero.data.locations import files_of, is_url
from dayzero.data.options import DataOptions
from dayzero.data.tables import Source, Table, read_parts
from dayzero.data.times import unix_unit
from dayzero.errors import InputError
from dayzero.runtime.temporary import TempFolder

MOST_ROWS = 2_000_000_000
_SAMPLE = 1000  # rows of a part that show its unit of time
_TEMPORARY_COPIES = 2  # the least that spooling and sorting need, against the source's size


def read_in_parts(
    source: Source, what: str, options: DataOptions, read: Callable[[Table], Events], temp: TempFolder
) -> Events:
    """Events of any number, checked by `read` a part at a time."""
    parts = map(read, long_parts(source, what, options, temp))
    first = next(parts)
    frames = (each.frame for each in itertools.chain([first], parts))
    return replace(first, rows=spool.gathered(frames, temp))


def long_parts(source: Source, what: str, options: DataOptions, temp: TempFolder) -> Iterator[Table]:
    """The parts of a table that is to be spooled, with the checks that no part can make alone."""
    units: set[str] = set()
    rows = 0
    for number, table in enumerate(read_parts(source, what, options, temp.parent)):
        if number == 1 and not is_url(table.name):
            size = sum(file.stat().st_size for file in files_of(Path(table.name)))
            temp.check_room(_TEMPORARY_COPIES * size)
        rows += len(table.frame)
        if rows > MOST_ROWS:
            raise InputError(f"{table.name} has over {MOST_ROWS:,} rows, which is the limit. Use its latest part.")
        units |= _unix_unit_of(table)
        if len(units) > 1:
            raise InputError(
                f"{table.name}: {table.find('time')} looks like Unix time in one unit at first, and in another "
                f"from about row {table.numbers[0]:,}. Write it as dates, or in one unit."
            )
        yield table


def _unix_unit_of(table: Table) -> set[str]:
    """Empty unless the times are numbers."""
    name = table.find("time")
    if not name or not (table.frame[name].dtype.is_numeric() or table.frame[name].dtype == pl.String):
        return set()
    sample = table.frame[name].gather_every(len(table.frame) // _SAMPLE + 1)
    numbers = sample.cast(pl.Float64, strict=False)
    return {unix_unit(numbers)} if numbers.count() else set()
