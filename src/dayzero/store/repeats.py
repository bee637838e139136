"""Drop what has been sent before, so that a batch can safely be sent again."""

from collections.abc import Sequence

from dayzero.store import erasure, log, retention
from dayzero.store.database import Database
from dayzero.store.records import SEPARATOR, Record


def new_events(database: Database, events: Sequence[Record]) -> list[Record]:
    """An id that comes again with another outcome for its user and item, as an unlike does, is another event."""
    events = erasure.without_erased(database, retention.without_old_records(database, events))
    first = _first_with_each_id(database, events)
    renamed = [_with_own_id(event, first[event.id]) if event.id else event for event in events]
    if renamed != events:
        first = _first_with_each_id(database, renamed)
    return [event for event in renamed if event.id is None or first[event.id] is event]


def new_impressions(database: Database, shown: Sequence[Record]) -> list[Record]:
    """One whose event came first with the same id is not new."""
    shown = erasure.without_erased(database, retention.without_old_records(database, shown))
    ids = [record.id for record in shown if record.id]
    known = log.known_ids(database, ids, "dayzero_open", "id")
    known |= log.known_ids(database, ids, "dayzero_log", "id", "impression")
    fresh = []
    for record in shown:
        if record.id not in known:
            fresh.append(record)
        if record.id:
            known.add(record.id)
    return fresh


def _first_with_each_id(database: Database, events: Sequence[Record]) -> dict[str | None, Record]:
    """From the log, or else from the batch."""
    first: dict[str | None, Record] = {event.id: event for event in reversed(events) if event.id}
    if first:
        stored = log.select(database, f"id IS NOT NULL AND id {database.among(1)}", list(first))
        first.update((record.id, record) for record in stored)
    return first


def _with_own_id(event: Record, first: Record) -> Record:
    if first is event or first.who != event.who or first.item != event.item:
        return event
    if first.value == event.value and first.type == event.type:
        return event
    return event._replace(id=SEPARATOR.join(map(str, (event.id, event.value, event.type))))
