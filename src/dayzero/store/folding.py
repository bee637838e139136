"""Fold a store's records into a bundle, a little at a time, so that no query waits long."""

import contextlib
import itertools
import json
from collections.abc import Iterator, Sequence

import numpy as np

from dayzero.bundle import ModelBundle
from dayzero.bundle.shared import SharedBundle
from dayzero.store import conversion
from dayzero.store.drift import Drift
from dayzero.store.records import EVENT_KINDS, Record
from dayzero.store.twins import LearnedTest

_CHUNK = 1000  # records folded while queries wait


class RecordFolder:
    def __init__(self, shared: SharedBundle, attached: int, drift: Drift | None = None) -> None:
        """`attached` is the log's last number when the model first met it. Without `drift`, no query is waiting."""
        self._shared = shared
        self._attached = attached
        self._drift = drift
        self._learned = LearnedTest(attached)

    def fold(self, page: Sequence[Record]) -> None:
        size = _CHUNK if self._drift else len(page)
        for kind, group in itertools.groupby(page, _handling):
            run = list(group)
            step = 1 if kind in ("delete", "forget") else size
            for start in range(0, len(run), step):
                with self._shared.unchanging() as bundle:
                    self._fold_chunk(bundle, kind, run[start : start + step])

    def _fold_chunk(self, bundle: ModelBundle, kind: str, chunk: Sequence[Record]) -> None:
        first = chunk[0]
        if kind in EVENT_KINDS:
            self._fold_events(bundle, chunk)
        elif kind in ("item", "user"):
            self._fold_entities(bundle, kind, chunk)
        elif kind == "delete":
            items = json.loads(first.data or "[]")
            with self._changing(chunk):
                bundle.remove(items)
        else:
            # A model that was fitted after the request may have learned the history of a user who came back.
            until = first.known_at if first.number <= self._attached and bundle.has_times else None
            with self._changing(chunk):
                bundle.forget(first.name, until)

    @contextlib.contextmanager
    def _changing(self, chunk: Sequence[Record]) -> Iterator[None]:
        """All slow reading comes before this, as queries wait meanwhile."""
        with self._shared.changing() as bundle:
            yield
            bundle.position = chunk[-1].number
            bundle.stamp = chunk[-1].stamp

    def _fold_entities(self, bundle: ModelBundle, role: str, chunk: Sequence[Record]) -> None:
        features = bundle.features(role)
        latest = conversion.latest_of_each(chunk)
        entities = conversion.as_entities(latest, role, "the store", bundle.options, features.kinds())
        encoded = entities.encoded(features)
        first_added = {record.name: record.known_at for record in reversed(chunk)}
        names = [record.name for record in latest]
        bundle.reserve(users=names if role == "user" else [], items=names if role == "item" else [])
        with self._changing(chunk):
            bundle.add(role, encoded, np.array([first_added[name] for name in names], np.int64))

    def _fold_events(self, bundle: ModelBundle, chunk: Sequence[Record]) -> None:
        records = [record for record in chunk if record.kind != "erased"]
        news = conversion.as_named_log(records, bundle)
        skips = None
        is_correction = [record.kind == "correction" for record in records]
        if (may_be_learned := self._learned.applies_to(bundle, records)) or any(is_correction):
            takes_back_skip = np.array(is_correction)
            is_news = np.ones(len(records), bool)
            if may_be_learned:
                twins = self._learned.run(bundle, records, conversion.as_events(records, bundle.task, "the store"))
                is_news = ~twins.has_twin
                takes_back_skip |= twins.has_stray_skip
            likes = news.take(np.flatnonzero(takes_back_skip))
            skips = likes._replace(value=np.zeros_like(likes.value))
            news_before = (is_news.cumsum() - is_news)[takes_back_skip]
            news = news.take(np.flatnonzero(is_news))

        bundle.reserve(news.user, news.item, len(news.user))
        if self._drift:
            self._drift.add(self._shared, news)
        with self._changing(chunk):
            if skips and skips.user:
                bundle.correct(news, skips, news_before)
            elif news.user:
                bundle.fold(news)


def _handling(record: Record) -> str:
    """Records that are handled alike are folded together."""
    return "event" if record.kind in ("lapse", "correction", "erased") else record.kind
