"""From Python values to a frame: lists of rows, dicts of columns, and JSON."""

import decimal
import itertools
import math
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl
import pydantic_core

from dayzero.data import nesting, roles
from dayzero.data.options import DataOptions

_CONTAINERS = (dict, list, tuple)
_SIMPLE_TYPES: dict[type, type[pl.DataType]] = {str: pl.String, float: pl.Float64, bool: pl.Boolean}


def from_rows(rows: Sequence[Mapping[str, Any]], options: DataOptions) -> pl.DataFrame:
    """A column for each key. A row that lacks the key has a null there."""
    types = set(map(type, itertools.chain.from_iterable(row.values() for row in rows)))
    has_objects = any(issubclass(each, dict) for each in types)
    if has_objects:
        rows = [nesting.flattened(row, options) for row in rows]
    keys = dict.fromkeys(itertools.chain.from_iterable(rows))
    nesting.check_keys(len(keys))
    nesting.check_sparsity(len(rows), len(keys), sum(map(len, rows)))
    columns = [_column(str(key), [row.get(key) for row in rows]) for key in keys]
    if has_objects:  # a null in place of an object is no column of its own
        objects = {parent for key in keys for parent in roles.parents(key)}
        columns = [each for each in columns if each.count() or roles.plain(each.name) not in objects]
    return pl.DataFrame(columns)


def is_row(source: Mapping[str, Any]) -> bool:
    """As against a dict of columns."""
    return any(isinstance(value, str | int | uuid.UUID | decimal.Decimal) for value in source.values())


def from_cells(name: str, cells: list[Any], options: DataOptions) -> list[pl.Series]:
    """One column, or several if the cells are objects."""
    if any(issubclass(each, dict) for each in set(map(type, cells))):
        return from_rows([{name: cell} for cell in cells], options).get_columns()
    return [_column(name, cells)]


def from_json(blocks: Iterable[str], is_array: bool, options: DataOptions) -> Iterator[pl.DataFrame]:
    """JSON Lines a block at a time, or one array of rows. NaN is allowed, as Python writes it."""
    if is_array:
        yield from_rows(_checked(_parsed("".join(blocks), "it"), first=1), options)
        return
    first = 1
    keys: set[str] = set()
    for block in blocks:
        lines = block.removesuffix("\n").split("\n")
        frame = from_rows(_checked(_parsed_lines(lines, first), first), options)
        keys.update(frame.columns)
        nesting.check_keys(len(keys))
        first += len(lines)
        yield frame


def _parsed_lines(lines: list[str], first: int) -> list[Any]:
    try:
        return list(map(pydantic_core.from_json, lines))
    except ValueError:  # again, to pass over blank lines or to name the bad one
        numbered = enumerate(lines, first)
        return [_parsed(line.strip() or "{}", f"row {number}") for number, line in numbered]


def _parsed(text: str, what: str) -> Any:
    try:
        return pydantic_core.from_json(text)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise ValueError(nesting.TOO_DEEP) from None
        raise ValueError(f"{what} is not JSON ({error}).") from None


def _checked(rows: list[Any], first: int) -> list[dict[str, Any]]:
    if set(map(type, rows)) - {dict}:
        number = next(number for number, row in enumerate(rows, first) if not isinstance(row, dict))
        raise ValueError(f'row {number} is not an object, such as {{"item": "a1"}}.')
    return rows


def _column(name: str, cells: list[Any]) -> pl.Series:
    """Of the narrowest type that holds every cell."""
    types = set(map(type, cells)) - {type(None)}
    if len(types) == 1 and (dtype := _SIMPLE_TYPES.get(next(iter(types)))):
        return pl.Series(name, cells, dtype)
    if types == {int} and _fit_64_bits(cells):
        return pl.Series(name, cells, pl.Int64)
    cells = [_plain_cell(cell) for cell in cells]
    if any(issubclass(each, _CONTAINERS) for each in types):
        cells = _uniform_lists(cells)
    # Only from rows does Polars look at every cell before it chooses a type.
    rows = [{name: cell} for cell in cells]
    return pl.from_dicts(rows, [name], infer_schema_length=None, strict=False).to_series()


def _fit_64_bits(cells: list[int | None]) -> bool:
    return max(map(abs, filter(None, cells)), default=0) < 2**63


def _plain_cell(cell: Any) -> Any:
    if isinstance(cell, float) and math.isnan(cell):  # how pandas writes a missing value of any type
        return None
    return str(cell) if isinstance(cell, uuid.UUID) else cell


def _uniform_lists(cells: list[Any]) -> list[Any]:
    """All lists, or else all text. Deeper cells become bytes, which no feature reads."""
    lists = [cell for cell in cells if isinstance(cell, list | tuple)]
    inner_types = set(map(type, itertools.chain.from_iterable(lists)))
    if any(issubclass(each, _CONTAINERS) for each in inner_types):
        nesting.check_depth(lists)
        return [None if cell is None else _as_bytes(cell) for cell in cells]
    if len(lists) + sum(cell is None for cell in cells) < len(cells):
        return [_as_text(cell) if isinstance(cell, list | tuple) else cell for cell in cells]
    if uuid.UUID in inner_types:
        return [cell and [_plain_cell(each) for each in cell] for cell in cells]
    return cells


def _as_bytes(cell: Any) -> bytes:
    return pydantic_core.to_json(cell, serialize_unknown=True)


def _as_text(tags: Sequence[Any]) -> str:
    return f"[{'|'.join(map(str, tags))}|]"


def list_as_text(column: pl.Series) -> pl.Series:
    """The same for a whole column of lists."""
    joined = column.cast(pl.List(pl.String)).list.join("|")
    return ("[" + joined + "|]").alias(column.name)
