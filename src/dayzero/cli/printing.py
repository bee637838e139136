"""Results for a terminal. Users' text is printed as it is, never read as markup."""

import sys
from typing import Any

from rich.console import Console
from rich.table import Table


def console() -> Console:
    return Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 130)


def description_table(description: dict[str, Any]) -> Table:
    table = Table(show_header=False, box=None)
    for name, value in description.items():
        if value not in ({}, [], None):
            table.add_row(name.replace("_", " "), _in_words(value, "\n" if _has_parts(value) else ", "))
    return table


def _has_parts(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return isinstance(value, list) and any(isinstance(part, dict) for part in value)


def _in_words(value: Any, separator: str = ", ") -> str:
    if isinstance(value, dict):
        return separator.join(f"{key}: {_in_words(part)}" for key, part in value.items() if part not in ({}, [], None))
    if isinstance(value, list):
        return separator.join(map(_in_words, value))
    if isinstance(value, float):
        return f"{value:.4g}"
    return f"{value:,}" if type(value) is int else str(value)
