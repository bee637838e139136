"""Looking through the users and items of a served model, for a person who knows no ids."""

import itertools
from collections.abc import Sequence
from datetime import UTC
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from dayzero.base.units import NEVER
from dayzero.bundle import ModelBundle
from dayzero.catalogue.ids import Ids
from dayzero.data.times import as_datetime
from dayzero.errors import StoreError
from dayzero.store import log
from dayzero.store.records import EVENT_KINDS, Record
from dayzero.store.replica import Replica

SCANNED_ROWS = 50_000
"""The most that one search reads. Its cursor says where to go on."""
DATED_EVENTS = 10_000
"""How many of a user's latest records are read for their dates."""

_LATEST_EVENTS = f"kind IN {EVENT_KINDS} ORDER BY number DESC LIMIT {DATED_EVENTS}"
_PAST = {"row": pl.Int32, "value": pl.Float64, "time": pl.Int64}


class Matches(NamedTuple):
    rows: list[int]
    cursor: int | None
    """The row below which the search goes on, or None at the end."""


class Browser:
    """Searches take no lock, as the lists of ids and titles never shrink. A row's details take it for a moment."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._shared = replica.shared

    def users(self, text: str, cursor: int | None, limit: int) -> dict[str, Any]:
        """A page of the users whose id holds the text."""
        ids = self._shared.bundle.catalogue.users
        matches = search(ids, [], text, cursor, limit)
        found = [self._user(name) for row in matches.rows if (name := ids.names[row])]
        return {"users": found, "total": ids.count, "cursor": matches.cursor}

    def items(self, text: str, cursor: int | None, limit: int) -> dict[str, Any]:
        """A page of the items whose id or title holds the text."""
        catalogue = self._shared.bundle.catalogue
        ids = catalogue.items
        matches = search(ids, catalogue.item_metadata.titles, text, cursor, limit)
        found = [item for row in matches.rows if (item := self.item(ids.names[row]))]
        return {"items": found, "total": ids.count, "cursor": matches.cursor}

    def item(self, name: str) -> dict[str, Any] | None:
        with self._shared as bundle:
            row = bundle.catalogue.items.row(name)
            if not row:
                return None
            metadata = bundle.catalogue.item_metadata
            return {
                "item": name,
                "title": metadata.titles[row] or None,
                "on_offer": bool(metadata.on_offer(slice(row, row + 1), self._replica.moment(None))[0]),
                "listed": bool(metadata.listed[row]),
                "published": _date(int(metadata.published[row])),
                "age_from": _date(int(metadata.born[row])),
                "events": int(metadata.events[row]),
            }

    def history(self, user: str, offset: int, limit: int) -> dict[str, Any]:
        """A page of a user's past, newest first, and then what has no date.

        A model may hold a window of it or, like `mf`, none. The catalogue knows the other items, and the store their
        dates and outcomes.
        """
        with self._shared as bundle:
            row = bundle.catalogue.users.row(user)
            past = _held_past(bundle, row, self._replica.moment(None))
            had = bundle.catalogue.seen.of(row)
        if not row:
            return {"history": [], "total": 0, "known": False}

        others = pl.DataFrame({"row": np.setdiff1d(had, past["row"].to_numpy())})
        past = pl.concat([past, others], how="diagonal")
        records = self._records(user) if limit else []
        past = _with_records(past, records, bundle.catalogue.items)
        page = past.sort("time", descending=True, nulls_last=True, maintain_order=True).slice(offset, limit)
        return {"history": _entries(bundle, page), "total": len(past), "known": True}

    def _user(self, name: str) -> dict[str, Any]:
        with self._shared as bundle:
            had = bundle.catalogue.seen.of(bundle.catalogue.users.row(name))
        return {"user": name, "items": len(np.unique(had))}

    def _records(self, user: str) -> list[Record]:
        """Newest first. Empty while the store is down, as reads go on then."""
        store = self._replica.follower.store
        if not self._replica.status().store_up:
            return []
        try:
            return log.of_users(store.reader, [user], 0, self._shared.bundle.position, _LATEST_EVENTS)
        except StoreError:
            return []


def search(ids: Ids, titles: Sequence[str], text: str, cursor: int | None, limit: int) -> Matches:
    """The id that equals the text, and then the rows whose id or title holds it in any case, from the last row down."""
    exact = ids.row(text)
    rows = [exact] if exact and cursor is None else []
    start = len(ids) if cursor is None else min(cursor, len(ids))
    stop = max(start - SCANNED_ROWS, 1)
    wanted = text.casefold()

    def is_match(row: int) -> bool:
        name = ids.names[row]
        if not name or row == exact:
            return False
        return wanted in name.casefold() or (row < len(titles) and wanted in titles[row].casefold())

    matching = filter(is_match, reversed(range(stop, start)))
    rows += itertools.islice(matching, limit - len(rows))
    if following := next(matching, None):
        return Matches(rows, following + 1)
    return Matches(rows, stop if stop > 1 else None)


def _held_past(bundle: ModelBundle, user: int, time: int) -> pl.DataFrame:
    rows, values, times = bundle.model.history(user, time)
    past = pl.DataFrame({"row": rows, "value": values, "time": times}, _PAST)
    return past.with_columns(pl.col("time").replace(NEVER, None))


def _with_records(past: pl.DataFrame, records: list[Record], items: Ids) -> pl.DataFrame:
    """What the model does not say about an item comes from its latest record, or its latest like."""
    fields = [(items.row(each.item or ""), each.value, each.time, each.type) for each in records]
    stored = pl.DataFrame(fields, _PAST | {"type": pl.String}, orient="row")
    latest = stored.sort(pl.col("value") == 0, maintain_order=True).unique("row", keep="first")
    joined = past.join(latest, on="row", how="left", suffix="_stored", maintain_order="left")
    return joined.select("row", "type", pl.coalesce("value", "value_stored"), pl.coalesce("time", "time_stored"))


def _entries(bundle: ModelBundle, past: pl.DataFrame) -> list[dict[str, Any]]:
    catalogue = bundle.catalogue
    return [
        {
            "item": catalogue.items.names[entry["row"]] or None,
            "title": catalogue.item_metadata.titles[entry["row"]] or None,
            bundle.rules.outcome: entry["value"],
            "type": entry["type"],
            "time": _date(entry["time"]),
        }
        for entry in past.iter_rows(named=True)
    ]


def _date(time: int | None) -> str | None:
    return None if time is None or time == NEVER else as_datetime(time).replace(tzinfo=UTC).isoformat()
