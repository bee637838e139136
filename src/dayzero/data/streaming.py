"""Read a table that may be larger than memory, and check it a part at a time."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from dayzero.data import spool
from dayzero.data.events import Events
from dayzero.data.formats import files_of
from dayzero.data.options import DataOptions
from dayzero.data.tables import Source, Table, read_parts
from dayzero.data.times import unix_unit
from dayzero.errors import InputError
from dayzero.runtime.temporary import TempFolder

MOST_ROWS = 2_000_000_000
_TEMPORARY_COPIES = 2  # the least that spooling and sorting need, against the source's size


def read_in_parts(
    source: Source, what: str, options: DataOptions, read: Callable[[Table], Events], temp: TempFolder
) -> Events:
    """Events of any number, checked by `read` a part at a time."""
    parts = map(read, long_parts(source, what, options, temp))
    first = next(parts)
    return replace(first, rows=spool.gathered((each.frame for each in itertools.chain([first], parts)), temp))


def long_parts(source: Source, what: str, options: DataOptions, temp: TempFolder) -> Iterator[Table]:
    """The parts of a table that is to be spooled, with the checks that no part can make alone."""
    units, rows = set(), 0
    for number, table in enumerate(read_parts(source, what, options)):
        if number == 1:
            temp.check_room(_TEMPORARY_COPIES * sum(file.stat().st_size for file in files_of(Path(table.name))))
        if (rows := rows + len(table.frame)) > MOST_ROWS:
            raise InputError(f"{table.name} has over {MOST_ROWS:,} rows, which is the limit. Use its latest part.")
        if (name := table.find("time")) and table.frame[name].dtype.is_numeric() and table.frame[name].count():
            units.add(unix_unit(table.frame[name]))
            if len(units) > 1:
                raise InputError(
                    f"{table.name}: {name} looks like Unix time in one unit at first, and in another from about "
                    f"row {table.numbers[0]:,}. Write it as dates, or in one unit."
                )
        yield table
