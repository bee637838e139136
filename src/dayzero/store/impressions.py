"""Impressions whose outcome is not known yet, and how each ends: in a like, a skip, or a skip put right.

Every function runs within `Store.writing`, so each impression ends once however many replicas there are.
"""

import uuid
from collections import defaultdict
from collections.abc import Sequence

from dayzero.store.log import Store
from dayzero.store.records import Record

_CLOSED_AT_ONCE = 10_000


def open_impressions(store: Store, shown: Sequence[Record], window: int) -> int:
    """Returns how many were new. One whose event came first is not."""
    fresh = store.unheard(shown, "open.id", "log.impression", "log.id")
    rows = [(r.id or uuid.uuid4().hex, r.who, r.item, r.time, r.data, (r.time or 0) + window) for r in fresh]
    store.database.insert("dayzero_open", rows, 6)
    return len(fresh)


def any_due(store: Store, now: int) -> bool:
    return bool(store.query("SELECT 1 FROM dayzero_open WHERE closes <= ? LIMIT 1", now))


def close_due(store: Store, now: int) -> None:
    """Impressions whose window has closed become skips, known now."""
    due = [
        each._replace(known_at=now, value=0)
        for each in _open(store, "closes <= ? ORDER BY closes, id LIMIT ?", now, _CLOSED_AT_ONCE)
    ]
    store.append(due)
    _shut(store, due)


def record_events(store: Store, events: Sequence[Record], now: int) -> int:
    """Append the events that are new, each as the outcome of its impression if it has one. Returns how many."""
    events = store.unheard(events, "log.id")
    waiting, first, records, matched = _Waiting(store, events), store.last() + 1, [], []
    for event in events:
        shown = waiting.take(event)
        if shown is None:
            records.append(event)
        elif event.value or not shown.number:  # a skip of an impression that has lapsed is not news
            if shown.number:
                store.query("UPDATE dayzero_log SET refers = ? WHERE number = ?", first + len(records), shown.number)
                event = event._replace(kind="correction")
            else:
                event = event._replace(impression=shown.impression)
                matched.append(shown)
            known_at = max(now, shown.time or 0)
            records.append(event._replace(time=shown.time, known_at=known_at, data=shown.data or event.data))
    store.append(records)
    _shut(store, matched)
    return len(records)


class _Waiting:
    """The impressions that a batch of events could be about: open ones, and lapsed ones (which have a number)."""

    def __init__(self, store: Store, events: Sequence[Record]) -> None:
        users, items = list({event.who for event in events}), list({event.item for event in events})
        found: list[Record] = []
        if store.query("SELECT 1 FROM dayzero_log WHERE kind = 'lapse' LIMIT 1"):
            where = "kind = 'lapse' AND refers IS NULL AND who IN ? AND item IN ? ORDER BY time, number"
            found += store.select(where, users, items)
        if store.query("SELECT 1 FROM dayzero_open LIMIT 1"):
            found += _open(store, "who IN ? ORDER BY time, id", users)
        self._by_pair: dict[object, list[Record]] = defaultdict(list)
        for shown in found:
            self._by_pair[shown.who, shown.item].append(shown)

    def take(self, event: Record) -> Record | None:
        """By id, else the latest open impression of the pair, else for a like the latest lapsed one."""
        candidates = self._by_pair.get((event.who, event.item)) if self._by_pair else None
        if not candidates:
            return None
        named = [shown for shown in candidates if shown.impression == event.id]
        shown = (named or candidates)[-1]
        if not named and shown.number and not event.value:
            return None
        candidates.remove(shown)
        return shown


def _open(store: Store, where: str, *values: object) -> list[Record]:
    rows = store.query(f"SELECT who, item, time, data, id FROM dayzero_open WHERE {where}", *values)
    return [Record("lapse", who, item, time, data=data, impression=name) for who, item, time, data, name in rows]


def _shut(store: Store, shown: Sequence[Record]) -> None:
    if shown:
        store.query("DELETE FROM dayzero_open WHERE id IN ?", [each.impression for each in shown])
