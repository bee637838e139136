"""A log with row numbers in place of ids, and with the features of its users, items and contexts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from dayzero.base.arrays import Rows, Times
from dayzero.base.log import Log, Queries, Tokens
from dayzero.base.units import NEVER
from dayzero.catalogue.contexts import Contexts
from dayzero.data import spool
from dayzero.data.dataset import Dataset
from dayzero.data.events import Events, as_log, context_sample
from dayzero.data.features import Features
from dayzero.data.tally import Tally
from dayzero.training.entity_index import EntityIndex


@dataclass(frozen=True)
class NumberedLog:
    events: Events
    """Ratings are in order of user, and the rest in the order of folding."""
    users: EntityIndex
    items: EntityIndex
    contexts: Contexts
    features: dict[str, Features]
    """For "item", "user" and "context"."""

    @classmethod
    def of(cls, data: Dataset, tally: Tally, left_out: Iterable[str], asked: pl.DataFrame | None, device: str) -> Self:
        """`left_out` names item columns to do without. The users and items of the pairs `asked` get rows too."""
        user_ids = [tally.users]
        item_ids = [tally.items["item"]]
        if data.kind == "actions":  # an item that was on offer and never chosen is evidence too
            item_ids.append(data.items.ids.filter(data.items.published <= tally.newest))
        if asked is not None:
            user_ids.append(asked["user"])
            item_ids.append(asked["item"])
        items = EntityIndex.fit(pl.concat(item_ids), data.items, left_out, data.options.text_encoder, device)
        users = EntityIndex.fit(pl.concat(user_ids), data.users)

        rows = spool.rewritten(data.events.rows, lambda rows: _numbered(rows, users, items))
        first = ("user", "time") if data.kind == "ratings" else ()
        events = replace(data.events, rows=rows).in_order(*first)
        context = Features.fit(context_sample(events, data.options))[0]
        features = {"item": items.features, "user": users.features, "context": context}
        return cls(events, users, items, Contexts(context, data.options), features)

    def parts(self) -> Iterable[Log]:
        return self._as_arrays(self.events)

    def parts_by_time(self) -> Iterable[Log]:
        return self._as_arrays(self.events.in_order("time"))

    def whole(self) -> Log:
        """All at once, without contexts."""
        columns = {name: spool.column(self.events.rows, name) for name in ("user", "item", "time", "value")}
        return Log.plain(**columns)

    def queries(self, pairs: pl.DataFrame) -> Queries:
        rows = _numbered(pairs.lazy(), self.users, self.items).collect()
        return Queries(*_users_and_items(rows), rows["time"].to_numpy(writable=True), Tokens.blank(len(rows)))

    def published(self) -> Times:
        """By item row."""
        listed = self.items.listed
        published = np.full(len(self.items.ids) + 1, NEVER)
        published[self.items.rows(listed.ids)] = listed.published
        return published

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


def _users_and_items(numbered: pl.DataFrame) -> tuple[Rows, Rows]:
    return numbered["user"].to_numpy(writable=True), numbered["item"].to_numpy(writable=True)


def _numbered(rows: pl.LazyFrame, users: EntityIndex, items: EntityIndex) -> pl.LazyFrame:
    return items.numbered(users.numbered(rows, "user"), "item")
