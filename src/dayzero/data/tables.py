"""Tables in: files, frames and lists of rows, with enough about their origin to word an error."""

import csv
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import polars as pl

from dayzero.data import roles
from dayzero.data.formats import read_path
from dayzero.data.options import DataOptions, Role
from dayzero.errors import InputError

Source = str | os.PathLike[str] | pl.DataFrame | Sequence[Mapping[str, Any]] | Any
"""A path, a Polars, pandas or Arrow table, a list of rows, or a dict of columns."""


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    name: str
    numbers: pl.Series
    """Each row's number in the source, as a spreadsheet would show it."""
    options: DataOptions
    ids: pl.Series | None = None
    """The item or user that each row describes."""

    def take(self, rows: pl.Series) -> "Table":
        frame = self.frame[rows] if self.frame.width else self.frame
        return replace(self, frame=frame, numbers=self.numbers[rows], ids=None if self.ids is None else self.ids[rows])

    def filter(self, keep: pl.Series) -> "Table":
        return self.take(keep.arg_true())

    def named(self, name: str) -> str | None:
        """The column of this name, whatever its letter case and punctuation."""
        if name in self.frame.columns:
            return name
        spellings = roles.spellings(name)
        return next((each for each in self.frame.columns if roles.plain(each) in spellings), None)

    def find(self, role: Role, own_table: bool = False) -> str | None:
        found = roles.candidates(role, self.frame.columns, self.options, own_table)
        if len(found) > 1:
            raise InputError(
                f"{self.name}: {' and '.join(found)} could each be the {role}. Choose with --column {role}=NAME."
            )
        return found[0] if found else None

    def need(self, role: Role) -> str:
        return self.need_all([role])[role]

    def need_all(self, needed: Iterable[Role]) -> dict[str, str]:
        """The column for each role. One message names all that are missing."""
        found = {role: self.find(role) for role in needed}
        if missing := [role for role, column in found.items() if column is None]:
            names = '" or "'.join(self.options.columns.get(role, role) for role in missing)
            flags = " ".join(f"--column {role}=NAME" for role in missing)
            self.lacks(names, f"Name the right {'ones' if len(missing) > 1 else 'one'} with {flags}.")
        return {role: column for role, column in found.items() if column is not None}

    def lacks(self, column: str, way_out: str = "") -> NoReturn:
        found = ", ".join(self.frame.columns[:40])
        raise InputError(f'{self.name} has no column "{column}". Its columns are: {found}. {way_out}'.strip())

    def refuse(self, column: str, bad: pl.Series, problem: str) -> None:
        """Raise for the first row marked `bad`, if there is one."""
        if not bad.any():
            return
        first, others = bad.arg_true()[0], int(bad.sum()) - 1
        value = self.frame[column].slice(first, 1).to_list()[0]
        shown = "(empty)" if value is None else f'"{str(value)[:80]}"'
        more = f" Rows like it: {others:,} more." if others else ""
        whose = "" if self.ids is None else f' ({self.ids.name} "{self.ids[first]}")'
        raise InputError(f"{self.name}, row {self.numbers[first]}{whose}: {column} {shown} {problem}{more}")


def read_table(source: Source, what: str, options: DataOptions) -> Table:
    """Read a source and drop its empty rows. `what` names it in errors when it is not a file."""
    first, *rest = read_parts(source, what, options)
    if not rest:
        return first
    frame = pl.concat([part.frame for part in (first, *rest)], how="diagonal_relaxed")
    return replace(first, frame=frame, numbers=pl.concat([part.numbers for part in (first, *rest)]))


def read_parts(source: Source, what: str, options: DataOptions) -> Iterator[Table]:
    """The same in parts that fit in memory. There is at least one."""
    is_file, name = isinstance(source, str | os.PathLike), name_of(source, what)
    try:
        for frame, first in read_path(Path(name), options) if is_file else [(_as_frame(source), 1)]:
            table = Table(frame, name, pl.int_range(first, first + len(frame), eager=True), options)
            if frame.width and all(frame.null_count().row(0)):
                table = table.filter(frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series())
            yield table
    except UnicodeError:
        raise InputError(
            f"{name} is not {options.encoding or 'UTF-8'} text. Give its encoding with --encoding, "
            "such as cp1252 or utf-16, or save it as UTF-8."
        ) from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror or error}.") from None
    except (pl.exceptions.PolarsError, csv.Error, TypeError, ValueError, LookupError, EOFError) as error:
        raise InputError(f"{name} cannot be read as a table: {str(error).splitlines()[0]}") from None


def name_of(source: Source, what: str) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else what


def _as_frame(source: Any) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame):
        return source
    if isinstance(source, pl.LazyFrame):
        return source.collect()
    if any(getattr(getattr(source, "index", None), "names", ())):  # pandas, with ids in a named index
        source = source.reset_index(drop=bool(set(source.index.names) & set(source.columns)))
    if isinstance(source, Mapping) and any(isinstance(value, str | int) for value in source.values()):
        source = [source]  # one row, not columns
    try:
        return pl.DataFrame(source, infer_schema_length=None, strict=False)
    except pl.exceptions.ComputeError:  # such as tags given as a list in one row and as text in another
        rows = [{name: _list_as_text(value) for name, value in row.items()} for row in source]
        return pl.DataFrame(rows, infer_schema_length=None, strict=False)


def _list_as_text(value: object) -> object:
    return f"[{'|'.join(map(str, value))}|]" if isinstance(value, list) else value
