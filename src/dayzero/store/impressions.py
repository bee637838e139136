"""Impressions whose outcome is not known yet, and how each ends: in a like, a skip, or a skip put right.

All but `any_due` run within a transaction, so each impression ends once however many replicas there are.
"""

import uuid
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from dayzero.bundle.digest import TOLERANCE
from dayzero.data import funnel
from dayzero.store import log, repeats
from dayzero.store.database import Database
from dayzero.store.records import Record

_CLOSED_AT_ONCE = 5000
_EARLY_RECORDS = 100_000  # how far from an impression the log is searched for an event that missed it
_OPEN_COLUMNS = ("id", "who", "item", "time", "data", "placement", "closes", "position")


def open_impressions(database: Database, shown: Sequence[Record], window: int) -> int:
    """Returns how many were new."""
    fresh = repeats.new_impressions(database, shown)
    position = log.last_number(database)
    rows = []
    for each in fresh:
        name = each.id or uuid.uuid4().hex
        closes = (each.time or 0) + window
        rows.append((name, each.who, each.item, each.time, each.data, each.placement, closes, position))
    database.insert("dayzero_open", _OPEN_COLUMNS, rows)
    if len(fresh) < len(shown):
        _place_early_events(database, shown)
    return len(fresh)


def _place_early_events(database: Database, shown: Sequence[Record]) -> None:
    """An event that came before the impression with its id is still that impression's outcome."""
    by_id = {each.id: each for each in shown if each.id}
    where = f"id IS NOT NULL AND id {database.among(1)} AND impression IS NULL AND placement IS NULL"
    for event in log.select(database, where, list(by_id)):
        impression = by_id[event.id or ""]
        if (event.who, event.item) == (impression.who, impression.item):
            sql = "UPDATE dayzero_log SET placement = $1 WHERE number = $2"
            database.query(sql, impression.placement, event.number)


def any_due(database: Database, now: int) -> bool:
    return bool(database.query("SELECT 1 FROM dayzero_open WHERE closes <= $1 ORDER BY closes LIMIT 1", now))


def close_due(database: Database, now: int) -> None:
    """Impressions whose window has closed become skips, known now, unless their event came before they did."""
    due = _open(database, f"closes <= $1 ORDER BY closes, id LIMIT {_CLOSED_AT_ONCE}", now)
    if not due:
        return
    answered = _answer_early(database, due)
    lapses = [shown._replace(known_at=now, value=0) for shown in due if shown.impression not in answered]
    log.append(database, lapses)
    _shut(database, due)


def record_events(database: Database, events: Sequence[Record], now: int) -> list[Record]:
    """Append the events that are new, each as the outcome of its impression if it has one. Returns their records."""
    events = repeats.new_events(database, events)
    impressions = _impression_of_each(events, _waiting(database, events))
    first_number = log.last_number(database) + 1 if impressions else 0
    records: list[Record] = []
    closed = []
    for place, event in enumerate(events):
        shown = impressions.get(place)
        if shown is None:
            records.append(event)
            continue
        known_at = max(now, shown.time or 0)
        outcome = event._replace(
            time=shown.time, known_at=known_at, data=shown.data or event.data, placement=shown.placement
        )
        if not _has_lapsed(shown):
            records.append(outcome._replace(kind="event" if event.value else "lapse", impression=shown.impression))
            closed.append(shown)
        elif event.value:  # a skip of an impression that has lapsed is not news
            number = first_number + len(records)
            database.query("UPDATE dayzero_log SET refers = $1 WHERE number = $2", number, shown.number)
            records.append(outcome._replace(kind="correction"))
    _shut(database, closed)
    return log.append(database, records)


def _has_lapsed(shown: Record) -> bool:
    return shown.number != 0


def _is_too_late(event: Record, shown: Record) -> bool:
    return (event.time or 0) - (shown.time or 0) > funnel.LONGEST_WAIT


