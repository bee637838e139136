"""Likes that count for one query. They are folded into a small copy of State, which is then thrown away."""

import numpy as np

from dayzero.base.arrays import Array, Rows
from dayzero.base.kernels import kernel
from dayzero.base.log import Log, Queries, Query, Tokens
from dayzero.models.engagement.state import hash_table, token_model
from dayzero.models.engagement.state.counts import LIKE
from dayzero.models.engagement.state.features import StateFeatures
from dayzero.models.engagement.state.state import State
from dayzero.models.engagement.state.tables import ITEM_TABLES, USER_TABLES, Tables

_USER = 1  # the user's row in the copy
_NEGATIVES = 32  # of the recent likes are copied, for a model of likes only to draw from
_SLOTS_PER_ENTRY = 64  # so sparse that no bucket overflows


class Visit:
    """State as it would be for one user after liking the items of `query.history`, but for what others would see."""

    def __init__(self, state: State, query: Query) -> None:
        self._state = state
        self._owner = state.tables.user_counts[query.user]["serial"]
        likes = query.history[query.history != 0]
        own, items = _copy_for(state.tables, query.user, likes, query.context)
        self._over(own).update(_likes_log(query, np.searchsorted(items, likes).astype(np.int32)))
        own.user_history[:] = items[own.user_history]
        self._user_tables = {name: getattr(own, name) for name in USER_TABLES}
        self._affinities = _entries(own.affinities, own.user_counts[_USER]["serial"], _keys_in(own.affinities))

    def read(self, pairs: Queries) -> StateFeatures:
        """`State.read`, for pairs that share this user."""
        tables = self._state.tables._replace(**self._user_tables)
        if len(tables.affinities):
            keys = _keys(tables, pairs.item if self._owner else pairs.item[:0], pairs.context)
            earlier = _entries(tables.affinities, self._owner, keys)
            tables = tables._replace(affinities=_table_of(np.concatenate([self._affinities, earlier])))
        return self._over(tables).read(pairs._replace(user=np.array([_USER], np.int32)))

    def _over(self, tables: Tables) -> State:
        state = self._state
        return State(tables, state.parts, state.features, state.history)


def _copy_for(tables: Tables, user: int, likes: Rows, context: Tokens) -> tuple[Tables, Rows]:
    """All that folding these likes can touch, and the items that the copy's rows stand for."""
    negatives = tables.recent_likes[:_NEGATIVES]
    earlier = tables.user_history[user : user + 1].ravel()
    items = np.unique(np.concatenate([[0], likes, negatives, earlier])).astype(np.int32)
    own = tables._replace(
        totals=tables.totals.copy(),
        recent_likes=np.searchsorted(items, negatives).astype(np.int32),
        **_rows_of(tables, USER_TABLES, np.array([0, user])),
        **_rows_of(tables, ITEM_TABLES, items),
    )
    own.user_history[:] = np.searchsorted(items, own.user_history)
    if not len(tables.affinities):
        return own, items

    keys = np.union1d(_keys(tables, np.concatenate([likes, negatives]), context), tables.user_token_keys[user])
    room = len(keys) + len(likes)
    meanings = _entries(tables.token_model, token_model.EVERYONE, keys)
    affinities = _entries(tables.affinities, tables.user_counts[user]["serial"], keys)
    own = own._replace(token_model=_table_of(meanings, room // 8), affinities=_table_of(affinities, room))
    return own, items


def _rows_of(tables: Tables, names: tuple[str, ...], rows: Array) -> dict[str, Array]:
    return {name: table[rows] for name in names if len(table := getattr(tables, name))}


def _likes_log(query: Query, items: Rows) -> Log:
    """One after another, just before the query."""
    times = np.arange(query.time - len(items), query.time)
    log = Log.plain(np.full(len(items), _USER, np.int32), items, times, np.full(len(items), LIKE, np.float32))
    return log._replace(context=query.context.take(np.zeros(len(items), np.intp)))


def _keys(tables: Tables, items: Rows, context: Tokens) -> Array:
    """What the learners look up for these items."""
    keys = [tables.item_tokens["key"][items].ravel(), tables.item_counts["serial"][items], context.key.ravel()]
    return np.unique(np.concatenate(keys))


def _keys_in(table: Array) -> Array:
    return np.unique(table["key"][table["key"] != 0])


def _entries(table: Array, owner: int, keys: Array) -> Array:
    found = _look_up(table, int(owner), keys)
    return found[found["key"] != 0]


def _table_of(entries: Array, room: int = 0) -> Array:
    """A table of one owner's entries. Of two with the same key, the first stands."""
    keys, first = np.unique(entries["key"], return_index=True)
    entries = entries[first]
    table = hash_table.new_table(_SLOTS_PER_ENTRY * max(len(entries), room, 1), entries.dtype)
    _claim_all(table, entries)
    places = np.flatnonzero(table["key"])
    table[places] = entries[np.searchsorted(keys, table["key"][places])]
    return table


@kernel
def _look_up(table: Array, owner: int, keys: Array) -> Array:
    found = np.empty(len(keys), table.dtype)
    for place, key in enumerate(keys):
        found[place] = hash_table.find(table, owner, key)
    return found


@kernel
def _claim_all(table: Array, entries: Array) -> None:
    for entry in entries:
        hash_table.claim(table, entry.owner, entry.key)
