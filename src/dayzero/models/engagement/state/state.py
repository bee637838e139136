"""State as an object: it owns the arrays that the kernels in `fold` work on."""

from collections.abc import Iterator, Sequence
from typing import Literal, Self

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows, Times, grown
from dayzero.base.log import Log, Queries, Tokens
from dayzero.base.settings import microseconds
from dayzero.base.units import NEVER
from dayzero.data.options import Kind
from dayzero.models.engagement.settings import EngagementSettings
from dayzero.models.engagement.state import affinity, beliefs, fold, learners, lexicon
from dayzero.models.engagement.state.counts import COUNTS
from dayzero.models.engagement.state.families import BANDS, family_keys
from dayzero.models.engagement.state.gaussian import GAUSSIAN
from dayzero.models.engagement.state.history import WINDOW_POOL
from dayzero.models.engagement.state.memory import aligned_zeros, new_table
from dayzero.models.engagement.state.tables import (
    DIET,
    ITEM_SIGNALS,
    LEARNER_SIGNALS,
    TOKEN,
    USER_SIGNALS,
    WORLD,
    StateFeatures,
    Tables,
)
from dayzero.models.inputs import LogSize

Detail = Literal["user", "counts", "learners"]
"""How much a model reads: the user's counts and history, also the item's counts, or also the online learners."""

PAIR_SIGNALS = {"user": (), "counts": ITEM_SIGNALS, "learners": ITEM_SIGNALS + LEARNER_SIGNALS}
_HASHED = {"lexicon": lexicon.MEANING, "affinities": affinity.AFFINITY}
_RECORDS = {"world": WORLD, "counts": COUNTS, "beliefs": beliefs.BELIEFS, "taste": GAUSSIAN, "tokens": TOKEN, **_HASHED}
_DESCRIPTIVE = {"token_weights", "item_bias", "item_doubt", "item_age", "item_since_last", "item_trend_0"} | {
    f"item_{what}{life}" for what in ("rate", "count") for life in ("", "_slow", "_fast", "_now")
}
_RECENT_LIKES = 4096
_FAMILY_WEIGHT = 0.2
_LARGEST_LEXICON = 2**21
_CHUNK = 16_384
_TEN_MINUTES = 600e6


