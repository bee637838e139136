"""A Recommender whose every change is first committed to a store."""

import contextlib
import json
import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from dayzero.api.recommender import Id, Recommender
from dayzero.base import model_file
from dayzero.base.files import PathLike
from dayzero.base.settings import Duration, Settings, checked, microseconds
from dayzero.base.units import MINUTE
from dayzero.bundle import ModelBundle
from dayzero.data.entities import Entities
from dayzero.data.tables import Source, Table, read_table
from dayzero.data.times import Moment, clock, moment
from dayzero.data.values import as_id, as_ids, as_text
from dayzero.data.vectors import load_encoder
from dayzero.errors import InputError, StoreError
from dayzero.store import impressions, records
from dayzero.store.follower import Follower
from dayzero.store.log import Store
from dayzero.store.records import Record

logger = logging.getLogger(__name__)
_POLL_SECONDS, _POLLS_PER_EXPIRY = 0.2, 25
_CLOCK_SKEW = 10 * MINUTE


class LiveSettings(Settings):
    label_window: Duration | None = None
    """How long an impression waits for a like. By default the model's label delay, or else ten minutes."""
    expire_after: Duration | None = None
    """Remove items that were published, added or first shown longer ago than this."""
    snapshot_every: int = 500_000
    """Records between snapshots, which is the most that a restart replays."""


class Receipt(NamedTuple):
    stored: int
    repeated: int


