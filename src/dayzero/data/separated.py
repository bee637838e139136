"""Text separated by commas, semicolons, tabs or pipes, as people save it."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import polars as pl

from dayzero.data import nesting, roles
from dayzero.data.options import DataOptions

_HEADER_WITHIN = 50  # lines
_SEPARATORS = ",;\t|"
_SEARCHED = 1_000_000  # characters at the start of a file
_SEARCHED_IN_A_LINE = 20_000
_CELLS_AT_ONCE = 500_000


class HeaderLine(NamedTuple):
    roles: int
    """How many roles it names."""
    line: int
    """How many lines come before it."""
    separator: str


class _Rank(NamedTuple):
    """Of a file's first lines, the header has the highest."""

    roles: int
    cells_up_to_two: int
    earliness: int
    cells: int


def find_header(text: str, options: DataOptions) -> HeaderLine:
    """The line that names most roles, with the separator that shows it."""
    ranks = {}
    for position, line in enumerate(text[:_SEARCHED].split("\n")[:_HEADER_WITHIN]):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:_SEARCHED_IN_A_LINE]], delimiter=separator))
            rank = _rank(cells, position, options)
            ranks[HeaderLine(rank.roles, position, separator)] = rank
    return max(ranks, key=ranks.__getitem__)


def header_among(cells: pl.DataFrame, options: DataOptions) -> HeaderLine:
    """The same for a sheet, whose cells are already apart."""
    rows = cells.head(_HEADER_WITHIN).rows()
    ranks = [_rank(row, position, options) for position, row in enumerate(rows)]
    return HeaderLine(max(ranks).roles, ranks.index(max(ranks)), separator="")


def _rank(cells: Iterable[str | None], position: int, options: DataOptions) -> _Rank:
    names = [cell for cell in cells if cell]
    return _Rank(roles.recognised(names, options), min(len(names), 2), -position, len(names))


def read_separated(blocks: Iterator[str], header: HeaderLine) -> Iterator[pl.DataFrame]:
    """Every cell is read as text, so that ids such as 007 and NA stay as written."""
    start = next(blocks).split("\n", header.line)[-1]
    lines = io.StringIO(start[:_SEARCHED])
    names = next(csv.reader(lines, delimiter=header.separator, skipinitialspace=True))
    for cells in _cells(itertools.chain([start[lines.tell() :]], blocks), len(names), header):
        yield named(cells, names)


def named(cells: pl.DataFrame, header: Iterable[str | None]) -> pl.DataFrame:
    """Columns of text under a header's names, with empty cells null."""
    columns: dict[str, pl.Expr] = {}
    for position, given in enumerate(header):
        name = (given or "").strip()
        if name in columns:
            raise ValueError(f'two columns are called "{name}".')
        # A first column with no name is a saved index, and an empty one is a trailing separator.
        if name or (position and cells.to_series(position).str.contains(r"\S").any()):
            name = name or f"(column {position + 1})"
            columns[name] = pl.nth(position).str.strip_chars().replace("", None)
    return cells.select(cell.alias(name) for name, cell in columns.items())


def _cells(blocks: Iterator[str], width: int, header: HeaderLine) -> Iterator[pl.DataFrame]:
    """By Polars, which is quick, for as long as every quote is where the CSV standard puts it."""
    numbered = header.separator.join(map(str, range(width))) + "\n"
    first = header.line + 2
    blocks = _with_whole_cells(blocks, width)
    for block in blocks:
        try:
            text = (numbered + block).encode()
            cells = pl.read_csv(text, separator=header.separator, infer_schema=False)
        except pl.exceptions.ComputeError:
            lines = (line for each in itertools.chain([block], blocks) for line in io.StringIO(each))
            yield from _in_frames(_irregular_rows(lines, width, header.separator, first), width)
            return
        first += len(cells)
        yield cells


def _with_whole_cells(blocks: Iterable[str], width: int) -> Iterator[str]:
    """A block that ends within a quoted cell takes lines from the next, up to the one that closes the quote."""
    held = ""
    for block in blocks:
        nesting.check_sparsity(block.count("\n"), width, len(block))
        if held:
            lines = io.StringIO(block)
            closing = next((lines.tell() for line in lines if line.count('"') % 2), 0)
            yield held + block[:closing]
            block = block[closing:]
        held = block if block.count('"') % 2 else ""
        if not held:
            yield block
    if held:
        yield held


def _irregular_rows(lines: Iterable[str], width: int, separator: str, first: int) -> Iterator[list[str]]:
    """Rows with quotes inside cells, such as 12" vinyl."""
    if separator == "\t":
        rows: Iterable[list[str]] = map(_tabbed_cells, lines)
    else:
        rows = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    number = first
    try:
        for row in rows:
            if any(cell.strip() for cell in row[width:]):
                way_out = f"Put quotes around a cell that holds {separator!r}."
                raise ValueError(f"row {number} has {len(row)} cells, and the header {width}. {way_out}")
            yield row[:width] + [""] * (width - len(row))
            number += 1
    except csv.Error:
        way_out = "Close it, or quote the whole cell and double each quote within."
        problem = f"row {number} opens a quote that does not close where its cell ends."
        raise ValueError(f"{problem} {way_out}") from None


def _tabbed_cells(line: str) -> list[str]:
    """Many programs that write tabs never quote, so a quote that does not close on its line is only text."""
    try:
        return next(csv.reader([line], delimiter="\t", strict=True))
    except csv.Error:
        return line.split("\t")


def _in_frames(rows: Iterator[list[str]], width: int) -> Iterator[pl.DataFrame]:
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    while some := list(itertools.islice(rows, _CELLS_AT_ONCE // width + 1)):
        yield pl.DataFrame(some, schema, orient="row")
