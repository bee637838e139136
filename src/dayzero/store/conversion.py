"""From tables to records, and back.

Features are kept as text in a spelling that reads the same in any batch, so any later model can encode them.
"""

import json
import logging
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl
import pydantic_core

from dayzero.base.log import NamedLog
from dayzero.base.tasks import TASKS, Task
from dayzero.base.units import NEVER
from dayzero.bundle import ModelBundle
from dayzero.data import tokens, values
from dayzero.data.cells import Cells, CellsByColumn, texts
from dayzero.data.entities import Entities
from dayzero.data.events import CONTEXT, Events, context_table, type_keys
from dayzero.data.kinds import is_unusable
from dayzero.data.options import DataOptions, Kind
from dayzero.data.plain_rows import PlainEvents
from dayzero.data.roles import plain, spellings
from dayzero.data.tables import Table
from dayzero.data.times import times
from dayzero.store.records import Record, RecordColumns, storable

logger = logging.getLogger(__name__)
_COMMONEST_COLUMNS = 200
_RARE_SHARE = 0.1  # of the rows


def as_cells(table: Table, kinds: Mapping[str, Kind]) -> pl.DataFrame:
    """Each column as text. One of a known kind is read first, so its spelling no longer matters."""
    known = {plain(name): kind for name, kind in kinds.items()}
    usable = (column for column in table.frame if not is_unusable(column))
    return pl.DataFrame([_spelled(table, column, known.get(plain(column.name))) for column in usable])


def _spelled(table: Table, column: pl.Series, kind: Kind | None) -> pl.Series:
    name = column.name
    if isinstance(column.dtype, pl.List | pl.Array):
        parts = column.cast(pl.List(pl.String))
        if kind == "vector" or (kind is None and column.dtype.inner.is_float()):
            column = "[" + parts.list.eval(pl.element().fill_null("NaN")).list.join(", ") + "]"
        else:
            column = "[" + parts.list.join("|") + "|]"
    elif kind == "tags":
        joined = [None if cell is None else "|".join(tokens.tags(cell)) for cell in texts(column)]
        column = "[" + pl.Series(joined, dtype=pl.String) + "|]"
    elif kind == "number" or column.dtype == pl.Duration:
        column = values.floats(table, name)
    elif kind == "time" or column.dtype == pl.Datetime:
        column = times(table, name).cast(pl.Datetime("us"))
    return values.as_text(column).alias(name)


def _as_json(table: Table, kinds: Mapping[str, Kind]) -> Sequence[str | None]:
    """An object for each row, without its empty cells, so that its size follows what was sent."""
    cells = as_cells(table, kinds)
    if not cells.width:
        return [None] * len(table.numbers)
    if not any(column.has_nulls() for column in cells):
        return cells.write_ndjson().split("\n")[:-1]
    members: list[list[str]] = [[] for _ in range(len(cells))]
    for column in cells:
        objects = column.drop_nulls().to_frame().write_ndjson().split("\n")[:-1]
        for row, text in zip(column.is_not_null().arg_true().to_list(), objects, strict=True):
            members[row].append(text[1:-1])
    return ["{" + ",".join(row) + "}" for row in members]


def _from_json(objects: Sequence[str | None], names: Iterable[str]) -> list[pl.Series]:
    """Those of these columns that any object has, whatever its letter case and punctuation there."""
    wanted = {spelling: name for name in names for spelling in spellings(name)}
    if not wanted:
        return []
    cells: dict[str | None, dict[str, str]] = {}
    for text in dict.fromkeys(objects):  # contexts repeat
        members = json.loads(text or "{}").items()
        cells[text] = {wanted[key]: cell for name, cell in members if (key := plain(name)) in wanted}
    present = dict.fromkeys(name for row in cells.values() for name in row)
    return [pl.Series(name, [cells[text].get(name) for text in objects], pl.String) for name in present]


def common_columns(records: Sequence[Record], what: str) -> list[str]:
    """The records' columns, without a long tail of rare ones, which would make their table mostly empty."""
    counts: Counter[str] = Counter()
    spelled: dict[str, str] = {}
    for record in records:
        counts.update(spelled.setdefault(plain(name), name) for name in json.loads(record.data or "{}"))
    tail = counts.most_common()[_COMMONEST_COLUMNS:]
    rare = [name for name, count in tail if count < _RARE_SHARE * len(records)]
    if rare:
        logger.warning(f"{len(rare):,} rare columns of {what} are unused, such as {rare[0][:80]}.")
    for name in rare:
        del counts[name]
    return list(counts)


def of_events(
    kind: Literal["event", "imported"], events: Events, kinds: Mapping[str, Kind], options: DataOptions
) -> RecordColumns:
    """The events may have a column `id`."""
    frame = events.frame
    columns: RecordColumns = {
        "kind": [kind] * len(frame),
        "who": frame["user"].to_list(),
        "item": frame["item"].to_list(),
        "time": frame["time"].to_list(),
        "known_at": frame["known_at"].to_list(),
        "value": frame["value"].to_list(),
        "data": _as_json(context_table(frame, events.name, options), kinds),
    }
    return _storable(columns | {name: frame[name].to_list() for name in ("id", "type") if name in frame.columns})


