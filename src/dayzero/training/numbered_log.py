"""A log with row numbers in place of ids."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from dayzero.base.arrays import Rows
from dayzero.base.log import Log, Queries, Tokens
from dayzero.catalogue.contexts import Contexts
from dayzero.data import spool
from dayzero.data.events import Events, as_log, context_sample
from dayzero.data.features import Features
from dayzero.data.options import DataOptions
from dayzero.training.entity_index import EntityIndex


@dataclass(frozen=True)
class NumberedLog:
    events: Events
    """Ratings are in order of user, and the rest in the order of folding."""
    contexts: Contexts
    context_features: Features

    @classmethod
    def of(cls, events: Events, users: EntityIndex, items: EntityIndex, options: DataOptions) -> Self:
        rows = spool.rewritten(events.rows, lambda rows: _numbered(rows, users, items))
        first = ("user", "time") if events.task == "ratings" else ()
        events = replace(events, rows=rows).in_order(*first)
        features, _ = Features.fit(context_sample(events, options))
        return cls(events, Contexts(features, options), features)

    def parts(self) -> Iterable[Log]:
        return self._as_arrays(self.events)

    def parts_by_time(self) -> Iterable[Log]:
        return self._as_arrays(self.events.in_order("time"))

    def whole(self) -> Log:
        """All at once, without contexts."""
        columns = {name: spool.column(self.events.rows, name) for name in ("user", "item", "time", "value")}
        return Log.plain(**columns)

    def _as_arrays(self, events: Events) -> Iterable[Log]:
        parts = _LogParts(events, self.contexts)
        return parts if isinstance(events.rows, spool.Spool) else list(parts)


@dataclass(frozen=True)
class _LogParts:
    """Numbered events as arrays, a part at a time. It can be read any number of times."""

    events: Events
    contexts: Contexts

    def __iter__(self) -> Iterator[Log]:
        for part in spool.parts(self.events.rows):
            yield as_log(part, *_users_and_items(part), self.contexts.of_rows(part, self.events.name))


def numbered_queries(pairs: pl.DataFrame, users: EntityIndex, items: EntityIndex) -> Queries:
    rows = _numbered(pairs.lazy(), users, items).collect()
    return Queries(*_users_and_items(rows), rows["time"].to_numpy(writable=True), Tokens.blank(len(rows)))


def _users_and_items(numbered: pl.DataFrame) -> tuple[Rows, Rows]:
    return numbered["user"].to_numpy(writable=True), numbered["item"].to_numpy(writable=True)


def _numbered(rows: pl.LazyFrame, users: EntityIndex, items: EntityIndex) -> pl.LazyFrame:
    return items.numbered(users.numbered(rows, "user"), "item")
