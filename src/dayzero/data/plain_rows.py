"""Read rows of plain Python values without making a table of them, which would cost far more than their work.

Which column is which is asked of the table's reader, once for each set of keys. A row is taken only if no cell needs
interpreting. Any other, and so every bad one, is left to the table's reader.
"""

import contextlib
import itertools
from collections.abc import Mapping, Sequence
from datetime import datetime
from types import NoneType
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from dayzero.base.arrays import Floats, Times
from dayzero.base.settings import microseconds
from dayzero.base.tasks import TASKS, Task
from dayzero.base.units import NEVER
from dayzero.data import vectors
from dayzero.data.cells import Cells, CellsByColumn
from dayzero.data.columns import Column
from dayzero.data.entities import EncodedEntities, EntityRole, entity_columns
from dayzero.data.events import latest_allowed, read_events
from dayzero.data.features import Features
from dayzero.data.options import DataOptions, type_name
from dayzero.data.rows import is_row
from dayzero.data.rules import Rule
from dayzero.data.tables import Source, Table
from dayzero.data.times import plain_times
from dayzero.errors import InputError

_Role = EntityRole | Literal["context"]
"""Whose features the rows hold. Those of events are their context."""
_MOST_KEYS = 100
_MOST_LAYOUTS = 64
_PLAIN_TYPES = {NoneType, str, int, float, bool, datetime}
_PLAIN_CONTEXTS = ("text", "category", "number")  # which a store spells as they come
_PLAIN_ROLES = {"user", "item", "time", "label", "rating", "type"}
_LARGEST_RATING = 1e30
_LARGEST_WHOLE_NUMBER = 2**63 - 1


class _NotPlain(Exception):
    pass


class PlainEvents(NamedTuple):
    """In the order of the rows."""

    user: list[str]
    item: list[str]
    time: Times
    known_at: Times
    value: Floats
    type: list[str | None]
    id: list[str | None]
    position: list[int | None]
    context: CellsByColumn


class _Layout(NamedTuple):
    """Which key holds what."""

    roles: dict[str, str]
    features: list[tuple[Column, str]]


