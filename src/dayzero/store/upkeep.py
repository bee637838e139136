"""The background thread of a replica: it follows other writers, closes impressions, evicts users, takes snapshots."""

import logging
import threading
import time
from datetime import timedelta

from dayzero.base.settings import microseconds
from dayzero.bundle.idle import evict_idle_users
from dayzero.data.times import clock
from dayzero.errors import DayzeroError
from dayzero.store import impressions
from dayzero.store.follower import Follower

logger = logging.getLogger(__name__)
POLL_SECONDS = 0.2
HEARTBEAT_SECONDS = 2
_EVICT_EVERY = timedelta(minutes=10)  # or more often, if users are idle sooner
_SNAPSHOT_SHARE = 0.05  # of the time, at most


class Upkeep:
    def __init__(self, follower: Follower, snapshot_every: int, idle_after: timedelta | None) -> None:
        self._follower = follower
        self._store = follower.store
        self._snapshot_every = snapshot_every
        self._idle_after = idle_after
        self._next_eviction = 0.0
        self.is_failing = False
        self._scrubs_asked = 1  # an earlier process may have ended before it could
        self._scrubs_done = 0
        self._next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
        self._next_snapshot = 0.0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="dayzero-store", daemon=True)
        self._thread.start()

    def scrub_later(self) -> None:
        self._scrubs_asked += 1

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping.wait(POLL_SECONDS):
            try:
                self._chores()
            except Exception as error:  # the thread must outlive a full disk or a lost connection
                if not self.is_failing:
                    logger.warning(f"{error} Ranking goes on.", exc_info=not isinstance(error, DayzeroError))
                self.is_failing = True
            else:
                if self.is_failing and self._store.is_writable:
                    logger.info(f"The store {self._store.name} is back.")
                    self.is_failing = False

    def _chores(self) -> None:
        follower = self._follower
        follower.follow()
        if time.monotonic() >= self._next_heartbeat:
            self._next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
            follower.mark_seen(clock())
            follower.note_snapshots()
        while impressions.any_due(self._store.reader, clock()) and not self._stopping.is_set():
            with self._store.writing() as database:
                impressions.close_due(database, clock())
            follower.follow()
        asked = self._scrubs_asked
        if asked > self._scrubs_done and self._store.scrub(wait=0):
            self._scrubs_done = asked
        self._evict_if_due()
        self._snapshot_if_due()

    def _evict_if_due(self) -> None:
        if self._idle_after is None or time.monotonic() < self._next_eviction:
            return
        self._next_eviction = time.monotonic() + min(_EVICT_EVERY, self._idle_after).total_seconds()
        for _ in evict_idle_users(self._follower.shared, before=clock() - microseconds(self._idle_after)):
            if self._stopping.is_set():
                return
            self._follower.follow()

    def _snapshot_if_due(self) -> None:
        """`forget` deletes snapshots, so a run of requests would otherwise keep the thread writing them."""
        started = time.monotonic()
        if self._follower.unsaved >= self._snapshot_every and started >= self._next_snapshot:
            try:
                self._follower.snapshot()
            finally:
                self._next_snapshot = started + (time.monotonic() - started) / _SNAPSHOT_SHARE
