"""Drop old events from a store, and keep them from being stored and counted again."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

import polars as pl

from dayzero.base.files import PathLike
from dayzero.base.settings import Duration, Settings, checked, microseconds
from dayzero.base.tasks import TASKS
from dayzero.base.units import DAY
from dayzero.bundle.digest import TOLERANCE
from dayzero.data import funnel
from dayzero.data.events import Events
from dayzero.data.times import clock
from dayzero.errors import InputError
from dayzero.store import log
from dayzero.store.database import Database
from dayzero.store.log import Store
from dayzero.store.records import EVENT_KINDS, Record

_AT_ONCE = 2000  # records to a transaction, so that other writers are not held up
_UNDATED = 0  # the time of a rating that came without one
# A skip stays for as long as the like that corrects it, which takes it back when it is folded.
_IS_OLD = f"""
number >= $1 AND number < $2 AND kind IN {EVENT_KINDS} AND known_at < $3 AND known_at <> {_UNDATED}
AND NOT EXISTS (SELECT 1 FROM dayzero_log later WHERE later.number = dayzero_log.refers AND later.known_at >= $3)
"""


class Pruned(NamedTuple):
    before: int | None
    """Events from before this moment are no longer taken. None if the store has never been pruned."""
    events: int
    """How many have been dropped."""


class _PruneSettings(Settings):
    older_than: Duration


def prune(store: PathLike, *, older_than: str | timedelta, dry_run: bool = False) -> int:
    """Drop a store's old events for good, while servers go on. Items, users and requests to forget all stay.

    Events of that age are never stored again, whether they are sent or imported, so none can count twice.

    Args:
        store: An SQLite file or a PostgreSQL URL.
        older_than: An age by the clock, such as "180d". At least 30 days, as a like may come that late.
        dry_run: Only count them.

    Returns:
        How many events were dropped, or would be.

    Example:
        >>> _ = dz.import_log(feed.events, store="feed.db")
        >>> dz.prune("feed.db", older_than="36500d")
        0
    """
    age = microseconds(checked(_PruneSettings, {"older_than": older_than}).older_than)
    if age < funnel.LONGEST_WAIT:
        days = funnel.LONGEST_WAIT // DAY
        raise InputError(f"Events are kept for at least {days}d, as a like may come that long after its impression.")
    cutoff = clock() - age
    # A file may date an event a little later than the store does, and must still find it there.
    known_before = cutoff - TOLERANCE
    dropped = 0
    with Store(store) as opened:
        # The last record stays, as the next takes its number from it. Going backwards, a run that is
        # killed leaves no correction without its skip.
        for stop in range(log.last_number(opened.reader), 0, -_AT_ONCE):
            values = stop - _AT_ONCE, stop, known_before
            ((found,),) = opened.reader.query(f"SELECT count(*) FROM dayzero_log WHERE {_IS_OLD}", *values)
            if found and not dry_run:
                with opened.writing() as database:
                    found = len(database.query(f"DELETE FROM dayzero_log WHERE {_IS_OLD} RETURNING number", *values))
                    _note_dropped(database, cutoff, found)
            dropped += found
    return dropped


def pruned(database: Database) -> Pruned:
    (row,) = database.query("SELECT pruned_before, pruned_events FROM dayzero")
    return Pruned._make(row)


def without_old_records(database: Database, records: Sequence[Record]) -> Sequence[Record]:
    """Without the events or impressions that may have been stored once and dropped."""
    before = pruned(database).before
    if before is None:
        return records
    return [record for record in records if not record.time or record.time >= before]


def without_old_events(database: Database, events: Events) -> Events:
    """The same for a file's events."""
    before = pruned(database).before
    if before is None:
        return events
    if not events.has_times and TASKS[events.task].is_timeline:
        raise InputError(
            f"{events.name} has no times, so its events cannot be told from those that were pruned from "
            f"{database.name}. Give it a time column."
        )
    return events.filter((pl.col("time") == _UNDATED) | (pl.col("time") >= before))


def _note_dropped(database: Database, cutoff: int, events: int) -> None:
    so_far = pruned(database)
    before = max(cutoff, so_far.before or cutoff)
    database.query("UPDATE dayzero SET pruned_before = $1, pruned_events = $2", before, so_far.events + events)
