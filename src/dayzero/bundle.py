"""A model and its catalogue, kept in step. It takes checked tables, and has no lock of its own."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from dayzero.base.arrays import Arrays, Floats, Metadata, Packed, Times, end_to_end, prefixed, under
from dayzero.base.log import Log, Queries, Query, Tokens
from dayzero.base.tasks import Task
from dayzero.base.units import DAY
from dayzero.catalogue.catalogue import Catalogue
from dayzero.data import spool
from dayzero.data.entities import Entities
from dayzero.data.events import Events, read_events
from dayzero.data.options import DataOptions
from dayzero.data.tables import Table
from dayzero.data.times import as_datetime, clock
from dayzero.models.interface import Model
from dayzero.models.replay import Backlog
from dayzero.models.specs import ModelSpec, saved_spec
from dayzero.ranking import lists
from dayzero.ranking.filters import Filter

_YEAR = 365 * DAY


@dataclass
class ModelBundle:
    task: Task
    spec: ModelSpec
    model: Model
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
            catalogue.item_metadata.describe(rows, entities, catalogue.features["item"], now)

    def remove(self, items: list[str]) -> int:
        return self.catalogue.remove(items, self.model.release)

    def forget(self, user: str) -> None:
        if row := int(self.catalogue.users.find([user])[0]):
            self.model.forget(row)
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
        if (bad := self.model.check(events.frame["value"].to_numpy())) is not None:
            wrong = table.numbers == events.frame["row"][bad]
            table.refuse(events.understood["rating"], wrong, "is outside the scale that the model was fitted on.")
        return events

    def update(self, events: Events) -> None:
        for log in self._logs(events):
            self.model.update(log)

    def predict(self, pairs: spool.AnyFrame, name: str, later: Events | None = None, in_place: bool = False) -> Floats:
        """Later events are replayed between the pairs: by a copy, unless `in_place`."""
        if later:
            return (self if in_place else copy.deepcopy(self))._replay(pairs, name, later)
        return end_to_end([self.model.score(self._queries(part, name)) for part in spool.parts(pairs)])

    def _replay(self, pairs: spool.AnyFrame, name: str, later: Events) -> Floats:
        """Fold later events, and score each pair after those known before its time. With no time, after all."""
        after = max(later.rows.lazy().select(pl.max("known_at")).collect().item(), self.newest) + 1
        dated = spool.mapped(
            pairs.with_row_index("place"), lambda rows: rows.with_columns(pl.col("time").fill_null(after))
        )
        scores, backlog = np.zeros(len(pairs), np.float32), Backlog(self._logs(later))
        # Ties are ordered too: a sort on disk leaves them to chance, and rounding depends on where a row lies.
        for part in filter(len, spool.parts(dated.sort("time", "user", "item", "place"))):
            for log, due in backlog.until(part["time"].to_numpy()):
                rows = part[due]
                scores[rows["place"].to_numpy()] = self.model.replay(log, self.catalogue.queries(rows, name))
        for log in backlog.rest():
            self.model.update(log)
        return scores

    def distribution(self, pairs: spool.AnyFrame, name: str) -> dict[str, Floats]:
        model: Any = self.model
        shares = end_to_end([model.distribution(self._queries(part, name)) for part in spool.parts(pairs)])
        return {f"p_{level:g}": column for level, column in zip(model.levels, shares.T, strict=True)}

    def warm_up(self) -> None:
        """Load the kernels and build the shortlist, so that no request waits for them."""
        blank = np.zeros(1, np.int32)
        stranger = Query(0, self.now(), self.catalogue.contexts.of_query({}))
        lists.recommend(self.model, self.catalogue, stranger, Filter(), k=1, explore=0)
        self.catalogue.seen.add(blank[:0], blank[:0], len(self.catalogue.items))

    def _queries(self, pairs: pl.DataFrame, name: str) -> Queries:
        dated = pairs.with_columns(pl.col("time").fill_null(self.now())) if pairs["time"].has_nulls() else pairs
        return self.catalogue.queries(dated, name)

    def _logs(self, events: Events) -> Iterator[Log]:
        """Each part by row number, once the engine has room for it."""
        for part in events.parts():
            log = self.catalogue.log(part)
            self._resized()
            self.newest = int(log.known_at.max(initial=self.newest))
            yield log

    def _resized(self) -> Model:
        self.model.resize(len(self.catalogue.users), len(self.catalogue.items))
        return self.model

    def describe(self) -> dict[str, Any]:
        held = {
            "newest_event": as_datetime(self.newest).isoformat(),
            "live_items": int(self.catalogue.item_metadata.live.sum()),
            "known_users": int(self.catalogue.users.in_use().sum()),
            "options": self.options.model_dump(mode="json", exclude_defaults=True),
        }
        origin = {"store": self.store, "store_position": self.position} if self.store else {}
        return {"task": self.task, "version": self.version, **self.summary, **held, **origin, **self.model.describe()}

    def pack(self) -> Packed:
        catalogue, catalogue_arrays = self.catalogue.pack()
        model, model_arrays = self.model.pack()
        metadata = {
            "task": self.task,
            "spec": self.spec.key,
            "model": model,
            "catalogue": catalogue,
            "newest": self.newest,
            "summary": self.summary,
            "version": self.version,
            "store": self.store,
            "position": self.position,
        }
        return metadata, prefixed("model", model_arrays) | prefixed("catalogue", catalogue_arrays)

    @classmethod
    def unpack(cls, metadata: Metadata, arrays: Arrays) -> Self:
        spec = saved_spec(metadata["spec"])
        return cls(
            task=metadata["task"],
            spec=spec,
            model=spec.load(metadata["model"], under("model", arrays)),
            catalogue=Catalogue.unpack(metadata["catalogue"], under("catalogue", arrays)),
            newest=metadata["newest"],
            summary=metadata["summary"],
            version=metadata["version"],
            store=metadata["store"],
            position=metadata["position"],
        )
