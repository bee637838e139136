"""Tables in: files, frames and lists of rows, with enough about their origin to word an error."""

import contextlib
import csv
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import polars as pl

from dayzero.data import formats, frames, locations, roles
from dayzero.data.options import DataOptions, Role
from dayzero.errors import InputError

Source = str | os.PathLike[str] | pl.DataFrame | Sequence[Mapping[str, Any]] | Any
"""A path or URL, a Polars, pandas or Arrow table, a list of rows, or a dict of columns."""

_UNREADABLE = (
    *(pl.exceptions.PolarsError, pl.exceptions.PanicException, csv.Error, zlib.error, zipfile.BadZipFile),
    *(TypeError, ValueError, LookupError, EOFError, OverflowError, NotImplementedError, ImportError),
)


class CellError(InputError):
    """Cells of one column that cannot be read."""

    column: str
    bad: pl.Series


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    name: str
    numbers: pl.Series
    """Each row's number in the source, as a spreadsheet would show it."""
    options: DataOptions
    ids: pl.Series | None = None
    """The item or user that each row describes."""
    lenient: bool = False
    """For rows already accepted: a cell that does not suit its feature counts as missing."""

    def take(self, rows: pl.Series) -> "Table":
        frame = self.frame[rows] if self.frame.width else self.frame
        ids = None if self.ids is None else self.ids[rows]
        return replace(self, frame=frame, numbers=self.numbers[rows], ids=ids)

    def filter(self, keep: pl.Series) -> "Table":
        return self.take(keep.arg_true())

    def named(self, name: str) -> str | None:
        """The column of this name, whatever its letter case and punctuation."""
        columns = self.frame.columns
        if name in columns:
            return name
        spellings = roles.spellings(name)
        return next((each for each in columns if roles.plain(each) in spellings), None)

    def within(self, name: str) -> list[str]:
        """The column of this name, or the parent.child columns of the object that has it."""
        return [column for column in self.frame.columns if roles.is_within(column, name)]

    def find(self, role: Role, own_table: bool = False) -> str | None:
        found = roles.candidates(role, self.frame.columns, self.options, own_table)
        if len(found) > 1:
            way_out = f"Choose with --column {role}=NAME."
            raise InputError(f"{self.name}: {' and '.join(found)} could each be the {role}. {way_out}")
        return found[0] if found else None

    def need(self, role: Role) -> str:
        return self.find(role) or self._lacks_roles([role])

    def need_all(self, needed: Iterable[Role]) -> dict[str, str]:
        """The column for each role. One message names all that are missing."""
        found = {role: self.find(role) for role in needed}
        if missing := [role for role, column in found.items() if column is None]:
            self._lacks_roles(missing)
        return {role: column for role, column in found.items() if column is not None}

    def _lacks_roles(self, missing: list[Role]) -> NoReturn:
        names = '" or "'.join(self.options.columns.get(role, role) for role in missing)
        flags = " ".join(f"--column {role}=NAME" for role in missing)
        self.lacks(names, f"Name the right {'ones' if len(missing) > 1 else 'one'} with {flags}.")

    def lacks(self, column: str, way_out: str = "") -> NoReturn:
        if not self.frame.width:
            raise InputError(f'{self.name} is empty, and has no column "{column}".')
        found = ", ".join(name[:80] for name in self.frame.columns[:40])
        raise InputError(f'{self.name} has no column "{column}". Its columns are: {found}. {way_out}'.strip())

    def refuse(self, column: str, bad: pl.Series, problem: str) -> None:
        """Raise for the first row marked `bad`, if there is one."""
        if not bad.any():
            return
        first = bad.arg_true()[0]
        others = int(bad.sum()) - 1
        value = self.frame[column].slice(first, 1).to_list()[0]
        shown = "(empty)" if value is None else f'"{str(value)[:80]}"'
        more = f" Rows like it: {others:,} more." if others else ""
        whose = "" if self.ids is None else f' ({self.ids.name} "{self.ids[first]}")'
        place = f"{self.name}, row {self.numbers[first]}{whose}"
        error = CellError(f"{place}: {column} {shown} {problem}{more}")
        error.column = column
        error.bad = bad.fill_null(False)
        raise error


def read_table(source: Source, what: str, options: DataOptions) -> Table:
    """Read a source and drop its empty rows. `what` names it in errors when it is not a file."""
    parts = list(read_parts(source, what, options))
    if len(parts) == 1:
        return parts[0]
    with _as_input_error(parts[0].name, options):
        frame = frames.stacked([part.frame for part in parts])
    return replace(parts[0], frame=frame, numbers=pl.concat([part.numbers for part in parts]))


def read_parts(
    source: Source,
    what: str,
    options: DataOptions,
    temp_parent: Path | None = None,
) -> Iterator[Table]:
    """The same in parts that fit in memory. There is at least one. A URL is copied to under `temp_parent`."""
    name = name_of(source, what)
    with _as_input_error(name, options):
        if not isinstance(source, str | os.PathLike):
            yield _without_empty_rows(frames.as_frame(source, options), name, 1, options)
            return
        with locations.on_disk(os.fspath(source), temp_parent) as path:
            for frame, first in formats.read_path(path, options):
                yield _without_empty_rows(frame, name, first, options)


def name_of(source: Source, what: str) -> str:
    """What to call a source in messages and model files."""
    return locations.without_secrets(str(source)) if isinstance(source, str | os.PathLike) else what


def _without_empty_rows(frame: pl.DataFrame, name: str, first: int, options: DataOptions) -> Table:
    table = Table(frame, name, pl.Series(np.arange(first, first + len(frame))), options)
    if frame.width and all(column.has_nulls() for column in frame):
        return table.filter(frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series())
    return table


@contextlib.contextmanager
def _as_input_error(name: str, options: DataOptions) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"{name} is not {options.encoding or 'UTF-8'} text. Give its encoding with --encoding, "
            "such as cp1252 or utf-16, or save it as UTF-8."
        ) from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror or error}.") from None
    except _UNREADABLE as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name} cannot be read as a table: {cause}") from None
