"""The users and items that a recommender knows, and the way from tables of them to a model's arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl

from dayzero.arrays import Array, Rows, grown, prefixed, under
from dayzero.data.events import CONTEXT, Events, context_table
from dayzero.data.features import Features
from dayzero.data.options import DataOptions
from dayzero.data.roles import plain
from dayzero.engine import Log, Queries, Tokens
from dayzero.errors import InputError
from dayzero.ids import Ids
from dayzero.seen import Seen

_ROLES = ("item", "user", "context")
_KEPT_CONTEXTS = 4096


@dataclass
class Catalogue:
    options: DataOptions
    features: dict[str, Features]
    """For "item", "user" and "context"."""
    users: Ids
    items: Ids
    live: Array
    """Whether each item row may be recommended."""
    seen: Seen
    _contexts: dict[str, Tokens] = field(default_factory=dict)

    @classmethod
    def of(cls, options: DataOptions, features: dict[str, Features], users: list[str], items: list[str]) -> Self:
        live = np.arange(len(items) + 1) > 0
        return cls(options, features, Ids(users), Ids(items), live, Seen.empty())

    def add_items(self, names: list[str]) -> Rows:
        """The items' rows. New items are live; removed ones stay removed."""
        before = len(self.items)
        rows = self.items.add(names)
        self.live = grown(self.live, len(self.items))
        self.live[before : len(self.items)] = True
        return rows

    def context(self, frame: pl.DataFrame, name: str) -> Tokens:
        if not self.features["context"].columns:
            return Tokens.blank(len(frame))
        return self.features["context"].encode(context_table(frame, name, self.options))

    def one_context(self, context: Mapping[str, Any]) -> Tokens:
        """The context of one query. Contexts repeat, so their tokens are kept."""
        key = repr(context)
        if (tokens := self._contexts.get(key)) is None:
            known = self.options.context
            if unknown := [name for name in context if plain(name) not in map(plain, known)]:
                raise InputError(f'"{unknown[0]}" is not a context of this model. It has: {", ".join(known) or "none"}.')
            row = pl.DataFrame({CONTEXT + name: [value] for name, value in context.items()} | {"row": [1]})
            if len(self._contexts) >= _KEPT_CONTEXTS:
                self._contexts.clear()
            tokens = self._contexts[key] = self.context(row, "context")
        return tokens

    def log(self, events: Events) -> Log:
        """Events by row number. Their users and items become known, and the pairs count as seen."""
        frame = events.frame
        context = self.context(frame, events.name)  # first, as it may refuse a value
        user, item = self.users.add(frame["user"].to_list()), self.add_items(frame["item"].to_list())
        self.seen.add(user, item, self.live)
        time, known_at, value = (frame[name].to_numpy(writable=True) for name in ("time", "known_at", "value"))
        return Log(user, item, time, known_at, value, context)

    def queries(self, pairs: pl.DataFrame, name: str) -> Queries:
        user, item = self.users.find(pairs["user"].to_list()), self.items.find(pairs["item"].to_list())
        return Queries(user, item, pairs["time"].to_numpy(writable=True), self.context(pairs, name))

    def unseen(self, user: int) -> Array:
        """Whether each item row may be recommended to this user."""
        allowed = self.live[: len(self.items)].copy()
        allowed[self.seen.of(user)] = False
        return allowed

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        facts: dict[str, Any] = {"options": self.options.model_dump(mode="json")}
        arrays = {"users": self.users.pack(), "items": self.items.pack(), "live": self.live[: len(self.items)]}
        for role, features in self.features.items():
            facts[role], own = features.pack()
            arrays |= prefixed(role, own)
        return facts, arrays | prefixed("seen", self.seen.pack(self.live))

    @classmethod
    def unpack(cls, facts: dict[str, Any], arrays: dict[str, Array]) -> Self:
        features = {role: Features.unpack(facts[role], under(role, arrays)) for role in _ROLES}
        users, items, seen = Ids.unpack(arrays["users"]), Ids.unpack(arrays["items"]), Seen(**under("seen", arrays))
        return cls(DataOptions(**facts["options"]), features, users, items, arrays["live"], seen)
