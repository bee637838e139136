"""From tables to records, and back.

Features are kept as text in a spelling that reads the same in any batch, so any later model can encode them.
"""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from dayzero.base.tasks import TASKS, Task
from dayzero.base.units import NEVER
from dayzero.data import tokens, values
from dayzero.data.entities import Entities
from dayzero.data.events import CONTEXT, Events, context_table
from dayzero.data.kinds import is_unusable
from dayzero.data.options import DataOptions, Kind
from dayzero.data.roles import plain, spellings
from dayzero.data.tables import Table
from dayzero.data.times import times
from dayzero.store.records import Record, storable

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
        column = "[" + tokens.listed(column).list.join("|") + "|]"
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


def _from_json(records: Sequence[Record], names: Iterable[str]) -> list[pl.Series]:
    """Those of these columns that any record has, whatever its letter case and punctuation there."""
    wanted = {spelling: name for name in names for spelling in spellings(name)}
    if not wanted:
        return []
    texts = [record.data for record in records]
    cells: dict[str | None, dict[str, str]] = {}
    for text in dict.fromkeys(texts):  # contexts repeat
        members = json.loads(text or "{}").items()
        cells[text] = {wanted[key]: cell for name, cell in members if (key := plain(name)) in wanted}
    present = dict.fromkeys(name for row in cells.values() for name in row)
    return [pl.Series(name, [cells[text].get(name) for text in texts], pl.String) for name in present]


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
) -> list[Record]:
    """The events may have a column `id`."""
    frame = events.frame

    def optional(name: str) -> Sequence[str | None]:
        if name not in frame.columns:
            return [None] * len(frame)
        return [text or None for text in storable(frame[name], name)]

    rows = zip(
        storable(frame["user"], "user"),
        storable(frame["item"], "item"),
        frame["time"].to_list(),
        frame["known_at"].to_list(),
        frame["value"].to_list(),
        _as_json(context_table(frame, events.name, options), kinds),
        optional("id"),
        optional("type"),
        strict=True,
    )
    return [Record(kind, *row) for row in rows]


def of_entities(role: str, entities: Entities, kinds: Mapping[str, Kind], now: int) -> list[Record]:
    names = storable(entities.ids, role)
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
    columns += [column.alias(CONTEXT + column.name) for column in _from_json(records, context)]
    roles = ["user", "item", TASKS[task].outcome, "time"]
    return Events(pl.DataFrame(columns), task, name, {role: role for role in roles}, roles)


def latest_of_each(records: Iterable[Record]) -> list[Record]:
    return list({record.name: record for record in records}.values())


def as_entities(
    records: Sequence[Record], role: str, name: str, options: DataOptions, columns: Iterable[str]
) -> Entities:
    """From one record for each id. They were accepted, so a cell that a model cannot read counts as missing."""
    ids = pl.Series(role, [record.name for record in records], pl.String)
    numbers = pl.Series([record.number for record in records], dtype=pl.Int64)
    table = Table(pl.DataFrame(_from_json(records, columns)), name, numbers, options, ids, lenient=True)
    published = np.array([NEVER if record.time is None else record.time for record in records], np.int64)
    return Entities(ids, table, published)


def with_context(events: Events, cells: pl.DataFrame) -> Events:
    """With these columns in place of the context columns of the same names."""
    return replace(events, rows=events.frame.with_columns(column.alias(CONTEXT + column.name) for column in cells))
