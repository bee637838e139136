"""Nested objects become columns named parent.child, within limits that keep the cost in step with the input."""

from collections.abc import Iterator, Mapping
from typing import Any

from dayzero.data.options import DataOptions
from dayzero.data.roles import MOST_DEPTH, chosen_kind

TOO_DEEP = f"its values are nested more than {MOST_DEPTH} deep, which is the limit."
MOST_KEYS = 2_000
LONGEST_NAME = 256
_FREE_CELLS = 1_000_000
_MOST_CELLS_PER_VALUE = 100
_WAY_OUT = "Put rare attributes in one list of tags, or leave out an object with --kind NAME=ignore."


def flattened(row: Mapping[str, Any], options: DataOptions) -> dict[str, Any]:
    """One row with no objects in it."""
    return dict(_leaves(row, "", 1, options))


def _leaves(row: Mapping[str, Any], prefix: str, depth: int, options: DataOptions) -> Iterator[tuple[str, Any]]:
    if depth > MOST_DEPTH:
        raise ValueError(TOO_DEEP)
    if len(prefix) > LONGEST_NAME:
        raise ValueError(f'the name "{prefix[:40]}..." has over {LONGEST_NAME} characters, which is the limit.')
    for key, value in row.items():
        name = f"{prefix}{key}"
        if not isinstance(value, dict):
            yield name, value
        elif chosen_kind(name, options) == "ignore":
            yield name, None
        else:
            yield from _leaves(value, f"{name}.", depth + 1, options)


def check_depth(values: list[Any]) -> None:
    """Level by level, as recursion is what a deep value would break."""
    for _ in range(MOST_DEPTH):
        containers = [value for value in values if isinstance(value, dict | list | tuple)]
        contents = (each.values() if isinstance(each, dict) else each for each in containers)
        values = [inner for each in contents for inner in each]
    if values:
        raise ValueError(TOO_DEEP)


def check_keys(keys: int) -> None:
    if keys > MOST_KEYS:
        raise ValueError(f"its rows have {keys:,} different keys, and the limit is {MOST_KEYS:,}. {_WAY_OUT}")


def check_sparsity(rows: int, columns: int, values: int) -> None:
    """A table holds a cell for every row and column, however few of them the input spelled out."""
    if rows * columns > max(_FREE_CELLS, _MOST_CELLS_PER_VALUE * values):
        raise ValueError(
            f"its {rows:,} rows and {columns:,} columns have a value in under 1 cell of "
            f"{_MOST_CELLS_PER_VALUE}, which is the limit. {_WAY_OUT}"
        )
