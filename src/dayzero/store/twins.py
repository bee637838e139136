"""Match a store's events with the same events in files, or in a model that was fitted on files."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Rows, Times
from dayzero.bundle import ModelBundle
from dayzero.bundle.digest import TOLERANCE, Digest, EventKeys
from dayzero.data import spool
from dayzero.data.events import CONTEXT, Events, pair_hash
from dayzero.store.reading import HAS_IMPRESSION, KIND
from dayzero.store.records import Record

ANY_TIME = 2**60
"""The tolerance for files that have no times."""
_MATCHED = pl.exclude(f"^{CONTEXT}.*$")


class Twins(NamedTuple):
    """For each of some records."""

    has_twin: Array
    has_stray_skip: Array
    """Whether the other side holds this like's impression as a skip of its own."""


def _claim(digest: Digest, keys: EventKeys, tolerance: Times, joined: Array) -> Twins:
    """`joined` marks the likes that the store joined to an impression."""
    has_twin = digest.claim(keys, tolerance)
    likes = keys.take(joined)
    as_skips = likes._replace(known_at=likes.time, value=np.zeros_like(likes.value))
    has_stray_skip = np.zeros(len(joined), bool)
    has_stray_skip[joined] = digest.claim(as_skips, tolerance[joined])
    return Twins(has_twin, has_stray_skip)


def _tolerances(is_imported: Array, has_times: bool) -> Times:
    """An imported event kept the time that its file gave it. A live one may have been timed by the server."""
    if not has_times:
        return np.full(len(is_imported), ANY_TIME)
    return np.where(is_imported, 0, TOLERANCE).astype(np.int64)


class FileEvents:
    """Events from files, from which those that the store holds are struck off. Each takes a byte of memory."""

    def __init__(self, events: Events) -> None:
        self._events = events
        self._is_held = np.zeros(len(events), bool)

    def strike_off(self, stored: Events) -> None:
        """`stored` is from `read_records`. Twins share a user, so large logs are matched some users at a time."""
        if not stored:
            return
        given = self._events.rows.with_row_index("index").lazy()
        count = spool.passes_for(len(self._events) + len(stored))
        for number in range(count):
            is_in_group = pl.col("user").hash() % count == number
            records = stored.rows.lazy().filter(is_in_group).select(_MATCHED).collect()
            if len(records):
                could_match = is_in_group & pl.col("user").is_in(records["user"].unique().implode())
                self._match(given.filter(could_match).select(_MATCHED).collect(), records)

    def _match(self, given: pl.DataFrame, records: pl.DataFrame) -> None:
        user, item = (
            pl.concat([given[role], records[role]]).rank("dense").to_numpy().astype(np.int32)
            for role in ("user", "item")
        )
        count = len(given)
        index = given["index"].to_numpy()
        digest, order = Digest.of(EventKeys.of(given, user[:count], item[:count]), self._is_held[index])
        keys = EventKeys.of(records, user[count:], item[count:])
        tolerance = _tolerances((records[KIND] == "imported").to_numpy(), self._events.has_times)
        _claim(digest, keys, tolerance, ((records[KIND] == "event") & records[HAS_IMPRESSION]).to_numpy())
        self._is_held[index[order]] = digest.claimed

    def remaining(self) -> Events:
        return self._events.where(~self._is_held) if self._is_held.any() else self._events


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
        is_imported = np.array([record.kind == "imported" for record in records])
        tolerance = _tolerances(is_imported, bundle.has_times)
        # What arrives once the model is in service is a repeat, however soon, unless it has the very same time.
        is_lapse = np.array([record.kind == "lapse" for record in records])
        tolerance[~is_old & ~(is_lapse & bundle.has_times)] = 0
        if not bundle.rules.is_timeline:
            # Folding a live rating again does no harm, while leaving one out could let an earlier one stand.
            is_old = is_imported
            keys.pair[~is_old] = -1

        joined = np.array([record.kind == "event" and record.impression is not None for record in records])
        twins = _claim(bundle.learned.digest, keys, tolerance, joined)
        undecided = is_old & ~twins.has_twin
        predates_log = undecided & (keys.known_at + tolerance < bundle.learned.first)
        beyond = undecided & ~predates_log & bundle.learned.beyond_digest(keys.time, keys.known_at, tolerance)
        twins.has_twin[predates_log] = True
        if beyond.any():
            twins.has_twin[beyond] = self._were_seen(bundle, events.frame.filter(beyond), user[beyond], item[beyond])
            bundle.learned.older.claim(user[beyond & twins.has_twin])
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
        if bundle.kind == "actions" and bundle.learned.older.has_skips:
            # An ignored impression never made its item seen, so only its user can tell.
            seen |= (frame["value"].to_numpy() == 0) & (user != 0)
        return seen
