"""Keep a model's state at the end of a store's log, from snapshots and records."""

import copy
import functools
import itertools
import json
import logging
import tempfile
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

from dayzero.base import model_file
from dayzero.base.arrays import Times
from dayzero.base.log import Tokens
from dayzero.bundle import ModelBundle
from dayzero.data.entities import Entities
from dayzero.data.events import CONTEXT
from dayzero.errors import InputError, ModelFileError
from dayzero.store import records
from dayzero.store.drift import Drift
from dayzero.store.log import Store
from dayzero.store.records import EVENT_KINDS, Record

logger = logging.getLogger(__name__)
_CHUNK = 500  # records folded while queries wait
_SCORED = 64  # of them, the most that are scored first, to measure drift


class Follower:
    def __init__(self, bundle: ModelBundle, model: str, store: Store, lock: threading.RLock) -> None:
        """`model` names the file that `core` came from, by its content, so that any release finds its snapshots.

        `lock` is the one that queries on `core` hold.
        """
        self.bundle, self.store, self._queries, self.following = bundle, store, lock, threading.RLock()
        self._model = model
        # A model that was fitted from files may have learned from events that the store holds too.
        self._learned_until = None if bundle.store == store.id else bundle.newest
        self._attached = store.attach(self._model)
        if bundle.store != store.id:
            bundle.store, bundle.position = store.id, 0
        elif bundle.position > store.last():
            raise InputError(
                f"The model has folded {bundle.position:,} records, and {store.name} holds only {store.last():,}. "
                "Was the store restored from a backup? Fit again from it."
            )
        self.drift: Drift | None = None
        self._restore()
        self.saved_at = bundle.position
        self.follow()
        self.drift = Drift(bundle.task)

    def follow(self) -> None:
        """Fold every record that has been committed."""
        with self.following:
            while not self._follow_from(self.bundle.position):
                pass

    def _follow_from(self, start: int) -> bool:
        """False if it jumped to a snapshot on the way."""
        for page in self.store.pages(start):
            for kind, group in itertools.groupby(page, lambda each: "event" if each.kind in EVENT_KINDS else each.kind):
                run, size = list(group), 1 if kind in ("delete", "forget") else _CHUNK if self.drift else len(page)
                for chunk in (run[at : at + size] for at in range(0, len(run), size)):
                    # Others may have counted this user's last events in items' totals. Their snapshot has them.
                    if kind == "forget" and (chunk[0].refers or 0) > start and self._restore():
                        return False
                    change = self._change(kind, chunk)
                    with self._queries:
                        change()
                        self.bundle.position = chunk[-1].number
        return True

    def _change(self, kind: str, chunk: Sequence[Record]) -> Callable[[], object]:
        """The slow reading happens here, so that the lock is held only for the change itself."""
        bundle, first = self.bundle, chunk[0]
        if kind == "event":
            return self._events([record for record in chunk if self._is_news(record)])
        if kind == "delete":
            return lambda: bundle.remove(json.loads(first.data or "[]"))
        if kind == "forget":
            return lambda: bundle.forget(first.who or "")
        parts = self._readable(kind, chunk)
        return _together([functools.partial(bundle.add, kind, *part) for part in parts])

    def _is_news(self, event: Record) -> bool:
        if self.bundle.options.likes_only and not event.value:
            return False
        if self._learned_until is None or (event.known_at or 0) > self._learned_until:
            return True
        return event.kind != "imported" and event.number > self._attached

    def _events(self, chunk: Sequence[Record]) -> Callable[[], object]:
        bundle, events = self.bundle, records.as_events(chunk, self.bundle.task, self.store.name)
        try:
            bundle.catalogue.contexts.of_rows(events.frame, events.name)
        except InputError as error:
            if len(chunk) > 1:
                return _together([self._events([record]) for record in chunk])
            logger.warning(f"{error} The event counts without its context.")
            events = replace(events, rows=events.frame.drop(cs.starts_with(CONTEXT)))
        sample = events.frame.gather_every(len(events) // _SCORED + 1)
        sample = sample.with_columns(pl.Series("time", np.maximum(sample["time"].to_numpy(), bundle.newest + 1)))

        def change() -> None:
            if self.drift and events:
                self.drift.add(bundle.predict(sample, events.name), sample["value"].to_numpy(), len(events))
            bundle.update(events)

        return change

    def _readable(self, role: str, chunk: Sequence[Record]) -> list[tuple[Entities, Tokens, Times]]:
        """A record written under another model may hold a value that this one cannot read. It must not stop the log."""
        features = self.bundle.catalogue.features[role]
        entities = records.as_entities(chunk, role, self.store.name, self.bundle.options)
        try:
            tokens = features.encode(entities.features)
        except InputError as error:
            if len(chunk) > 1:
                return [part for record in chunk for part in self._readable(role, [record])]
            logger.warning(f"{error} The {role} is kept without features.")
            entities = records.without_features(entities)
            tokens = features.encode(entities.features)
        added = {record.who or record.item: record.known_at for record in reversed(chunk)}
        return [(entities, tokens, np.array([added[name] for name in entities.ids]))]

    def forget(self, user: str, now: int) -> None:
        """The same commit replaces every snapshot with one that lacks the user."""
        with self.following, self.store.writing():
            self.follow()
            twin = self._twin()
            twin.forget(user)
            twin.position = self.store.erase(user, now)
            self.store.keep_snapshot(self._model, twin.position, model_file.content(*twin.pack()))

    def snapshot(self) -> None:
        twin = self._twin()
        if twin.position > self.saved_at:
            content = model_file.content(*twin.pack())
            with self.store.writing():
                self.store.keep_snapshot(self._model, twin.position, content)
            self.saved_at = twin.position

    def _twin(self) -> ModelBundle:
        with self._queries:
            return copy.deepcopy(self.bundle)

    def _restore(self) -> bool:
        """Jump to a later snapshot, if there is a sound one."""
        if not (content := self.store.snapshot(self._model, self.bundle.position)):
            return False
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "snapshot")).write_bytes(content)
            try:
                restored = ModelBundle.unpack(*model_file.read(path).contents)
            except ModelFileError:
                logger.warning(f"A snapshot in {self.store.name} is damaged, so the log is replayed instead.")
                return False
        with self._queries:
            vars(self.bundle).update(vars(restored))
        return True


def _together(changes: Sequence[Callable[[], object]]) -> Callable[[], object]:
    return lambda: [change() for change in changes]
