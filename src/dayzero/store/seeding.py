"""Seed a store from tables."""

from typing import Any

import polars as pl
import xxhash

from dayzero.base.files import PathLike
from dayzero.base.settings import checked
from dayzero.base.units import DAY
from dayzero.data.dataset import read_dataset
from dayzero.data.events import context_table
from dayzero.data.kinds import kinds_of
from dayzero.data.options import DataOptions
from dayzero.data.tables import Source
from dayzero.data.times import as_datetime, clock
from dayzero.errors import InputError
from dayzero.store import records
from dayzero.store.log import Store

_BATCH = 50_000


def import_log(
    events: Source, *, store: PathLike, items: Source | None = None, users: Source | None = None, **options: Any
) -> dict[str, int]:
    """Put tables into a store, all or none. An event that was imported before is not stored again."""
    data, now = read_dataset(events, items, users, checked(DataOptions, options)), clock()
    log = data.events.in_order()
    if (latest := log.frame["time"].to_numpy().max(initial=0)) > now + DAY:
        raise InputError(f"{log.name} has an event in the future, at {as_datetime(latest)}.")
    content = pl.concat_str("user", "item", "time", "value", separator="\x1f")
    keys = log.frame.select(content + "#" + pl.int_range(pl.len()).over(content).cast(pl.String)).to_series()
    kinds, target, stored = kinds_of(context_table(log.frame, log.name, data.options)), Store(store, log.task), 0
    with target.writing():
        forgotten = {each.who: each.known_at or 0 for each in target.select("kind = 'forget'")}
        for role, entities in (("item", data.items), ("user", data.users)):
            new = records.of_entities(role, entities, kinds_of(entities.features), now)
            target.append([record for record in new if record.who not in forgotten])
        for start in range(0, len(log), _BATCH):
            ids = [xxhash.xxh3_128_hexdigest(key.encode()) for key in keys[start : start + _BATCH]]
            batch = records.of_events(log.slice(start, start + _BATCH), ids, kinds, data.options)
            batch = [each for each in batch if each.who not in forgotten or (each.time or 0) > forgotten[each.who]]
            new = [record._replace(kind="imported") for record in target.unheard(batch, "log.id")]
            target.append(new)
            stored += len(new)
    target.database.close()
    return {"events": stored, "skipped": len(log) - stored, "items": len(data.items.ids), "users": len(data.users.ids)}
