"""Which events a model has learned, so that a store that holds them too does not make them count twice."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Arrays, Metadata, Packed, Times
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

    @classmethod
    def none(cls) -> Self:
        return cls.of([])

    @classmethod
    def of(cls, parts: Iterable[pl.DataFrame]) -> Self:
        """From the parts of a log whose users and items are row numbers."""
        latest = pl.DataFrame(schema=_SCHEMA)
        start = NEVER
        firsts = []
        for part in filter(len, parts):
            firsts.append(int(part["time"].to_numpy().min()))
            recent = part.select(name for name in _SCHEMA if name in part.columns).filter(pl.col("known_at") >= start)
            latest = pl.concat([latest, recent], how="diagonal_relaxed")
            if len(latest) > _MOST_EVENTS:
                known_at = latest["known_at"].to_numpy()
                start = int(np.partition(known_at, -_MOST_EVENTS - 1)[-_MOST_EVENTS - 1]) + 1
                latest = latest.filter(pl.col("known_at") >= start)

        keys = EventKeys.of(latest, latest["user"].to_numpy(), latest["item"].to_numpy())
        digest, _ = Digest.of(keys, latest[STORED].fill_null(False).to_numpy())
        end = int(keys.known_at.max(initial=start))
        return cls(digest, first=min(firsts, default=NEVER), digest_start=start, digest_end=end, end=end)

    def meet_store(self, newest: int) -> None:
        """Start again from a store's first record."""
        self.digest.claimed[:] = False
        self.end = newest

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
        }
        return metadata, self.digest.pack()

    @classmethod
    def unpack(cls, metadata: Metadata, arrays: Arrays) -> Self:
        return cls(
            digest=Digest.unpack(arrays),
            first=metadata["first"],
            digest_start=metadata["digest_start"],
            digest_end=metadata["digest_end"],
            end=metadata["end"],
        )