def _waiting(database: Database, events: Sequence[Record]) -> list[Record]:
    """The impressions that these events could be about: lapsed ones, and open ones."""
    ((any_lapsed, any_open),) = database.query(
        "SELECT EXISTS (SELECT 1 FROM dayzero_log WHERE kind = 'lapse'), EXISTS (SELECT 1 FROM dayzero_open)"
    )
    if not any_lapsed and not any_open:
        return []
    pairs = {(event.who, event.item) for event in events}
    users = list({user for user, _ in pairs})
    found = []
    if any_lapsed:
        where = f"kind = 'lapse' AND refers IS NULL AND who {database.among(1)} AND item {database.among(2)}"
        found += log.select(database, f"{where} ORDER BY number", users, list({item for _, item in pairs}))
    if any_open:
        found += _open(database, f"who {database.among(1)} ORDER BY id", users)
    return [shown for shown in found if (shown.who, shown.item) in pairs]


def _impression_of_each(events: Sequence[Record], waiting: Sequence[Record]) -> dict[int, Record]:
    """By the event's place: the impression with its id, or else the one that the rule for funnels gives it."""
    if not waiting:
        return {}
    by_id = {(shown.who, shown.item, shown.impression): shown for shown in waiting}
    found = {}
    for place, event in enumerate(events):
        shown = by_id.pop((event.who, event.item, event.id), None)
        if shown and not _is_too_late(event, shown):
            found[place] = shown

    unnamed = list(by_id.values())
    places = [place for place in range(len(events)) if place not in found]
    rows = [*unnamed, *(events[place] for place in places)]
    pair_numbers: dict[object, int] = {}
    pair = np.array([pair_numbers.setdefault((row.who, row.item), len(pair_numbers)) for row in rows], np.int64)
    time = np.array([row.time for row in rows], np.int64)
    is_event = np.arange(len(rows)) >= len(unnamed)
    openers = funnel.impression_of(pair, time, liked=is_event, longest_wait=funnel.LONGEST_WAIT)
    free = dict(enumerate(unnamed))
    for place, opener in zip(places, openers[len(unnamed) :].tolist(), strict=True):
        if opener in free and (events[place].value or not _has_lapsed(free[opener])):
            found[place] = free.pop(opener)
    return found


def _answer_early(database: Database, due: Sequence[Record]) -> set[str | None]:
    """Join these impressions to events that arrived before them. Returns the ids of those that found one."""
    ids = [shown.impression for shown in due]
    sql = f"SELECT min(position), max(position) FROM dayzero_open WHERE id {database.among(1)}"
    ((first, last),) = database.query(sql, ids)
    last = min(log.last_number(database), last + _EARLY_RECORDS)
    users = list({shown.name for shown in due})
    items = list({shown.item for shown in due})
    unjoined = defaultdict(list)
    where = f"kind = 'event' AND impression IS NULL AND item {database.among(3)}"
    for event in log.of_users(database, users, first - _EARLY_RECORDS, last, where, items):
        unjoined[event.who, event.item].append(event)

    answered = set()
    for shown in due:
        events = unjoined.get((shown.who, shown.item), [])
        earliest = (shown.time or 0) - TOLERANCE
        near = [event for event in events if (event.time or 0) >= earliest and not _is_too_late(event, shown)]
        if near:
            event = min(near, key=lambda each: (each.time, each.number))
            sql = "UPDATE dayzero_log SET impression = $1, placement = $2 WHERE number = $3"
            database.query(sql, shown.impression, shown.placement, event.number)
            events.remove(event)
            answered.add(shown.impression)
    return answered


def _open(database: Database, where: str, *values: object) -> list[Record]:
    rows = database.query(f"SELECT who, item, time, data, id, placement FROM dayzero_open WHERE {where}", *values)
    return [
        Record("lapse", who, item, time, data=data, impression=name, placement=placement)
        for who, item, time, data, name, placement in rows
    ]


def _shut(database: Database, shown: Sequence[Record]) -> None:
    if shown:
        database.query(f"DELETE FROM dayzero_open WHERE id {database.among(1)}", [each.impression for each in shown])
