"""Check rows whose columns are the client's own: items, users, contexts and filters.

Each check stops at the first fault. A union of types would list several faults for every bad value,
at hundreds of times the size of the body.
"""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dayzero.server import limits

_WHOLE_NUMBERS = range(-(2**63), 2**63)


def flat_row(row: dict[str, Any]) -> dict[str, Any]:
    """A row of values and lists of values."""
    for name, value in row.items():
        _check_cell(name, value)
    return row


def nested_row(row: dict[str, Any]) -> dict[str, Any]:
    """A row that may also hold objects."""
    for count, (name, value) in enumerate(_cells(row, "", 0), 1):
        _check_cell(name, value)
        if count > limits.COLUMNS:
            raise ValueError(f"it has over {limits.COLUMNS} fields, which is the limit")
    return row


def nested_rows(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Rows that may also hold objects, whose fields will be the columns `parent.child`."""
    columns = set()
    for number, row in enumerate(rows, 1):
        try:
            for name, value in _cells(row, "", 0):
                _check_cell(name, value)
                columns.add(name)
                _check_width(columns)
        except ValueError as error:
            raise ValueError(f"row {number}: {error}") from None
    return rows


def _check_width(columns: set[str]) -> None:
    if len(columns) > limits.COLUMNS:
        raise ValueError(
            f"the batch has over {limits.COLUMNS} different columns, which is the limit. "
            "Send smaller batches, or put rare attributes in one list of tags"
        )


def _cells(row: Mapping[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        name = prefix + key
        if not isinstance(value, dict):
            yield name, value
        elif depth == limits.DEPTH:
            raise _fault(name, f"is nested more than {limits.DEPTH} deep, which is the limit")
        else:
            _check_name(name)
            yield from _cells(value, f"{name}.", depth + 1)


def _check_name(name: str) -> None:
    if not 0 < len(name) <= limits.NAME_CHARACTERS or not _is_unicode(name):
        raise _fault(name, f"is not a column name, which is text of 1 to {limits.NAME_CHARACTERS} characters")


def _check_cell(name: str, cell: Any) -> None:
    _check_name(name)
    if not isinstance(cell, list):
        _check_values(name, () if cell is None else (cell,))
    elif len(cell) > limits.LIST_LENGTH:
        raise _fault(name, f"has over {limits.LIST_LENGTH:,} values, which is the limit")
    else:
        _check_values(name, cell)


def _check_values(name: str, values: Iterable[Any]) -> None:
    for value in values:
        if isinstance(value, float):
            if not math.isfinite(value):
                raise _fault(name, "is not a finite number. Send null for a missing one")
        elif isinstance(value, str):
            if len(value) > limits.TEXT_CHARACTERS or not _is_unicode(value):
                raise _fault(name, f"is not Unicode text of at most {limits.TEXT_CHARACTERS:,} characters")
        elif not isinstance(value, int):
            raise _fault(name, "must be text, a number, true, false, or a list of these")
        elif int(value) not in _WHOLE_NUMBERS:
            raise _fault(name, "does not fit in 64 bits. Send it as text")


def _is_unicode(text: str) -> bool:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot hold."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _fault(name: str, problem: str) -> ValueError:
    return ValueError(f"{json.dumps(name[:80])} {problem}")
