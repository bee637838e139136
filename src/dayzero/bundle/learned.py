"""Which events a model has learned, so that a store that holds them too does not make them count twice."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Arrays, Metadata, Packed, Rows, Times, grown
from dayzero.base.units import NEVER
from dayzero.bundle.digest import Digest, EventKeys

STORED = "stored"
"""The column that marks the training rows which came from a store."""
_MOST_EVENTS = 500_000  # 33 bytes each
_SCHEMA = {
    "user": pl.Int32,
    "item": pl.Int32,
    "time": pl.Int64,
    "known_at": pl.Int64,
    "value": pl.Float32,
    "type": pl.String,
    STORED: pl.Boolean,
}


@dataclass
class OlderEvents:
    """Each user's number of learned events that are beyond the digest. Users past the arrays' end have none."""

    learned: Rows
    awaited: Rows
    """Those that have yet to turn up in the store."""
    has_skips: bool = False

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0, np.int32), np.zeros(0, np.int32))

    def add(self, events: pl.DataFrame) -> None:
        if events.is_empty():
            return
        user = events["user"].to_numpy()
        self._make_room(user)
        np.add.at(self.learned, user, np.int32(1))
        np.add.at(self.awaited, user[~events[STORED].fill_null(False).to_numpy()], np.int32(1))
        self.has_skips |= bool((events["value"] == 0).any())

    def await_all(self, uncounted: Rows) -> None:
        """The `uncounted` users have events of unknown number, so one is awaited for each."""
        self._make_room(uncounted)
        self.awaited = self.learned.copy()
        self.awaited[uncounted] += 1

    def claim(self, user: Rows) -> None:
        """One event has turned up for each time that a user is given."""
        user = user[user < len(self.awaited)]
        np.subtract.at(self.awaited, user, np.int32(1))
        self.awaited[user] = np.maximum(self.awaited[user], 0)

    def has_unclaimed(self, users: Rows) -> Array:
        is_counted = users < len(self.awaited)
        found = np.zeros(len(users), bool)
        found[is_counted] = self.awaited[users[is_counted]] > 0
        return found

    def erase(self, user: int) -> None:
        self.learned[user : user + 1] = 0
        self.awaited[user : user + 1] = 0

    def _make_room(self, users: Rows) -> None:
        size = int(users.max(initial=-1)) + 1
        self.learned = grown(self.learned, size)
        self.awaited = grown(self.awaited, size)


@dataclass
class LearnedEvents:
    digest: Digest
    """The training log's latest events. One is claimed once the store's record of it has been met."""
    first: int
    """The time of the training log's first event."""
    digest_start: int
    digest_end: int
    """The digest holds every learned event that was known between these two moments."""
    end: int
    """When the newest event was known that the model had learned before it met its store."""
    older: OlderEvents

    @classmethod
    def none(cls) -> Self:
        return cls.of([])

    @classmethod
    def of(cls, parts: Iterable[pl.DataFrame]) -> Self:
        """From the parts of a log whose users and items are row numbers."""
        latest = pl.DataFrame(schema=_SCHEMA)
        start = NEVER
        firsts = []
        older = OlderEvents.none()
        for part in filter(len, parts):
            firsts.append(int(part["time"].to_numpy().min()))
            events = part.select(name for name in _SCHEMA if name in part.columns)
            latest = pl.concat([latest, events], how="diagonal_relaxed")
            known_at = latest["known_at"].to_numpy()
            if len(latest) > _MOST_EVENTS:
                start = max(start, int(np.partition(known_at, -_MOST_EVENTS - 1)[-_MOST_EVENTS - 1]) + 1)
            older.add(latest.filter(known_at < start))
            latest = latest.filter(known_at >= start)

        keys = EventKeys.of(latest, latest["user"].to_numpy(), latest["item"].to_numpy())
        digest, _ = Digest.of(keys, latest[STORED].fill_null(False).to_numpy())
        end = int(keys.known_at.max(initial=start))
        return cls(digest, first=min(firsts, default=NEVER), digest_start=start, digest_end=end, end=end, older=older)

    def meet_store(self, newest: int, last_active: Times) -> None:
        """Start again from a store's first record. `last_active` is by user row."""
        self.digest.claimed[:] = False
        self.end = newest
        # These were observed after the fit, or the file has format 1.
        self.older.await_all(uncounted=np.flatnonzero(last_active > self.digest_end).astype(np.int32))

    def has_unclaimed(self, users: Rows) -> Array:
        """Whether each of these users, in rising order, has a learned event that may yet turn up in the store."""
        return self.digest.has_unclaimed(users) | self.older.has_unclaimed(users)

    def beyond_digest(self, time: Times, known_at: Times, tolerance: Times) -> Array:
        """Whether each of these events could have been learned without being in the digest."""
        too_old = time < self.digest_start
        too_new = (known_at + tolerance > self.digest_end) & (time - tolerance <= self.end)
        return too_old | (too_new & (self.end > self.digest_end))

    def pack(self) -> Packed:
        metadata = {
            "first": self.first,
            "digest_start": self.digest_start,
            "digest_end": self.digest_end,
            "end": self.end,
            "older_skips": self.older.has_skips,
        }
        return metadata, self.digest.pack() | {"older": self.older.learned, "awaited": self.older.awaited}

    @classmethod
    def unpack(cls, metadata: Metadata, arrays: Arrays) -> Self:
        older = OlderEvents.none()
        if "older" in arrays:
            older = OlderEvents(arrays["older"], arrays["awaited"], metadata["older_skips"])
        return cls(
            digest=Digest.unpack(arrays),
            first=metadata["first"],
            digest_start=metadata["digest_start"],
            digest_end=metadata["digest_end"],
            end=metadata["end"],
            older=older,
        )
