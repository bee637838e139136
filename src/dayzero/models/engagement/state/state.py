"""State as an object: it owns the arrays that the kernels in `fold` work on."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from dayzero.base.arrays import Array, Arrays, Floats, Metadata, Packed, Rows, Times, grown
from dayzero.base.log import Log, Queries, Query, Tokens
from dayzero.base.units import NEVER
from dayzero.models.engagement.state import contexts, fold, item_tokens, learners, online_factors, packing
from dayzero.models.engagement.state.counts import LIKE, SKIP
from dayzero.models.engagement.state.features import (
    ALL_FEATURES,
    ITEM_COUNTS,
    FeatureNames,
    Part,
    StateFeatures,
)
from dayzero.models.engagement.state.tables import ITEM_TABLES, USER_TABLES, Tables
from dayzero.models.replay import Backlog, known_before

_DESCRIPTIVE = {
    "token_logit",
    "item_bias",
    "item_variance",
    "item_age",
    "item_since_last",
    "item_trend_0",
    *(name for name in ITEM_COUNTS if name.startswith(("item_rate", "item_count"))),
}
_QUERIES_AT_ONCE = 16_384
_SPAN = 30  # of the training log, in slow half-lives
_HORIZON = 0.25  # the same

_NO_ROWS = np.zeros(0, np.int32)
_NO_TIMES = np.zeros(0, np.int64)
_NO_EVENTS = Log.plain(_NO_ROWS, _NO_ROWS, _NO_TIMES, np.zeros(0, np.float32))


class State:
    def __init__(self, tables: Tables, parts: Sequence[Part], features: FeatureNames, history: int) -> None:
        """`features` are those that it gives. `history` is k, if it has that part."""
        self.tables = tables
        self.parts = parts
        self.features = features
        self.history = history if "history" in parts else 0
        self._user_columns = _Columns(ALL_FEATURES.user, features.user)
        self._pair_columns = _Columns(_written_for_pairs(parts, features), features.pair)

    def read(self, queries: Queries) -> StateFeatures:
        """What is known now. Queries that share a user, a moment and a context may give them once."""
        return self._fold(_NO_EVENTS, queries, _NO_TIMES)

    def update(self, log: Log) -> None:
        self._fold(log, log.queries().take(slice(0)), _NO_TIMES)

    def retract(self, skips: Log) -> None:
        fold.retract(self.tables, skips)

    def replay(self, log: Log, queries: Queries) -> Iterator[tuple[slice, StateFeatures]]:
        """Fold the log, and read the queries (in time order) as of their own moments, a chunk at a time."""
        backlog = Backlog([log])
        for start in range(0, len(queries.item), _QUERIES_AT_ONCE):
            rows = slice(start, start + _QUERIES_AT_ONCE)
            chunk = queries.take(rows)
            ((due, _),) = backlog.until(chunk.time)
            times = np.broadcast_to(chunk.time, len(chunk.item))
            yield rows, self._fold(due, chunk, known_before(due, times))
        for rest in backlog.rest():
            self.update(rest)

    def _fold(self, log: Log, queries: Queries, known: Array) -> StateFeatures:
        askers = len(queries.user)
        history = np.zeros((askers, 2, self.history), np.int32)
        user = self._user_columns.blank(askers)
        pair = self._pair_columns.blank(len(queries.item))
        fold.replay(self.tables, log, queries, known, StateFeatures(history, user, pair))
        return StateFeatures(history, self._user_columns.select(user), self._pair_columns.select(pair))

    def with_context(self, logits: Floats, context: Tokens) -> Floats:
        """Add to each logit what its context does for any item. A predictor learns only what that leaves over."""
        weights = self.tables.context_weights
        return logits + contexts.context_logits(weights, context) if len(weights) else logits

    def blank_features(self, rows: int) -> StateFeatures:
        return StateFeatures(
            history=np.zeros((rows, 2, self.history), np.int32),
            user=np.zeros((rows, len(self.features.user)), np.float32),
            pair=np.zeros((rows, len(self.features.pair)), np.float32),
        )

    def describe_items(self, rows: Rows, time: int) -> Floats:
        """What sets these items apart whoever asks: age, counts, and the learners' weights and factors."""
        no_context = Tokens.blank(1)
        stranger = Query(0, time, no_context).pairs(rows)
        descriptive = [name in _DESCRIPTIVE for name in self.features.pair]
        columns = [self.read(stranger).pair.compress(descriptive, axis=1)]
        if "learners" in self.parts:
            columns.append(learners.token_factors(self.tables, rows, no_context))
            columns.append(online_factors.free_factors(self.tables.item_factors, rows))
        return np.hstack(columns)

    def coming_events(self, users: int) -> Array:
        """How many events each user would have in the next 1% or so of the training log's span.

        It is as of the newest event, so that a pause in the log does not make everyone idle.
        """
        counts = self.tables.user_counts[:users]
        last = counts["last"].copy()
        half_lives = (last.max() - last) / self.tables.constants["half_lives"][0, 0]
        slow = counts["decayed"][:, 0]
        # A decayed count soon forgets a user who comes seldom, so their total counts too, and fades slowly.
        total = counts["total"][:, SKIP] + counts["total"][:, LIKE]
        lately = (slow[:, SKIP] + slow[:, LIKE]) * np.exp2(-half_lives)
        return (lately + total / (_SPAN + half_lives**2)) * _HORIZON

    def resize(self, users: int, items: int) -> None:
        if users > len(self.tables.user_counts):
            self._grow(USER_TABLES, users)
        if items > (before := len(self.tables.item_counts)):
            self._grow(ITEM_TABLES, items)
            self.tables.item_published[before:] = NEVER

    def _grow(self, names: Sequence[str], rows: int) -> None:
        """One table at a time, so that only one is ever held twice. The counts, whose length is the test, go last."""
        for name in reversed(self._kept(names)):
            larger = grown(getattr(self.tables, name), rows)
            self.tables = self.tables._replace(**{name: larger})

    def _kept(self, names: Sequence[str]) -> list[str]:
        """Those of these tables that belong to a part that this State has."""
        return [name for name in names if len(getattr(self.tables, name))]

    def set_items(self, rows: Rows, tokens: Tokens, published: Times) -> None:
        self.tables.item_published[rows] = published
        if "learners" in self.parts:
            item_tokens.store(self.tables, rows, tokens)

    def set_users(self, rows: Rows, tokens: Tokens) -> None:
        if "learners" in self.parts:
            self.tables.user_token_keys[rows] = tokens.key
            self.tables.user_token_values[rows] = tokens.weight

    def forget(self, user: int) -> None:
        """The user's affinities are filed under a serial number that goes with the row, and is never given again.

        So nothing can find them, they make way as if they were blank, and `pack` leaves them out.
        """
        for name in self._kept(USER_TABLES):
            getattr(self.tables, name)[user] = 0

    def release(self, rows: Rows) -> Rows:
        """Blank the item rows that are in no history, and return them."""
        referred = np.zeros(len(self.tables.item_counts), bool)
        referred[self.tables.user_history] = True
        referred[self.tables.recent_likes] = True
        rows = rows[~referred[rows]]
        for name in self._kept(ITEM_TABLES):
            table = getattr(self.tables, name)
            table[rows] = table[0]
        return rows

    def in_use(self, users: int, items: int) -> Tables:
        """The tables without their spare rows."""
        rows = dict.fromkeys(USER_TABLES, users) | dict.fromkeys(ITEM_TABLES, items)
        cut = {name: getattr(self.tables, name)[:size] for name, size in rows.items()}
        return self.tables._replace(**cut)

    def pack(self, users: int, items: int) -> Packed:
        return packing.pack(self.in_use(users, items), self.parts)

    @classmethod
    def unpack(cls, metadata: Metadata, arrays: Arrays, features: FeatureNames, history: int) -> Self:
        tables, parts = packing.unpack(metadata, arrays)
        return cls(tables, parts, features, history)


class _Columns:
    """Picks the features that a model reads out of those that the kernels write."""

    def __init__(self, written: tuple[str, ...], wanted: tuple[str, ...]) -> None:
        self._width = len(written)
        self._wants_all = wanted == written
        self._places = np.array([written.index(name) for name in wanted], np.intp)

    def blank(self, rows: int) -> Floats:
        return np.zeros((rows, self._width), np.float32)

    def select(self, written: Floats) -> Floats:
        return written if self._wants_all else written.take(self._places, axis=1)


def _written_for_pairs(parts: Sequence[Part], features: FeatureNames) -> tuple[str, ...]:
    """A model that reads nothing about the item is spared that work."""
    if "learners" in parts:
        return ALL_FEATURES.pair
    return ITEM_COUNTS if features.pair else ()