def of_plain_events(events: PlainEvents) -> RecordColumns:
    """The same for live events that needed no table."""
    columns: RecordColumns = {
        "kind": ["event"] * len(events.user),
        "who": events.user,
        "item": events.item,
        "time": events.time.tolist(),
        "known_at": events.known_at.tolist(),
        "value": events.value.tolist(),
        "id": events.id,
        "type": events.type,
    }
    if events.context:
        columns["data"] = _plain_json(events.context)
    return _storable(columns)


def _plain_json(context: CellsByColumn) -> list[str]:
    def spelled(cells: Cells) -> list[str | None]:
        if isinstance(cells, list):
            return cells
        return [None if math.isnan(number) else values.as_id(number) for number in cells.tolist()]

    rows = list(zip(*map(spelled, context.values()), strict=True))
    objects = {}
    for row in set(rows):  # contexts repeat
        members = {name: cell for name, cell in zip(context, row, strict=True) if cell is not None}
        objects[row] = pydantic_core.to_json(members).decode()
    return [objects[row] for row in rows]


def _storable(columns: RecordColumns) -> RecordColumns:
    storable(columns["who"], "user")
    storable(columns["item"], "item")
    for name in ("id", "type"):
        if "" in storable(columns.get(name, ()), name):
            columns[name] = [text or None for text in columns[name]]
    return columns


def of_entities(role: str, entities: Entities, kinds: Mapping[str, Kind], now: int) -> list[Record]:
    names = storable(entities.ids.to_list(), role)
    features = _as_json(entities.features, kinds)
    if role == "user":
        return [Record("user", who=name, known_at=now, data=data) for name, data in zip(names, features, strict=True)]
    rows = zip(names, entities.published.tolist(), features, strict=True)
    return [Record("item", item=name, time=published, known_at=now, data=data) for name, published, data in rows]


def as_events(records: Sequence[Record], task: Task, name: str, context: Iterable[str] = ()) -> Events:
    """With these context columns. Each event's `row` is its record's number."""
    columns = [
        pl.Series("user", [record.who for record in records], pl.String),
        pl.Series("item", [record.item for record in records], pl.String),
        pl.Series("time", [record.time for record in records], pl.Int64),
        pl.Series("known_at", [record.known_at for record in records], pl.Int64),
        pl.Series("value", [record.value for record in records], pl.Float32),
        pl.Series("row", [record.number for record in records], pl.Int64),
    ]
    if any(types := [record.type for record in records]):
        columns.append(pl.Series("type", types, pl.String))
    contexts = _from_json([record.data for record in records], context)
    columns += [column.alias(CONTEXT + column.name) for column in contexts]
    roles = ["user", "item", TASKS[task].outcome, "time"]
    return Events(pl.DataFrame(columns), task, name, {role: role for role in roles}, roles)


def as_named_log(records: Sequence[Record], bundle: ModelBundle) -> NamedLog:
    """A record written under another model may hold a context that this one cannot read. That counts as missing."""

    def read_contexts(objects: list[str | None]) -> Table:
        numbers = {record.data: record.number for record in reversed(records)}
        frame = pl.DataFrame(_from_json(objects, bundle.options.context))
        return Table(frame, "the store", pl.Series([numbers[text] for text in objects]), bundle.options, lenient=True)

    return NamedLog(
        user=[record.who or "" for record in records],
        item=[record.item or "" for record in records],
        time=np.array([record.time for record in records], np.int64),
        known_at=np.array([record.known_at for record in records], np.int64),
        value=np.array([record.value for record in records], np.float32),
        context=bundle.catalogue.contexts.of_texts([record.data for record in records], read_contexts),
        type=type_keys([record.type for record in records]),
    )


def latest_of_each(records: Iterable[Record]) -> list[Record]:
    return list({record.name: record for record in records}.values())


def as_entities(
    records: Sequence[Record], role: str, name: str, options: DataOptions, columns: Iterable[str]
) -> Entities:
    """From one record for each id. They were accepted, so a cell that a model cannot read counts as missing."""
    ids = pl.Series(role, [record.name for record in records], pl.String)
    numbers = pl.Series([record.number for record in records], dtype=pl.Int64)
    frame = pl.DataFrame(_from_json([record.data for record in records], columns))
    table = Table(frame, name, numbers, options, ids, lenient=True)
    published = np.array([NEVER if record.time is None else record.time for record in records], np.int64)
    return Entities(ids, table, published)


def with_context(events: Events, cells: pl.DataFrame) -> Events:
    """With these columns in place of the context columns of the same names."""
    return replace(events, rows=events.frame.with_columns(column.alias(CONTEXT + column.name) for column in cells))
