"""What users hold, save and serve: a model, its state and a catalogue."""

import copy
import logging
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from dayzero import model_file
from dayzero.arrays import Array, Floats, Rows, prefixed, under
from dayzero.catalogue import Catalogue
from dayzero.data.entities import Entities, read_entities
from dayzero.data.events import Events, Task, read_events, read_pairs
from dayzero.data.tables import Source, Table, read_table
from dayzero.data.times import Moment, as_datetime, moment
from dayzero.data.values import as_id, as_ids
from dayzero.engine import Engine, Queries, Tokens
from dayzero.errors import InputError
from dayzero.files import PathLike
from dayzero.tasks import engine_class

Id = str | int | float
Context = Mapping[str, Any] | None

logger = logging.getLogger(__name__)
_BLOCK_ROWS = 20_000
_REWIND = "State cannot be rewound: to score the past, use `evaluate`, or fit with --until."


class Recommender:
    """Made by `dayzero.fit` or `dayzero.load`. Safe to use from several threads."""

    def __init__(self, task: Task, engine: Engine, catalogue: Catalogue, newest: int, summary: dict[str, Any]) -> None:
        self.task, self._engine, self._catalogue, self._summary = task, engine, catalogue, summary
        self._newest = newest
        self._lock = threading.RLock()

    def add_items(self, items: Source) -> int:
        """Add items, or replace their features. They can be ranked at once. Returns how many."""
        return self._add_items(read_entities(items, "item", self._catalogue.options))

    def add_users(self, users: Source) -> int:
        """Add users' features, or replace them. Returns how many."""
        return self._add_users(read_entities(users, "user", self._catalogue.options))

    def remove_items(self, items: Iterable[Id]) -> int:
        """Stop recommending items. They still count in users' histories. Returns how many were live."""
        with self._lock:
            rows = np.unique(self._catalogue.items.find(as_ids(items)))
            removed = int(self._catalogue.live[rows].sum())
            self._catalogue.live[rows] = False
        return removed

    def observe(self, events: Source) -> int:
        """Count new events at once, all or none. Events with no time happen now. Returns how many."""
        table = read_table(events, "events", self._catalogue.options)
        if table.frame.is_empty():
            return 0
        with self._lock:
            checked = self._read_events(table)
            self._update(replace(checked, frame=checked.frame.sort("known_at", maintain_order=True)))
        return len(checked)

    def catch_up(self, events: Source) -> int:
        """Count the events of a log that are newer than the newest known one. Returns how many."""
        with self._lock:
            later = self._later_events(events)
            self._update(later)
        return len(later)

    def forget(self, user: Id) -> None:
        """Erase a user's id, features, history and beliefs. Weights and items' totals keep their share."""
        with self._lock:
            if row := int(self._catalogue.users.find([as_id(user)])[0]):
                self._engine.forget(row)
                self._catalogue.seen.forget(row)
                self._catalogue.users.remove(row)

    def rank(
        self, user: Id, items: Iterable[Id], *, k: int | None = None, context: Context = None, at: Moment | None = None
    ) -> pl.DataFrame:
        """The items with their scores, best first. An unknown item is scored as one with no features."""
        names, tokens = as_ids(items), self._context(context)
        with self._lock:
            scores = self._engine.score(self._ask(user, self._catalogue.items.find(names), tokens, at))
        order = _best(scores, len(names) if k is None else k)
        return _ranking([names[position] for position in order.tolist()], scores[order])

    def recommend(
        self, user: Id, k: int = 10, *, exclude: Iterable[Id] = (), context: Context = None, at: Moment | None = None
    ) -> pl.DataFrame:
        """The k best live items that the user has not seen, with their scores."""
        return _ranking(*self._recommend(user, k, as_ids(exclude), self._context(context), at))

    def recommend_all(
        self, users: Iterable[Id] | None = None, k: int = 10, *, context: Context = None, at: Moment | None = None
    ) -> Iterator[pl.DataFrame]:
        """Blocks of user, rank, item and score, for these users or for all that are known."""
        tokens = self._context(context)
        names = [name for name in self._catalogue.users.names if name] if users is None else as_ids(users)
        size = max(_BLOCK_ROWS // max(k, 1), 1)
        for start in range(0, max(len(names), 1), size):
            found = [(user, *self._recommend(user, k, [], tokens, at)) for user in names[start : start + size]]
            yield pl.DataFrame(
                [(user, n, *best) for user, *lists in found for n, best in enumerate(zip(*lists, strict=True), 1)],
                {"user": pl.String, "rank": pl.Int32, "item": pl.String, "score": pl.Float32},
                orient="row",
            )

    def predict(self, pairs: Source, *, events: Source | None = None) -> pl.DataFrame:
        """The rows given, in order, plus `prediction`.

        With `events`, each pair is scored after those known strictly before its time. The recommender is unchanged.
        """
        table = read_table(pairs, "pairs", self._catalogue.options)
        with self._lock:
            later = None if events is None else self._later_events(events)
            frame = read_pairs(table)
            if self.task == "engagement" and (time := table.find("time")):
                newest = f"is not after the newest known event ({as_datetime(self._newest)})."
                table.refuse(time, frame["time"] <= self._newest, f"{newest} {_REWIND}")
            return table.frame.with_columns(prediction=pl.Series(self._predict(frame, table.name, later)))

    def describe(self) -> dict[str, Any]:
        """What the model is, what it was fitted on and what it holds now."""
        with self._lock:
            now = {
                "newest_event": as_datetime(self._newest).isoformat(),
                "live_items": int(self._catalogue.live.sum()),
                "known_users": sum(map(bool, self._catalogue.users.names)),
                "options": self._catalogue.options.model_dump(mode="json", exclude_defaults=True),
            }
            return {"task": self.task, **self._summary, **now, **self._engine.describe()}

    def save(self, path: PathLike) -> None:
        """Write the model, its state and its catalogue to one file, atomically."""
        with self._lock:
            facts = {"task": self.task, "newest": self._newest, "summary": self._summary}
            (facts["engine"], engine), (facts["catalogue"], catalogue) = self._engine.pack(), self._catalogue.pack()
            model_file.write(path, facts, prefixed("engine", engine) | prefixed("catalogue", catalogue))

    def __deepcopy__(self, memo: object) -> "Recommender":
        with self._lock:
            engine, catalogue = copy.deepcopy((self._engine, self._catalogue))
            return Recommender(self.task, engine, catalogue, self._newest, self._summary)

    def __repr__(self) -> str:
        users, items = len(self._catalogue.users) - 1, int(self._catalogue.live.sum())
        return f"<Recommender {self._summary['model']}: {self.task}, {users:,} users, {items:,} live items>"

    def _add_items(self, items: Entities) -> int:
        tokens = self._catalogue.features["item"].encode(items.features)
        with self._lock:
            rows = self._catalogue.add_items(items.ids.to_list())
            self._catalogue.live[rows] = True
            _resized(self._engine, self._catalogue).set_items(rows, tokens, items.published)
        return len(rows)

    def _add_users(self, users: Entities) -> int:
        tokens = self._catalogue.features["user"].encode(users.features)
        with self._lock:
            rows = self._catalogue.users.add(users.ids.to_list())
            _resized(self._engine, self._catalogue).set_users(rows, tokens)
        return len(rows)

    def _read_events(self, table: Table) -> Events:
        events = read_events(table, self.task, now=self._newest + 1)
        if (bad := self._engine.check(events.frame["value"].to_numpy())) is not None:
            wrong = table.numbers == events.frame["row"][bad]
            table.refuse(events.understood["rating"], wrong, "is outside the scale that the model was fitted on.")
        return events

    def _later_events(self, source: Source) -> Events:
        """A file's events in order, without those that the model has folded, so the whole log may be given."""
        events = self._read_events(read_table(source, "events", self._catalogue.options))
        later = events.filter(pl.col("known_at") > self._newest)
        if skipped := len(events) - len(later):
            newest = as_datetime(self._newest)
            logger.info(f"{events.name}: skipped {skipped:,} events up to {newest}, the model's newest.")
        return later.in_order()

    def _update(self, events: Events) -> None:
        log = self._catalogue.log(events)
        _resized(self._engine, self._catalogue).update(log)
        self._newest = int(log.known_at.max(initial=self._newest))

    def _predict(self, pairs: pl.DataFrame, name: str, later: Events | None) -> Floats:
        newest = later.frame["known_at"][-1] if later else self._newest
        pairs = pairs.with_columns(pl.col("time").fill_null(newest + 1))
        if not later:
            return self._engine.score(self._catalogue.queries(pairs, name))
        engine, catalogue = copy.deepcopy((self._engine, self._catalogue))
        log, queries = catalogue.log(later), catalogue.queries(pairs, name)
        order, scores = np.argsort(queries.time, kind="stable"), np.zeros(len(pairs), np.float32)
        scores[order] = _resized(engine, catalogue).replay(log, queries.take(order))
        return scores

    def _recommend(
        self, user: Id, k: int, exclude: list[str], context: Tokens, at: Moment | None
    ) -> tuple[list[str], Floats]:
        with self._lock:
            catalogue, queries = self._catalogue, self._ask(user, np.zeros(0, np.int32), context, at)
            allowed = catalogue.unseen(queries.user[0])
            allowed[catalogue.items.find(exclude)] = False
            rows, scores = self._engine.search(queries, allowed, k)
            order = _best(scores, k)
            return [catalogue.items.names[row] for row in rows[order].tolist()], scores[order]

    def _ask(self, user: Id, items: Rows, context: Tokens, at: Moment | None) -> Queries:
        time = self._newest + 1 if at is None else moment(at, "at")
        if time <= self._newest and self.task == "engagement":
            raise InputError(f'at "{at}" is not after the newest known event ({as_datetime(self._newest)}). {_REWIND}')
        return Queries(self._catalogue.users.find([as_id(user)]), items, np.array([time]), context)

    def _context(self, context: Context) -> Tokens:
        return self._catalogue.one_context(context or {})


def load(path: PathLike) -> Recommender:
    """Open a saved recommender. It needs no other file."""
    facts, arrays = model_file.read(path)
    engine = engine_class(facts["task"]).unpack(facts["engine"], under("engine", arrays))
    catalogue = Catalogue.unpack(facts["catalogue"], under("catalogue", arrays))
    return Recommender(facts["task"], engine, catalogue, facts["newest"], facts["summary"])


def _resized(engine: Engine, catalogue: Catalogue) -> Engine:
    engine.resize(len(catalogue.users), len(catalogue.items))
    return engine


def _best(scores: Floats, k: int) -> Array:
    """The positions of the k highest scores, best first. Ties keep their order."""
    if k < 0:
        raise InputError(f"k is {k}. It cannot be negative.")
    # A score's bits above its position make one integer key, which sorts far faster than a stable argsort.
    bits = scores.view(np.int32).astype(np.int64)
    keys = -np.where(bits < 0, -(bits & 0x7FFFFFFF), bits) << 32 | np.arange(len(scores))
    keys.sort()
    return keys[:k] & 0xFFFFFFFF  # type: ignore[no-any-return]


def _ranking(items: list[str], scores: Floats) -> pl.DataFrame:
    return pl.DataFrame([pl.Series("item", items, pl.String), pl.Series("score", scores)])