class PlainReader:
    """For one model. Each method gives None where the table's reader must be asked."""

    def __init__(self, task: Task, options: DataOptions, features: Mapping[str, Features]) -> None:
        self._task = task
        self._options = options
        self._features = features
        self._label_delay = microseconds(options.label_delay)
        self._layouts: dict[tuple[str, tuple[Any, ...]], _Layout | None] = {}

    def events(self, source: Source, now: int, latest: int | None = None) -> PlainEvents | None:
        """As `read_events` reads one row or a list of them."""
        with contextlib.suppress(_NotPlain):
            return self._events(_rows(source), now, latest_allowed(latest))
        return None

    def entity(self, source: Source, role: EntityRole) -> EncodedEntities | None:
        """As `read_entities` reads one item or user."""
        with contextlib.suppress(_NotPlain):
            return self._entity(_rows(source), role)
        return None

    def _events(self, rows: Sequence[dict[str, Any]], now: int, latest: int) -> PlainEvents:
        keys = tuple(rows[0] if len(rows) == 1 else dict.fromkeys(itertools.chain.from_iterable(rows)))
        roles, contexts = self._layout("context", keys)
        columns = {key: _Column(list(map(dict.get, rows, itertools.repeat(key)))) for key in keys}
        given = {role: columns[key] for role, key in roles.items()}
        blanks: list[Any] = [None] * len(rows)

        times = self._times(given["time"]) if "time" in given else blanks
        _require(max(filter(None, times), default=latest) <= latest)
        return PlainEvents(
            user=given["user"].ids(),
            item=given["item"].ids(),
            time=np.array([time or now for time in times], np.int64),
            known_at=np.array([time + self._label_delay if time else now for time in times], np.int64),
            value=self._outcomes(given.get(TASKS[self._task].outcome), len(rows)),
            type=given["type"].types() if "type" in given else blanks,
            id=given["id"].texts() if "id" in given else blanks,
            position=given["position"].whole_numbers() if "position" in given else blanks,
            context={column.name: self._cells(column, columns[key]) for column, key in contexts},
        )

    def _entity(self, rows: Sequence[dict[str, Any]], role: EntityRole) -> EncodedEntities:
        _require(len(rows) == 1)
        (row,) = rows
        roles, features = self._layout(role, tuple(row))
        columns = {key: _Column(cell if type(cell) is list else [cell]) for key, cell in row.items()}
        _require(all(type(row[key]) is not list for key in roles.values()))

        (published,) = self._times(columns[roles["published"]]) if "published" in roles else [None]
        cells = {}
        for column, key in features:
            is_list = type(row[key]) is list
            cells[column.name] = _listed(column, columns[key]) if is_list else self._cells(column, columns[key])
        tokens = self._features[role].tokens(cells, 1)
        return EncodedEntities(columns[roles[role]].ids(), np.array([published or NEVER], np.int64), cells, tokens)

    def _times(self, column: "_Column") -> list[int | None]:
        if column.type is NoneType:
            return column.cells
        present = [cell for cell in column.cells if cell is not None]
        read = plain_times(present, self._options.time_format)
        if read is None:
            raise _NotPlain
        in_turn = iter(read)
        return [None if cell is None else next(in_turn) for cell in column.cells]

    def _outcomes(self, column: "_Column | None", rows: int) -> Floats:
        if column is None:
            return np.ones(rows, np.float32)
        if self._task == "ratings":
            _require(column.type in (int, float) and not column.has_blanks)
            _require(all(abs(cell) < _LARGEST_RATING for cell in column.cells))
        else:
            _require(set(column.cells) <= {0, 1})
        return np.array(column.cells, np.float32)

    def _cells(self, feature: Column, column: "_Column") -> Cells:
        if column.type is NoneType:
            return feature.missing(len(column.cells))
        if feature.kind == "time":
            return np.array(self._times(column), np.float64)
        if feature.kind == "number":
            _require(column.type in (int, float))
            return np.array(column.cells, np.float64)
        _require(feature.kind != "vector")
        return column.texts()

    def _layout(self, role: _Role, keys: tuple[Any, ...]) -> _Layout:
        _require(len(keys) <= _MOST_KEYS)
        try:
            layout = self._layouts[role, keys]
        except KeyError:
            layout = None
            with contextlib.suppress(InputError, _NotPlain):
                layout = self._new_layout(role, keys)
            if len(self._layouts) >= _MOST_LAYOUTS:
                self._layouts = {}
            self._layouts[role, keys] = layout
        if layout is None:
            raise _NotPlain
        return layout

    def _new_layout(self, role: _Role, keys: tuple[Any, ...]) -> _Layout:
        _require(all(type(key) is str and key.isprintable() and "." not in key for key in keys))
        table = Table(pl.DataFrame(schema=dict.fromkeys(keys, pl.String)), "", pl.Series(dtype=pl.Int64), self._options)
        if role == "context":
            roles = self._roles_of_events(table)
        else:
            roles = entity_columns(table, role)
            table = Table(table.frame.drop(roles.values()), "", table.numbers, self._options)
        columns = self._features[role].columns
        features = [(column, key) for column in columns if (key := table.named(column.name))]
        if role == "context":
            given = {key for name in self._options.context if (key := table.named(name))}
            _require(given == {key for column, key in features if column.kind in _PLAIN_CONTEXTS})
        return _Layout(roles, features)

    def _roles_of_events(self, table: Table) -> dict[str, str]:
        rules = filter(None, (*self._options.keep, self._options.positive))
        _require(not any(Rule.parse(text, "").column_in(table) for text in rules))
        roles = read_events(table, self._task, now=0).understood
        _require(roles.keys() <= _PLAIN_ROLES)
        return roles | {name: key for name in ("id", "position") if (key := table.named(name))}


class _Column:
    """Cells of one plain type, apart from any that are None."""

    def __init__(self, cells: list[Any]) -> None:
        types = set(map(type, cells))
        self.cells = cells
        self.has_blanks = NoneType in types
        types.discard(NoneType)
        self.type = types.pop() if types else NoneType
        _require(not types and self.type in _PLAIN_TYPES)
        if self.type is int:
            _require(max(map(abs, filter(None, cells)), default=0) <= _LARGEST_WHOLE_NUMBER)
        elif self.type is str:
            _require(_is_unicode("".join(filter(None, cells))))

    def texts(self) -> list[Any]:
        if self.type in (str, NoneType):
            return self.cells
        _require(self.type in (int, bool))
        return [None if cell is None else str(cell).lower() for cell in self.cells]

    def ids(self) -> list[str]:
        texts = self.texts()
        _require(all(texts))
        return texts

    def types(self) -> list[str | None]:
        return list(map(_plain_type, self.texts()))

    def whole_numbers(self) -> list[int | None]:
        _require(self.type in (int, NoneType))
        return self.cells


def _rows(source: Source) -> Sequence[dict[str, Any]]:
    if type(source) is dict and is_row(source):
        return [source]
    _require(type(source) is list and set(map(type, source)) == {dict})
    return source  # type: ignore[return-value]


def _listed(feature: Column, elements: _Column) -> Cells:
    """For one cell that is a list."""
    _require(not elements.has_blanks)
    if feature.kind == "vector":
        _require(elements.type is float and len(elements.cells) == feature.length)
        return vectors.within_limits(np.array([elements.cells]))
    _require(feature.kind not in ("number", "time"))
    return [tuple(elements.texts())]


def _plain_type(text: str | None) -> str | None:
    _require(text is None or text.isprintable())
    return (text and type_name(text)) or None


def _is_unicode(text: str) -> bool:
    """Half of a surrogate pair is not."""
    return text.isascii() or text.encode(errors="replace").decode() == text


def _require(condition: bool) -> None:
    if not condition:
        raise _NotPlain
