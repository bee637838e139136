"""Read a store as a data set, alone or together with tables."""

import json
from dataclasses import replace

import numpy as np
import polars as pl

from dayzero.base.files import PathLike
from dayzero.data.dataset import Dataset, Origin, consistent
from dayzero.data.entities import Entities, read_entities
from dayzero.data.events import CONTEXT, Events, context_table, read_log
from dayzero.data.kinds import kinds_of
from dayzero.data.options import DataOptions
from dayzero.data.roles import plain
from dayzero.data.tables import Source, Table, read_table
from dayzero.errors import InputError
from dayzero.store import records
from dayzero.store.log import Store
from dayzero.store.records import EVENT_KINDS, Record

_SAME_EVENT = ["user", "item", "time", "value"]


def read_with_store(
    location: PathLike, events: Source | None, items: Source | None, users: Source | None, options: DataOptions
) -> Dataset:
    """What is in both counts once, and the store's word stands. A forgotten user's rows in tables are dropped."""
    store = Store(location)
    frames, others, position = [records.as_events([], store.task, store.name).frame], [], store.last()
    for page in store.pages(0):
        page = [record for record in page if record.number <= position]
        # A lapse that was put right gives way to its correction.
        kept = [each for each in page if each.kind in EVENT_KINDS and not (each.refers and each.refers <= position)]
        frames.append(_named_context(records.as_events(kept, store.task, store.name).frame, options))
        others += [record for record in page if record.kind not in EVENT_KINDS]
    store.database.close()

    log = replace(records.as_events([], store.task, store.name), rows=pl.concat(frames, how="diagonal"))
    forgotten = {record.who: record.known_at for record in others if record.kind == "forget"}
    if events is not None:
        log = _with_table(log, read_log(read_table(events, "events", options)), forgotten, options)
    if options.likes_only:
        log = log.filter(pl.col("value") == 1)
    if missing := [name for name in options.context if CONTEXT + name not in log.frame.columns]:
        raise InputError(f'No event in {log.name} has the context "{missing[0]}".')

    def merged(role: str, given: Entities) -> Entities:
        stored = records.as_entities([each for each in others if each.kind == role], role, store.name, options)
        return _overlaid(given.filter(~given.among(stored.ids)), stored)

    given_users = read_entities(users, "user", options)
    given_users = given_users.filter(~given_users.among(pl.Series(list(forgotten), dtype=pl.String)))
    tables = merged("item", read_entities(items, "item", options)), merged("user", given_users)
    return consistent(Dataset(log, *tables, options, Origin(store.id, position, _deleted(others))))


def _named_context(frame: pl.DataFrame, options: DataOptions) -> pl.DataFrame:
    """Only the context that was asked for, under the names that it was asked by."""
    stored = {plain(name.removeprefix(CONTEXT)): name for name in frame.columns if name.startswith(CONTEXT)}
    wanted = [frame[stored[plain(name)]].alias(CONTEXT + name) for name in options.context if plain(name) in stored]
    return frame.drop(stored.values()).hstack(wanted)


def _with_table(log: Events, given: Events, forgotten: dict[str | None, int | None], options: DataOptions) -> Events:
    if given.task != log.task:
        raise InputError(f"{given.name} is a log for {given.task}, and {log.name} for {log.task}.")
    context = context_table(given.frame, given.name, options)
    frame = given.frame.with_columns(
        each.alias(CONTEXT + each.name) for each in records.as_cells(context, kinds_of(context))
    )
    erased = pl.col("user").replace_strict(forgotten, default=None, return_dtype=pl.Int64) >= pl.col("time")
    frame = frame.filter(~erased.fill_null(False)) if forgotten else frame
    both = pl.concat(
        [frame.join(log.frame, on=_SAME_EVENT, how="anti", maintain_order="left"), log.frame], how="diagonal"
    )
    return replace(given, rows=both, name=f"{given.name} and {log.name}")


def _overlaid(given: Entities, stored: Entities) -> Entities:
    if not len(given.ids) or not len(stored.ids):
        return stored if len(stored.ids) else given
    ids, first = pl.concat([given.ids, stored.ids]), records.as_cells(given.features, kinds_of(given.features))
    spelled = {plain(name): name for name in first.columns}
    second = stored.features.frame.rename(lambda name: spelled.get(plain(name), name))
    # The marker column keeps the rows of a side that has no features.
    sides = [pl.DataFrame([*cells, side.ids.alias("\0")]) for cells, side in ((first, given), (second, stored))]
    numbers = pl.concat([given.features.numbers, stored.features.numbers])
    name = f"{given.features.name} and {stored.features.name}"
    table = Table(pl.concat(sides, how="diagonal").drop("\0"), name, numbers, given.features.options, ids)
    return Entities(ids, table, np.concatenate([given.published, stored.published]))


def _deleted(others: list[Record]) -> list[str]:
    deleted: set[str] = set()
    for record in others:
        if record.kind == "delete":
            deleted.update(json.loads(record.data or "[]"))
        elif record.kind == "item":
            deleted.discard(record.item or "")
    return sorted(deleted)
