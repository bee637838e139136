"""Match a store's events with the same events in files, or in a model that was fitted on files."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Rows, Times
from dayzero.bundle import ModelBundle
from dayzero.bundle.digest import TOLERANCE, Digest, EventKeys
from dayzero.catalogue.ids import Ids
from dayzero.data.events import Events, pair_hash
from dayzero.store.records import Record

ANY_TIME = 2**60
"""The tolerance for files that have no times."""


class Twins(NamedTuple):
    """For each of some records."""

    has_twin: Array
    has_stray_skip: Array
    """Whether the other side holds this like's impression as a skip of its own."""


def _claim(digest: Digest, records: Sequence[Record], keys: EventKeys, tolerance: Times) -> Twins:
    has_twin = digest.claim(keys, tolerance)
    joined = np.flatnonzero([record.kind == "event" and record.impression is not None for record in records])
    likes = keys.take(joined)
    as_skips = likes._replace(known_at=likes.time, value=np.zeros_like(likes.value))
    has_stray_skip = np.zeros(len(records), bool)
    has_stray_skip[joined] = digest.claim(as_skips, tolerance[joined])
    return Twins(has_twin, has_stray_skip)


def _tolerances(records: Sequence[Record], has_times: bool) -> Times:
    """An imported event kept the time that its file gave it. A live one may have been timed by the server."""
    if not has_times:
        return np.full(len(records), ANY_TIME)
    return np.array([0 if record.kind == "imported" else TOLERANCE for record in records], np.int64)


class FileEvents:
    """Events from files, from which those that the store holds are struck off."""

    def __init__(self, events: Events) -> None:
        self._events = events
        self._index: _Index | None = None  # made only if the store has events

    def strike_off(self, records: Sequence[Record], stored: Events) -> None:
        """`stored` is the records as a table."""
        if not records:
            return
        index = self._index = self._index or _Index.of(self._events.frame)
        user = index.users.find(stored.frame["user"].to_list())
        item = index.items.find(stored.frame["item"].to_list())
        keys = EventKeys.of(stored.frame, user, item)
        _claim(index.digest, records, keys, _tolerances(records, self._events.has_times))

    def remaining(self) -> Events:
        if self._index is None:
            return self._events
        rows = np.sort(self._index.order[~self._index.digest.claimed])
        return replace(self._events, rows=self._events.frame[rows])


class _Index(NamedTuple):
    users: Ids
    items: Ids
    digest: Digest
    order: Array
    """The row of each of the digest's events."""

    @classmethod
    def of(cls, frame: pl.DataFrame) -> "_Index":
        users, items = (Ids(frame[role].unique().sort().to_list()) for role in ("user", "item"))
        user, item = (frame[role].rank("dense").to_numpy().astype(np.int32) for role in ("user", "item"))
        return cls(users, items, *Digest.of(EventKeys.of(frame, user, item), np.zeros(len(frame), bool)))


class LearnedTest:
    """Tells which of a store's events a model had learned before it met them there."""

    def __init__(self, attached: int) -> None:
        self._attached = attached
        self._unlearned_pairs: set[int] = set()

    def applies_to(self, bundle: ModelBundle, records: Sequence[Record]) -> bool:
        """False for the usual batch of live events, which are all later than any that was learned.

        The records are in the log's order, and either all imported or all live.
        """
        if not records:
            return False
        earliest = min([record.time or 0 for record in records])
        return self._is_old(records[0]) or earliest <= bundle.learned.end + TOLERANCE

    def run(self, bundle: ModelBundle, records: Sequence[Record], events: Events) -> Twins:
        """`events` is the records as a table. Those in the model's digest are claimed."""
        user, item = bundle.rows_of(events)
        keys = EventKeys.of(events.frame, user, item)
        is_old = np.array([self._is_old(record) for record in records])
        tolerance = _tolerances(records, bundle.has_times)
        # What arrives once the model is in service is a repeat, however soon, unless it has the very same time.
        is_lapse = np.array([record.kind == "lapse" for record in records])
        tolerance[~is_old & ~(is_lapse & bundle.has_times)] = 0
        if not bundle.rules.is_timeline:
            # Folding a live rating again does no harm, while leaving one out could let an earlier one stand.
            is_old = np.array([record.kind == "imported" for record in records])
            keys.pair[~is_old] = -1

        twins = _claim(bundle.learned.digest, records, keys, tolerance)
        undecided = is_old & ~twins.has_twin
        predates_log = undecided & (keys.known_at + tolerance < bundle.learned.first)
        beyond = undecided & ~predates_log & bundle.learned.beyond_digest(keys.time, keys.known_at, tolerance)
        twins.has_twin[predates_log] = True
        if beyond.any():
            twins.has_twin[beyond] = self._were_seen(bundle, events.frame.filter(beyond), user[beyond], item[beyond])
        return twins

    def _is_old(self, record: Record) -> bool:
        """Whether it may have been in the model's files, whatever its time."""
        return record.kind == "imported" or record.number <= self._attached

    def _were_seen(self, bundle: ModelBundle, frame: pl.DataFrame, user: Rows, item: Rows) -> Array:
        """Beyond the digest, an event counts as learned if the model had any event of its user and item."""
        seen = bundle.has_seen(user, item)
        pairs = frame.select(pair_hash()).to_series().to_numpy()
        if self._unlearned_pairs:  # they are seen by now, but only because an earlier record was folded
            seen &= np.array([pair not in self._unlearned_pairs for pair in pairs.tolist()], bool)
        self._unlearned_pairs.update(pairs[~seen].tolist())
        return seen
