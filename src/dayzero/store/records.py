"""The log's records, and the way between them and tables.

Features are kept as text in a spelling that reads the same in any batch, so any later model can encode them.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from dayzero.base.tasks import Task
from dayzero.base.units import NEVER
from dayzero.data import tokens, values
from dayzero.data.entities import Entities
from dayzero.data.events import CONTEXT, Events, context_table
from dayzero.data.kinds import is_unusable
from dayzero.data.options import DataOptions, Kind
from dayzero.data.roles import plain
from dayzero.data.tables import Table
from dayzero.data.times import times
from dayzero.errors import InputError

EVENT_KINDS = ("event", "imported", "lapse", "correction")
"""A lapse is an impression that became a skip. A correction is a like that came after its lapse."""
LONGEST_ID = 256


class Record(NamedTuple):
    kind: Literal["event", "imported", "lapse", "correction", "item", "user", "delete", "forget"]
    who: str | None = None
    item: str | None = None
    time: int | None = None
    """When it was shown, or an item's publication."""
    known_at: int | None = None
    value: float | None = None
    data: str | None = None
    """JSON: an event's context, an item's or user's features, or the ids to delete."""
    id: str | None = None
    impression: str | None = None
    """The id of the impression that this is the outcome of."""
    refers: int | None = None
    """For a lapse, its correction's number. For a forget, the last number that it deleted."""
    number: int = 0


def storable(ids: pl.Series, what: str) -> list[str]:
    names = ids.to_list()
    if bad := next((name for name in names if name and (len(name) > LONGEST_ID or "\0" in name)), None):
        raise InputError(f"{what} {bad[:40]!r} cannot be stored: at most {LONGEST_ID} characters, and no NUL.")
    return names


def as_cells(table: Table, kinds: Mapping[str, Kind]) -> pl.DataFrame:
    """Each column as text. One of a known kind is read first, so its spelling no longer matters."""
    known, cells = {plain(name): kind for name, kind in kinds.items()}, []
    for column in table.frame:
        name, kind = column.name, known.get(plain(column.name))
        if is_unusable(column):
            continue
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
        cells.append(values.as_text(column).alias(name))
    return pl.DataFrame(cells)


def _as_json(table: Table, kinds: Mapping[str, Kind]) -> Sequence[str | None]:
    cells = as_cells(table, kinds)
    return cells.write_ndjson().split("\n")[:-1] if cells.width else [None] * len(table.numbers)


def _from_json(records: Sequence[Record]) -> pl.DataFrame:
    """Columns whose names differ only in case or punctuation are one."""
    texts = [record.data for record in records]
    spelled: dict[str, str] = {}
    cells = {
        text: {spelled.setdefault(plain(name), name): cell for name, cell in json.loads(text or "{}").items()}
        for text in dict.fromkeys(texts)  # contexts repeat
    }
    return pl.DataFrame(
        [pl.Series(name, [cells[text].get(name) for text in texts], pl.String) for name in spelled.values()]
    )


def of_events(
    events: Events, ids: Sequence[str | None], kinds: Mapping[str, Kind], options: DataOptions
) -> list[Record]:
    frame = events.frame
    users, items = storable(frame["user"], "user"), storable(frame["item"], "item")
    data = _as_json(context_table(frame, events.name, options), kinds)
    numbers = (frame[name].to_list() for name in ("time", "known_at", "value"))
    return [
        Record("event", *row) for row in zip(users, items, *numbers, data, (each or None for each in ids), strict=True)
    ]


def of_entities(role: str, entities: Entities, kinds: Mapping[str, Kind], now: int) -> list[Record]:
    rows = zip(
        storable(entities.ids, role), entities.published.tolist(), _as_json(entities.features, kinds), strict=True
    )
    if role == "user":
        return [Record("user", name, known_at=now, data=data) for name, _, data in rows]
    return [Record("item", None, name, published, now, data=data) for name, published, data in rows]


def as_events(records: Sequence[Record], task: Task, name: str) -> Events:
    schema = {"user": pl.String, "item": pl.String, "time": pl.Int64, "known_at": pl.Int64, "value": pl.Float32}
    columns = [
        pl.Series(key, [each[at] for each in records], dtype) for at, (key, dtype) in enumerate(schema.items(), 1)
    ]
    context = [column.alias(CONTEXT + column.name) for column in _from_json(records)]
    frame = pl.DataFrame([*columns, pl.Series("row", [each.number for each in records], pl.Int64), *context])
    roles = ["user", "item", "rating" if task == "ratings" else "label", "time"]
    return Events(frame, task, name, dict(zip(roles, roles, strict=True)), roles)


def as_entities(records: Sequence[Record], role: str, name: str, options: DataOptions) -> Entities:
    """The latest record of each id."""
    latest = {record.who or record.item: record for record in records}
    kept, ids = list(latest.values()), pl.Series(role, list(latest), pl.String)
    table = Table(_from_json(kept), name, pl.Series([record.number for record in kept], dtype=pl.Int64), options, ids)
    return Entities(ids, table, np.array([NEVER if record.time is None else record.time for record in kept], np.int64))


def without_features(entities: Entities) -> Entities:
    return replace(entities, features=replace(entities.features, frame=pl.DataFrame()))
