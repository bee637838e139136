"""Seed a store from tables."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from dayzero.base.files import PathLike
from dayzero.base.settings import checked
from dayzero.bundle.digest import TOLERANCE
from dayzero.data.dataset import Dataset, read_dataset
from dayzero.data.events import Events, context_sample
from dayzero.data.kinds import kinds_of
from dayzero.data.options import DataOptions
from dayzero.data.tables import Source
from dayzero.data.times import clock
from dayzero.runtime.temporary import TempFolder
from dayzero.store import conversion, erasure, log, retention
from dayzero.store.database import Database
from dayzero.store.listings import Listings
from dayzero.store.log import Store
from dayzero.store.reading import read_records
from dayzero.store.records import EVENT_KINDS, Record, content_hash
from dayzero.store.twins import FileEvents

_BATCH = 20_000


def import_log(
    events: Source,
    *,
    store: PathLike,
    items: Source | None = None,
    users: Source | None = None,
    temp_dir: PathLike | None = None,
    **options: Any,
) -> dict[str, int]:
    """Put tables into a store, all or none.

    An event that the store holds already, whether it was imported or sent live, is not stored again. An item or user
    is stored only if its row has changed since the last import. A deleted item or a forgotten user never comes back.

    Args:
        events: A log, as for `fit`.
        store: An SQLite file or a PostgreSQL URL, which is made into a store if it is not one yet.
        items: A table of items' features.
        users: A table of users' features.
        temp_dir: Where a log that is larger than memory is sorted.
        **options: How to read the tables, as for `fit`.

    Returns:
        How many `events` were stored and how many were `skipped`, and how many `items` and `users` were stored.

    Example:
        >>> dz.import_log(feed.events, store="feed.db")
        {'events': 2000, 'skipped': 0, 'items': 0, 'users': 0}
        >>> dz.import_log(feed.events, store="feed.db")
        {'events': 0, 'skipped': 2000, 'items': 0, 'users': 0}
    """
    with TempFolder(temp_dir) as temp:
        return _import(read_dataset(events, items, users, checked(DataOptions, options), temp), store, temp)


def _import(data: Dataset, store: PathLike, temp: TempFolder) -> dict[str, int]:
    given = data.with_skips().in_order()
    now = clock()
    entities = {
        role: conversion.of_entities(role, table, kinds_of(table.features), now)
        for role, table in (("item", data.items), ("user", data.users))
    }
    kinds = kinds_of(context_sample(given, data.options))

    with Store(store, given.task) as target:
        held = _Held(given, temp)
        held.read(target.reader)  # most of the reading, while other writers go on
        with target.writing() as database:
            held.read(database)
            counts = {f"{role}s": _append_changed(database, role, entities[role], held.listings) for role in entities}
            new = erasure.without_forgotten(held.files.remaining(), held.listings.forgotten)
            new = retention.without_old_events(database, new)
            for part in new.parts():
                for start in range(0, len(part), _BATCH):
                    batch = part.slice(start, start + _BATCH)
                    log.append_columns(database, conversion.of_events("imported", batch, kinds, data.options))
    return {"events": len(new), "skipped": len(given) - len(new), **counts}


class _Held:
    """What the store holds already, of what is being imported."""

    def __init__(self, given: Events, temp: TempFolder) -> None:
        self.files = FileEvents(given)
        self.listings = Listings()
        self._task = given.task
        self._temp = temp
        self._position = 0
        self._where = "TRUE"
        if given.has_times:
            ends = given.rows.lazy().select(pl.min("time") - TOLERANCE, pl.max("known_at") + TOLERANCE)
            earliest, latest = ends.collect().row(0)
            self._where = f"(kind NOT IN {EVENT_KINDS} OR (known_at >= {earliest} AND time <= {latest}))"

    def read(self, database: Database) -> None:
        """The records that have come since the last call."""
        last = log.last_number(database)
        pages = log.pages(database, self._position, f"number <= {last} AND {self._where}")
        self.files.strike_off(read_records(pages, self.listings, self._task, database.name, self._temp))
        self._position = last


def _append_changed(database: Database, role: str, records: Sequence[Record], listings: Listings) -> int:
    """Store the rows that differ from the last import's. A first import gives way to what was sent live."""
    if not records:
        return 0
    before = dict(database.query("SELECT name, content FROM dayzero_imported WHERE role = $1", role))
    barred = listings.deleted if role == "item" else listings.forgotten
    stored = 0
    for start in range(0, len(records), _BATCH):
        batch = [each for each in records[start : start + _BATCH] if role == "item" or each.name not in barred]
        contents = {each.name: content_hash(each.time, each.data) for each in batch}
        changed = [each for each in batch if before.get(each.name) != contents[each.name]]
        names = [each.name for each in changed]
        database.query(f"DELETE FROM dayzero_imported WHERE role = $1 AND name {database.among(2)}", role, names)
        database.insert("dayzero_imported", ("role", "name", "content"), [(role, key, contents[key]) for key in names])

        sent_live = {name for name in names if name in listings.latest[role] and name not in before}
        new = [each for each in changed if each.name not in barred and each.name not in sent_live]
        log.append(database, new)
        stored += len(new)
    return stored
