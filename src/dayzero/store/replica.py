"""One process's share of a store: each change is committed there, and then folded like anyone else's."""

import contextlib
import functools
import json
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple, NoReturn

from dayzero.base.files import PathLike
from dayzero.base.settings import Duration, Settings, microseconds
from dayzero.bundle import ModelBundle, answers
from dayzero.data.entities import EntityRole, read_entities
from dayzero.data.tables import Source
from dayzero.data.times import clock
from dayzero.errors import InputError, StoreError
from dayzero.runtime import forks
from dayzero.store import arrivals, conversion, erasure, impressions, log, paging, snapshots
from dayzero.store.follower import Follower
from dayzero.store.records import Record, storable
from dayzero.store.upkeep import Upkeep

SCRUB_SECONDS = 2
"""How long `forget` waits for other readers of an SQLite file."""
_LABEL_WINDOW = timedelta(minutes=10)


class LiveSettings(Settings):
    label_window: Duration | None = None
    """How long an impression waits for a like. By default the model's label delay, or else ten minutes."""
    expire_after: Duration | None = None
    """Offer no item that was published, added or first shown longer ago than this, by the clock."""
    idle_after: Duration | None = None
    """A user with no event for this long, by the clock, leaves memory. The store keeps their events."""
    snapshot_every: int = 500_000
    """Records between snapshots."""
    force: bool = False
    """Take a model file that a swap has refused."""


class Receipt(NamedTuple):
    stored: int
    repeated: int


class Status(NamedTuple):
    store_name: str
    store_up: bool
    """Whether writes succeed."""
    position: int
    """The last record that has been folded."""
    snapshot_position: int
    """The record after which a restart would replay the log."""
    live_items: int
    events: int
    """Folded since this replica started."""
    unlisted_events: int
    drift: dict[str, float]


class Replica:
    def __init__(
        self, path: PathLike, location: PathLike, settings: LiveSettings, warm: bool, replaces: ModelBundle | None
    ) -> None:
        self._settings = settings
        self.follower = Follower(path, location, functools.partial(_prepare, settings, warm), replaces, settings.force)
        self.shared = self.follower.shared
        self._store = self.follower.store
        self._upkeep = Upkeep(self.follower, settings.snapshot_every, settings.idle_after)

    def moment(self, at: int | None) -> int:
        forks.refuse_if_forked()  # the child has no thread to follow the store, so its answers would go stale
        bundle = self.shared.bundle
        if at is None and not bundle.keeps_time:
            return 0
        return max(clock() if at is None else at, bundle.present + 1)

    def add(self, role: EntityRole, source: Source) -> int:
        entities = read_entities(source, role, self.shared.bundle.options)
        features = self.shared.bundle.features(role)
        features.read(entities.features)  # which refuses what could not be folded
        records = conversion.of_entities(role, entities, features.kinds(), clock())
        if role == "item":
            # Only this replica knows that they had expired. Deleting them first gives them a new age everywhere.
            with self.shared as bundle:
                expired = answers.expired(bundle, [record.name for record in records])
            records = [*_deletion(expired), *records]
        self._append(records)
        return len(entities.ids)

    def remove(self, items: list[str]) -> int:
        self.follower.follow()
        with self.shared as bundle:
            live = answers.count_live(bundle, items)
        self._append(_deletion(items))
        return live

    def observe(self, source: Source) -> int:
        return self.record(source).stored

    def record(self, source: Source) -> Receipt:
        events = arrivals.events(self.shared.bundle, source)
        with self._store.writing() as database:
            after = log.end(database)
            stored = impressions.record_events(database, events, clock())
        self._settle(stored, after)
        return Receipt(len(stored), len(events) - len(stored))

    def show(self, source: Source, experiment: str | None) -> Receipt:
        shown = arrivals.impressions(self.shared, source, experiment)
        if not shown:
            return Receipt(0, 0)
        with self._store.writing() as database:
            stored = impressions.open_impressions(database, shown, self._label_window())
        return Receipt(stored, len(shown) - stored)

    def held_back(self, user: str) -> set[str]:
        """The items that the user has just been shown, by any replica."""
        forks.refuse_if_forked()
        storable([user], "user")
        return paging.held_back(self._store.reader, user, clock())

    def show_page(self, user: str, items: list[str], rows: list[dict[str, Any]], experiment: str | None) -> bool:
        """Hold these items back and commit any rows of impressions, unless one of the items is held back already."""
        storable(items, "item")
        shown = arrivals.impressions(self.shared, rows, experiment) if rows else []
        with self._store.writing() as database:
            is_free = paging.claim(database, user, items, clock())
            if is_free and shown:
                impressions.open_impressions(database, shown, self._label_window())
        return is_free

    def forget(self, user: str) -> None:
        storable([user], "user")
        self.follower.follow()
        with self._store.writing() as database:
            # A user who has left memory may still be in an older snapshot.
            is_known = answers.knows(self.shared.bundle, user) or self._settings.idle_after is not None
            erased = erasure.erase(database, user, clock())
            snapshots.drop(database, spared_model=None if is_known or erased else self.follower.served.model)
        self._settle()
        self.follower.note_snapshots()
        if not self._store.scrub(SCRUB_SECONDS):
            self._upkeep.scrub_later()
            raise StoreError(
                f"The user was erased, but another program is reading {self._store.name}, so their rows are still in "
                "its -wal file. They go as soon as it has finished. Ask again to be sure."
            )

    def folding(self) -> NoReturn:
        raise InputError("With a store, events are kept only by `observe`. For a whole log, use `dayzero import`.")

    def status(self) -> Status:
        bundle = self.shared.bundle
        return Status(
            store_name=self._store.name,
            store_up=self._store.is_writable and not self._upkeep.is_failing,
            position=bundle.position,
            snapshot_position=self.follower.saved_at,
            live_items=bundle.catalogue.count_on_offer(self.moment(None)),
            events=self.follower.drift.events,
            unlisted_events=bundle.catalogue.unlisted_events,
            drift=self.follower.drift.figures(),
        )

    def close(self, snapshot: bool) -> None:
        self._upkeep.stop()
        with self._store, contextlib.suppress(StoreError):
            self.follower.mark_seen(0)
            if snapshot:
                self.follower.follow()
                self.follower.snapshot()

    def _label_window(self) -> int:
        window = self._settings.label_window
        if window is None:
            window = self.shared.bundle.options.label_delay or _LABEL_WINDOW
        return microseconds(window)

    def _append(self, records: list[Record]) -> None:
        with self._store.writing() as database:
            after = log.end(database)
            stored = log.append(database, records)
        self._settle(stored, after)

    def _settle(self, stored: Sequence[Record] = (), after: log.Place | None = None) -> None:
        """After a commit. If the store fails now the write still stands, and the background thread will fold it."""
        with contextlib.suppress(StoreError):
            self.follower.follow(stored, after)


def _prepare(settings: LiveSettings, warm: bool, bundle: ModelBundle) -> None:
    """Not a method, as that would make a cycle, and a model that was swapped out must be freed at once."""
    if settings.idle_after is not None and not bundle.keeps_time:
        raise InputError("idle_after needs times, and this model was fitted on ratings without any.")
    if settings.expire_after is not None:
        bundle.expire_after(microseconds(settings.expire_after))
    bundle.features("item").load_encoder()  # now, or an item would be committed that could not be folded
    if warm:
        bundle.warm_up()


def _deletion(items: list[str]) -> list[Record]:
    return [Record("delete", known_at=clock(), data=json.dumps(sorted(set(items))))] if items else []
