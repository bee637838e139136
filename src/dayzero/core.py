"""A model and its catalogue, kept in step. It takes checked tables, and has no lock of its own."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from dayzero.arrays import Array, Floats, Times, prefixed, under
from dayzero.catalogue import Catalogue
from dayzero.data.entities import Entities
from dayzero.data.events import Events, Task, read_events
from dayzero.data.options import DataOptions
from dayzero.data.tables import Table
from dayzero.data.times import as_datetime, clock
from dayzero.engine import DAY, Engine, Queries, Tokens
from dayzero.selection import best
from dayzero.tasks import engine_class

_YEAR = 365 * DAY


@dataclass
class Core:
    task: Task
    engine: Engine
    catalogue: Catalogue
    newest: int
    """When the newest folded event was known."""
    summary: dict[str, Any]
    """What the model was fitted on."""
    version: str = ""
    store: str | None = None
    """The store that the state came from, if any."""
    position: int = 0
    """The last of that store's records that has been folded."""

    @property
    def options(self) -> DataOptions:
        return self.catalogue.options

    def now(self) -> int:
        """The default moment of a query. A model fitted without times has only ever seen the moment 0."""
        return self.newest + 1 if "time" in self.summary["columns"] else 0

    def add(self, role: str, entities: Entities, tokens: Tokens, now: int | Times) -> None:
        """`now` is when undated items count as added."""
        catalogue, names = self.catalogue, entities.ids.to_list()
        if role == "user":
            rows = catalogue.users.add(names)[0]
            self._resized().set_users(rows, tokens)
        else:
            rows = catalogue.item_rows(names)
            self._resized().set_items(rows, tokens, entities.published)
            catalogue.listings.describe(rows, entities, catalogue.features["item"], now)

    def remove(self, items: list[str]) -> int:
        return self.catalogue.remove(items, self.engine.release)

    def forget(self, user: str) -> None:
        if row := int(self.catalogue.users.find([user])[0]):
            self.engine.forget(row)
            self.catalogue.seen.forget(row)
            self.catalogue.users.remove(row, reuse=False)

    def read_events(self, table: Table, now: int | None = None, latest: int | None = None) -> Events:
        """Check new events. One from the far future is refused, as it would age everything for everyone."""
        events = read_events(table, self.task, now=self.newest + 1 if now is None else now)
        latest = latest or max(clock(), self.newest) + _YEAR
        for role in ("time", "known_at"):
            if role in events.understood and (late := events.frame[role] > latest).any():
                problem = f"is in the future: the latest allowed is {as_datetime(latest):%Y-%m-%d %H:%M} UTC."
                table.refuse(
                    events.understood[role], table.numbers.is_in(events.frame["row"].filter(late).implode()), problem
                )
        if (bad := self.engine.check(events.frame["value"].to_numpy())) is not None:
            wrong = table.numbers == events.frame["row"][bad]
            table.refuse(events.understood["rating"], wrong, "is outside the scale that the model was fitted on.")
        return events

    def update(self, events: Events) -> None:
        log = self.catalogue.log(events)
        self._resized().update(log)
        self.newest = int(log.known_at.max(initial=self.newest))

    def predict(self, pairs: pl.DataFrame, name: str, later: Events | None = None) -> Floats:
        """With later events, a copy replays them between the pairs."""
        if not later:
            return self.engine.score(self.catalogue.queries(self._dated(pairs), name))
        twin = copy.deepcopy(self)
        log = twin.catalogue.log(later)
        pairs = pairs.with_columns(pl.col("time").fill_null(max(log.known_at[-1], self.newest) + 1))
        queries = twin.catalogue.queries(pairs, name)
        order, scores = np.argsort(queries.time, kind="stable"), np.zeros(len(pairs), np.float32)
        scores[order] = twin._resized().replay(log, queries.take(order))
        return scores

    def distribution(self, pairs: pl.DataFrame, name: str) -> dict[str, Floats]:
        engine: Any = self.engine
        shares = engine.distribution(self.catalogue.queries(self._dated(pairs), name))
        return {f"p_{level:g}": column for level, column in zip(engine.levels, shares.T, strict=True)}

    def warm_up(self) -> None:
        """Load the kernels and build the shortlist, so that no request waits for them."""
        blank = np.zeros(1, np.int32)
        asker = Queries(blank, blank, np.array([self.now()]), self.catalogue.contexts.of_query({}))
        best(self.engine.search(asker, self.catalogue.unseen(0), 1)[1], 1)
        self.catalogue.seen.add(blank[:0], blank[:0], len(self.catalogue.items))

    def _dated(self, pairs: pl.DataFrame) -> pl.DataFrame:
        return pairs.with_columns(pl.col("time").fill_null(self.now())) if pairs["time"].has_nulls() else pairs

    def _resized(self) -> Engine:
        self.engine.resize(len(self.catalogue.users), len(self.catalogue.items))
        return self.engine

    def describe(self) -> dict[str, Any]:
        held = {
            "newest_event": as_datetime(self.newest).isoformat(),
            "live_items": int(self.catalogue.listings.live.sum()),
            "known_users": int(self.catalogue.users.in_use().sum()),
            "options": self.options.model_dump(mode="json", exclude_defaults=True),
        }
        origin = {"store": self.store, "store_position": self.position} if self.store else {}
        return {"task": self.task, "version": self.version, **self.summary, **held, **origin, **self.engine.describe()}

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        (engine, engine_arrays), (catalogue, catalogue_arrays) = self.engine.pack(), self.catalogue.pack()
        facts = vars(replace(self, engine=engine, catalogue=catalogue))  # type: ignore[arg-type]
        return facts, prefixed("engine", engine_arrays) | prefixed("catalogue", catalogue_arrays)

    @classmethod
    def unpack(cls, facts: dict[str, Any], arrays: dict[str, Array]) -> Self:
        engine = engine_class(facts["task"]).unpack(facts["engine"], under("engine", arrays))
        catalogue = Catalogue.unpack(facts["catalogue"], under("catalogue", arrays))
        return replace(cls(**facts), engine=engine, catalogue=catalogue)