class DurableRecommender(Recommender):
    """From `dayzero.load(path, store=...)`. A call returns only once its change is committed.

    A background thread follows other writers, closes impressions, expires items and takes snapshots.
    The default moment of a query is the clock, and one in the past is moved forward.
    """

    def __init__(self, path: PathLike, store: PathLike, warm: bool = False, **settings: Any) -> None:
        """With `warm`, kernels are loaded now, so that no request waits for them."""
        file = model_file.read(path)
        name, bundle = file.fingerprint, ModelBundle.unpack(*file.contents)
        super().__init__(bundle)
        if warm:
            bundle.warm_up()
        self._settings = checked(LiveSettings, settings)
        if bundle.options.text_encoder:  # now, or an item would be committed that could not be folded
            load_encoder(bundle.options.text_encoder)
        self.store = Store(store, bundle.task)
        self.follower = Follower(bundle, name, self.store, self._lock)
        self.store_is_up, self._closing = True, threading.Event()
        self._thread = threading.Thread(target=self._keep_up, name="dayzero-store", daemon=True)
        self._thread.start()

    def observe(self, events: Source) -> int:
        """As `record`. Returns how many events were new."""
        return self.record(events).stored

    def record(self, events: Source) -> Receipt:
        """Commit events, all or none, and count them at once. One whose `id` has come before is ignored."""
        new = self._as_records(read_table(events, "events", self._bundle.options))
        with self.store.writing():
            stored = impressions.record_events(self.store, new, clock())
        self._settle()
        return Receipt(stored, len(new) - stored)

    def show(self, shown: Source) -> Receipt:
        """Commit impressions whose outcome is not known yet. Each becomes a skip unless a like comes in time."""
        if self.task != "engagement":
            raise InputError("Impressions are for engagement models. Send a rating as an event.")
        options = self._bundle.options
        table = read_table(shown, "impressions", options.model_copy(update={"positive": None}))
        new = self._as_records(replace(table, frame=table.frame.with_columns(label=0)) if len(table.frame) else table)
        window = self._settings.label_window
        window = options.label_delay or timedelta(minutes=10) if window is None else window
        with self.store.writing():
            stored = impressions.open_impressions(self.store, new, microseconds(window))
        return Receipt(stored, len(new) - stored)

    def catch_up(self, log: Source) -> int:
        raise InputError("To put a log into a store, use `dayzero import`.")

    def predict_all(self, pairs: Source, *, keep_events: bool = False, **options: Any) -> Iterator[pl.DataFrame]:
        if keep_events:
            raise InputError("With a store, events are kept only by `observe`.")
        return super().predict_all(pairs, **options)

    def _as_records(self, table: Table) -> list[Record]:
        if not len(table.frame):
            return []
        bundle, now = self._bundle, clock()
        if table.find("label"):  # skips are stored even if this model has no use for them
            table = replace(table, options=table.options.model_copy(update={"likes_only": False}))
        events = bundle.read_events(table, now, latest=now + _CLOCK_SKEW)
        bundle.catalogue.contexts.of_rows(events.frame, events.name)  # refuses what the model cannot read
        # An outcome that has arrived is known, whatever the label delay.
        known_at = np.maximum(np.minimum(events.frame["known_at"].to_numpy(), now), events.frame["time"].to_numpy())
        frame = events.frame.with_columns(pl.Series("known_at", known_at))
        if column := table.named("id"):
            frame = frame.with_columns(id=as_text(table.frame[column]))
        frame = frame[np.argsort(known_at, kind="stable")]
        ids: Sequence[str | None] = records.storable(frame["id"], "id") if column else [None] * len(frame)
        kinds = bundle.catalogue.features["context"].kinds()
        return records.of_events(replace(events, rows=frame), ids, kinds, bundle.options)

    def _add(self, role: str, entities: Entities) -> int:
        features = self._bundle.catalogue.features[role]
        features.check(entities.features)
        self._append(records.of_entities(role, entities, features.kinds(), clock()))
        return len(entities.ids)

    def remove_items(self, items: Iterable[Id]) -> int:
        names = as_ids(items)
        self.follower.follow()
        with self._lock:
            catalogue = self._bundle.catalogue
            flags = catalogue.item_metadata.live[catalogue.items.find(names)]
        live = sorted({name for name, flag in zip(names, flags, strict=True) if flag})
        self._append([Record("delete", known_at=clock(), data=json.dumps(live))] if live else [])
        return len(live)

    def forget(self, user: Id) -> None:
        """Also deletes the user's records and every snapshot from the store. Other replicas follow."""
        self.follower.forget(records.storable(pl.Series([as_id(user)]), "user")[0], clock())
        self._settle()
        self.store.database.scrub()

    def _append(self, new: list[Record]) -> None:
        with self.store.writing():
            self.store.append(new)
        self._settle()

    def _settle(self) -> None:
        """After a commit. If the store fails now the write still stands, and the background thread will fold it."""
        with contextlib.suppress(StoreError):
            self.follower.follow()

    def _moment(self, at: Moment | None) -> int:
        if at is None and not self._bundle.now():
            return 0
        return max(clock() if at is None else moment(at, "at"), self._bundle.newest + 1)

    def _keep_up(self) -> None:
        polls = 0
        while not self._closing.wait(_POLL_SECONDS):
            try:
                self._chores(expiring=polls % _POLLS_PER_EXPIRY == 0)
            except Exception as error:  # the thread must outlive a full disk or a lost connection
                if self.store_is_up:
                    logger.warning(f"{error} Ranking goes on.", exc_info=not isinstance(error, StoreError))
                self.store_is_up = False
            else:
                if not self.store_is_up:
                    logger.info(f"The store {self.store.name} is back.")
                self.store_is_up = True
            polls += 1

    def _chores(self, expiring: bool) -> None:
        self.follower.follow()
        while impressions.any_due(self.store, clock()):
            with self.store.writing():
                impressions.close_due(self.store, clock())
            self.follower.follow()
        if expiring and self._settings.expire_after is not None:
            self.expire(self._settings.expire_after)
        if self._bundle.position - self.follower.saved_at >= self._settings.snapshot_every:
            self.follower.snapshot()

    def close(self, snapshot: bool = True) -> None:
        """Stop following, and leave a snapshot so that the next start is quick."""
        self._closing.set()
        self._thread.join()
        if snapshot:
            with contextlib.suppress(StoreError):
                self.follower.snapshot()
        self.store.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *problem: object) -> None:
        self.close()
