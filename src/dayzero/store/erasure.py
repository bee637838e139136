"""Erase a user from the store, and keep what is sent again from bringing them back."""

import hashlib
from collections.abc import Iterable, Sequence

import polars as pl

from dayzero.data.events import Events
from dayzero.store import log
from dayzero.store.database import Database
from dayzero.store.records import EVENT_KINDS, SEPARATOR, Record


def erase(database: Database, user: str, now: int) -> int:
    """Within a transaction: blank all that is about a user, and say so in the log. Returns how many records went.

    A blank keeps its number and stamp, for replicas to find their place by, and a hash of its ids.
    """
    records = log.of_users(database, [user], 0, log.last_number(database), "kind <> 'forget'")
    blanks = [
        Record(
            "erased",
            id=_hashed(user, record.id),
            impression=_hashed(user, record.impression),
            stamp=record.stamp,
            number=record.number,
        )
        for record in records
    ]
    database.query(f"DELETE FROM dayzero_log WHERE number {database.among(1)}", [each.number for each in records])
    database.insert("dayzero_log", Record._fields, blanks)

    shown = database.query("SELECT id FROM dayzero_open WHERE who = $1", user)
    database.query("DELETE FROM dayzero_open WHERE who = $1", user)
    database.query("DELETE FROM dayzero_shown WHERE who = $1", user)
    database.query("DELETE FROM dayzero_imported WHERE role = 'user' AND name = $1", user)

    events = sum(record.kind in EVENT_KINDS for record in records)
    closed = [Record("erased", impression=_hashed(user, name)) for (name,) in shown]
    log.append(database, [*closed, Record("forget", user, known_at=now, value=events)])
    return len(records)


def _forgotten(database: Database, users: Iterable[str | None]) -> dict[str, int]:
    """When each of these users was last forgotten, if ever."""
    sql = f"SELECT who, max(known_at) FROM dayzero_log WHERE kind = 'forget' AND who {database.among(1)} GROUP BY who"
    return dict(database.query(sql, list(set(users))))


def without_erased(database: Database, records: Sequence[Record]) -> Sequence[Record]:
    """Without the events or impressions that are from before their user was forgotten, by their time or their id."""
    when = _forgotten(database, [record.who for record in records])
    if not when:
        return records
    hashes = [_hashed(record.who, record.id) for record in records if record.who in when and record.id]
    erased = log.known_ids(database, hashes, "dayzero_log", "id", "impression")

    def is_erased(record: Record) -> bool:
        if record.name not in when:
            return False
        return (record.time or 0) <= when[record.name] or _hashed(record.who, record.id) in erased

    return [record for record in records if not is_erased(record)]


def without_forgotten(events: Events, when: dict[str, int]) -> Events:
    """A file's events, without those from before their user was forgotten. With no times, that may be any."""
    if not when:
        return events
    forgotten_at = pl.col("user").replace_strict(when, default=None, return_dtype=pl.Int64)
    is_later = pl.col("time") > forgotten_at if events.has_times else False
    return events.filter(forgotten_at.is_null() | is_later)


def _hashed(user: str | None, name: str | None) -> str | None:
    if name is None:
        return None
    return hashlib.blake2b(f"{user}{SEPARATOR}{name}".encode(), digest_size=16).hexdigest()