class State:
    def __init__(self, tables: Tables, detail: Detail, history: int) -> None:
        self.tables, self.detail, self.history = tables, detail, history
        no_rows, no_times = np.zeros(0, np.int32), np.zeros(0, np.int64)
        self._no_events = Log.plain(no_rows, no_rows, no_times, np.zeros(0, np.float32))

    @classmethod
    def empty(
        cls,
        log: LogSize,
        slots: Sequence[Kind],
        user_width: int,
        detail: Detail,
        history: int,
        settings: EngagementSettings,
    ) -> Self:
        """A state with no events, whose time scales and size suit the training log.

        `slots` is the kind of each of an item's token slots, and `history` is k, or 0 to keep none.
        """
        learning, likes_only, windowed = detail == "learners", log.likes == log.events, settings.window is not None
        span = max(log.span, 1000)
        world = np.zeros(1, WORLD)
        world["half_lives"] = span / 30, span / 1000, _TEN_MINUTES
        world["odds"] = 1 if likes_only else log.likes / (log.events - log.likes)
        world["bias"], world["seed"] = np.log(world["odds"]), settings.seed << 32
        world["window"] = 0 if settings.window is None else microseconds(settings.window)
        world["reservoir"] = settings.sampling == "uniform" and not windowed
        world["learning"], world["likes_only"] = learning, likes_only
        kept = history * (WINDOW_POOL if settings.sampling == "uniform" and windowed else 1)
        groups = _groups(slots) if learning else np.zeros(0, np.uint8)
        user_prior, item_prior = beliefs.priors()
        room = settings.memory_slots or _memory_slots(log)
        tables = Tables(
            world=world,
            lexicon=new_table(min(room // 8 + 1, _LARGEST_LEXICON) * learning, lexicon.MEANING),
            affinities=new_table(room * learning, affinity.AFFINITY),
            groups=groups,
            recent_likes=np.zeros(_RECENT_LIKES * likes_only, np.int32),
            user_counts=np.zeros(1, COUNTS),
            user_beliefs=user_prior[: int(learning)],
            user_taste=lexicon.taste_prior()[: int(learning)],
            user_diet=np.zeros((1, len(DIET) * learning), np.float32),
            user_history=np.zeros((1, 2, kept), np.int32),
            user_history_times=np.zeros((1, 2, kept * windowed), np.int64),
            user_key=np.zeros((1, user_width * learning), np.uint32),
            user_value=np.zeros((1, user_width * learning), np.float32),
            item_counts=np.zeros(1, COUNTS),
            item_beliefs=item_prior[: int(learning)],
            item_published=np.full(1, NEVER),
            item_tokens=np.zeros((1, len(groups)), TOKEN),
        )
        return cls(tables, detail, history)

    def read(self, queries: Queries) -> StateFeatures:
        """What is known now. Queries that share a user, a moment and a context may give them once."""
        return self._fold(self._no_events, queries)

    def update(self, log: Log) -> None:
        self._fold(log, log.queries().take(slice(0)))

    def replay(self, log: Log, queries: Queries) -> Iterator[tuple[slice, StateFeatures]]:
        """Fold the log, and read the queries (in time order) as of their own moments, a chunk at a time."""
        folded = 0
        for start in range(0, len(queries.item), _CHUNK):
            rows = slice(start, start + _CHUNK)
            chunk = queries.take(rows)
            due = int(np.searchsorted(log.known_at, chunk.time[-1]))
            yield rows, self._fold(log.take(slice(folded, due)), chunk)
            folded = due
        self.update(log.take(slice(folded, None)))

    def describe_items(self, rows: Rows, time: Times) -> Floats:
        """What sets these items apart whoever asks: age, counts, and the learners' weights and factors."""
        pair = self.read(Queries(np.zeros(1, np.int32), rows, time, Tokens.blank(1))).pair
        parts = [pair[:, [at for at, name in enumerate(PAIR_SIGNALS[self.detail]) if name in _DESCRIPTIVE]]]
        if self.detail == "learners":
            parts += [
                learners.token_factors(self.tables, rows, Tokens.blank(1)),
                beliefs.free_factors(self.tables.item_beliefs, rows),
            ]
        return np.hstack(parts)

    def blank_reading(self, askers: int, pairs: int) -> StateFeatures:
        return StateFeatures(
            np.zeros((askers, 2, self.history), np.int32),
            np.zeros((askers, len(USER_SIGNALS)), np.float32),
            np.zeros((pairs, len(PAIR_SIGNALS[self.detail])), np.float32),
        )

    def _fold(self, log: Log, queries: Queries) -> StateFeatures:
        reading = self.blank_reading(len(queries.user), len(queries.item))
        fold.replay(self.tables, log, queries, reading)
        return reading

    def resize(self, users: int, items: int) -> None:
        before = len(self.tables.item_published)
        for role, rows in (("user", users), ("item", items)):
            if rows > len(getattr(self.tables, f"{role}_counts")):
                for name in list(self._per(role)):  # one at a time, so that only one table is ever held twice
                    self.tables = self.tables._replace(**{name: grown(getattr(self.tables, name), rows)})
        self.tables.item_published[before:] = NEVER

    def _per(self, role: str) -> dict[str, Array]:
        """The tables in use that have a row for each user, or for each item."""
        return {name: table for name, table in self.tables._asdict().items() if name.startswith(role) and len(table)}

    def set_items(self, rows: Rows, tokens: Tokens, published: Times) -> None:
        tables, width = self.tables, tokens.key.shape[1]
        tables.item_published[rows] = published
        if self.detail != "learners":
            return
        slots = np.zeros((len(rows), len(tables.groups)), TOKEN)
        slots["key"][:, :width], slots["value"][:, :width], slots["group"] = tokens.key, tokens.weight, tables.groups
        if len(tables.groups) > width:
            words = tokens.key[:, tables.groups[:width] == affinity.GROUPS.index("text")]
            slots["key"][:, width:], slots["value"][:, width:] = (
                family_keys(np.ascontiguousarray(words)),
                _FAMILY_WEIGHT,
            )
        learners.store_tokens(tables.item_tokens, rows, slots)

    def set_users(self, rows: Rows, tokens: Tokens) -> None:
        if self.detail == "learners":
            self.tables.user_key[rows], self.tables.user_value[rows] = tokens.key, tokens.weight

    def forget(self, user: int) -> None:
        if serial := self.tables.user_counts["serial"][user]:
            affinities = self.tables.affinities
            affinities[affinities["owner"] == serial] = 0
            affinities[-2] = 0
        for table in self._per("user").values():
            table[user] = 0

    def release(self, rows: Rows) -> Rows:
        """Blank the item rows that are in no history, and return them."""
        referred = np.zeros(len(self.tables.item_counts), bool)
        referred[self.tables.user_history] = referred[self.tables.recent_likes] = True
        rows = rows[~referred[rows]]
        for table in self._per("item").values():
            table[rows] = table[0]
        return rows

    def in_use(self, users: int, items: int) -> dict[str, Array]:
        """The tables without their spare rows."""
        tables = self.tables._asdict()
        for role, rows in (("user", users), ("item", items)):
            tables |= {name: table[:rows] for name, table in self._per(role).items()}
        return tables

    def pack(self, users: int, items: int) -> dict[str, Array]:
        """Plain arrays. Records are given as their bytes, and only a mostly empty table is copied, to shrink it."""
        tables, arrays = self.in_use(users, items), {}
        for name in _HASHED:
            arrays[f"{name}_used"] = used = tables[name]["key"] != 0
            if used.mean() < 0.5:
                tables[name] = tables[name][used]
            else:
                used[:] = True
        return arrays | {name: table.view(np.uint8) if table.dtype.names else table for name, table in tables.items()}

    @classmethod
    def unpack(cls, arrays: dict[str, Array], detail: Detail, history: int) -> Self:
        tables = {name: _as_records(name, arrays[name]) for name in Tables._fields}
        for name, entry in _HASHED.items():
            used, entries = arrays[f"{name}_used"], tables[name]
            tables[name] = aligned_zeros(len(used), entry)
            tables[name][used] = entries
        return cls(Tables(**tables), detail, history)


def _as_records(name: str, array: Array) -> Array:
    return array.view(_RECORDS.get(name.rpartition("_")[2], array.dtype))


def _memory_slots(log: LogSize) -> int:
    """Room for all of a small log. For a large one, it follows the users and not the events."""
    return max(2**20, min(16 * log.events, 2**22 + log.events, 2**23 + 16 * log.users))


def _groups(slots: Sequence[Kind]) -> Array:
    groups = [affinity.GROUPS.index("number" if kind in ("time", "vector") else kind) for kind in slots]
    families = [affinity.KIN + sorted(set(BANDS)).index(size) for size in BANDS] if "text" in slots else []
    return np.array(groups + families, np.uint8)
