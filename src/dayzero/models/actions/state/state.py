"""State as an object: it owns the arrays that the kernels work on."""

from collections import Counter
from collections.abc import Mapping
from typing import Self

import numpy as np

from dayzero.base.arrays import Array, Arrays, Rows, Times, grown
from dayzero.base.log import Log, Tokens
from dayzero.base.units import MINUTE, NEVER
from dayzero.models import neighbours
from dayzero.models.actions.settings import ActionSettings
from dayzero.models.actions.state import content, fold, sweep
from dayzero.models.actions.state import tables as layout
from dayzero.models.actions.state.arrivals import Arrivals
from dayzero.models.actions.state.tables import ActionTables
from dayzero.models.inputs import TrainingInputs

_POPULAR = 384  # items listed at each half-life
_IGNORED = 128  # items listed for a user
_POSTINGS = 8  # items listed for a token
_ROWS_PER_TOKEN = 4  # in the tables by hash, so that few tokens share one
_SPARE_TOKEN_ROWS = 1021
_RECENT = 4096  # choices
_MOST_TYPES = 256
_SPARE_ROWS = 10_000
_BY_USER = ("users", "history", "user_segments")
_BY_ITEM = ("items", "published", "arrived", "tokens")
_TIMES = ("published", "arrived")
_WARM = ("neighbours", "factors")

_RECORDS = {
    "globals": layout.GLOBALS,
    "types": layout.ACTION_TYPE,
    "users": layout.USER,
    "history": layout.PAST_ITEM,
    "ignored": layout.PAST_ITEM,
    "items": layout.ITEM,
    "tokens": layout.TOKEN,
    "appeal": layout.APPEAL,
    "factors": layout.ITEM_FACTORS,
}
_FILE_KEYS = {
    "counts/globals": "globals",
    "counts/types": "types",
    "counts/users": "users",
    "counts/items": "items",
    "counts/published": "published",
    "counts/arrived": "arrived",
    "counts/popular": "popular",
    "counts/popular_keys": "popular_keys",
    "history/chosen": "history",
    "history/ignored": "ignored",
    "content/tokens": "tokens",
    "content/slot_kinds": "slot_kinds",
    "content/rarity": "rarity",
    "content/appeal": "appeal",
    "content/postings": "postings",
    "neighbours/rows": "neighbours",
    "neighbours/segments": "segments",
    "neighbours/user_segments": "user_segments",
    "factors/rows": "factors",
    "factors/recent": "recent",
}
"""Each table's key in a model file, which starts with the part of State that it belongs to."""


class ActionState:
    def __init__(self, tables: ActionTables) -> None:
        self.tables = tables
        self.arrivals = Arrivals(tables.arrived)
        self._users = len(tables.users)
        self._items = len(tables.items)

    @classmethod
    def empty(cls, inputs: TrainingInputs, type_counts: Counter[int], settings: ActionSettings) -> Self:
        """A State with no events, whose time scales suit the training log."""
        span = max(inputs.size.span, 1000)
        shared = np.zeros(1, layout.GLOBALS)
        shared["half_lives"] = np.geomspace(min(5 * MINUTE, span / 2000), span / 4, layout.HALF_LIVES)
        shared["visit_gap"] = min(30 * MINUTE, span // 300)
        shared["longest_pause"] = span // 100
        shared["newest"] = NEVER
        shared["warm_rows"] = shared["ignored_rows"] = 1
        vocabularies = inputs.vocabularies
        token_rows = _ROWS_PER_TOKEN * vocabularies.item + _SPARE_TOKEN_ROWS
        tables = ActionTables(
            globals=shared,
            types=_action_types(type_counts, inputs.weights),
            users=np.zeros(1, layout.USER),
            history=np.zeros((1, settings.history), layout.PAST_ITEM),
            user_segments=np.zeros((1, inputs.users.index.shape[1]), np.int32),
            ignored=np.zeros((1, _IGNORED), layout.PAST_ITEM),
            items=np.zeros(1, layout.ITEM),
            published=np.full(1, NEVER),
            arrived=np.full(1, NEVER),
            tokens=np.zeros((1, len(inputs.item_slots)), layout.TOKEN),
            slot_kinds=content.slot_kinds(inputs.item_slots),
            rarity=content.rarities(inputs.items, vocabularies.item),
            appeal=np.zeros(token_rows, layout.APPEAL),
            postings=np.zeros((token_rows, _POSTINGS), np.int32),
            neighbours=np.zeros(1, neighbours.row_dtype(settings.neighbours)),
            factors=np.zeros(1, layout.ITEM_FACTORS),
            recent=np.zeros(_RECENT, np.int32),
            segments=np.zeros(vocabularies.user + vocabularies.context, np.int32),
            popular=np.zeros((layout.HALF_LIVES, _POPULAR), np.int32),
            popular_keys=np.full((layout.HALF_LIVES, _POPULAR), -np.inf),
        )
        return cls(tables)

    def update(self, log: Log) -> None:
        tables = self.tables
        acted = log.value != 0
        new_items = np.unique(log.item[acted & (tables.items["warm_row"][log.item] == 0)])
        new_ignorers = np.unique(log.user[~acted & (tables.users["ignored_row"][log.user] == 0)])
        self.reserve(len(new_items), len(new_ignorers))
        fold.update(self.tables, log, 0, len(log.user))

    def reserve(self, items: int, ignorers: int = 0) -> None:
        """Make room for the first events of this many items, and of every segment. Spare rows take no memory."""
        shared = self.tables.globals[0]
        segments = len(self.tables.segments) - np.count_nonzero(self.tables.segments)
        for name in _WARM:
            self._grow(name, shared["warm_rows"] + items + segments)
        self._grow("ignored", shared["ignored_rows"] + ignorers)

    def resize(self, users: int, items: int) -> None:
        """It also leaves room for a large batch of events, since queries wait for `update` and not for this."""
        for name in _BY_USER:
            self._grow(name, users)
        for name in _BY_ITEM:
            self._grow(name, items)
        self._users = users
        self._items = items
        self.reserve(min(items, _SPARE_ROWS), min(users, _SPARE_ROWS))

    def _grow(self, name: str, rows: int) -> None:
        table = getattr(self.tables, name)
        if rows > len(table):
            larger = grown(table, rows)
            if name in _TIMES:
                larger[len(table) :] = NEVER
            self.tables = self.tables._replace(**{name: larger})

    def set_items(self, rows: Rows, tokens: Tokens, published: Times) -> None:
        tables = self.tables
        newest = tables.globals[0]["newest"]
        before = tables.arrived[rows]
        arrived = np.where(published != NEVER, published, np.where(before != NEVER, before, newest))
        tables.published[rows] = published
        tables.arrived[rows] = arrived
        self.arrivals.add(rows[arrived != before], arrived[arrived != before])
        content.store_tokens(tables, rows, tokens)
        content.post_all(tables, rows[arrived <= newest])  # the others are posted at their first event

    def set_users(self, rows: Rows, tokens: Tokens) -> None:
        self.tables.user_segments[rows] = tokens.index

    def forget(self, user: int) -> None:
        tables = self.tables
        record = tables.users[user]
        items = tables.history["item"][user]
        audiences = tables.items["audience"][items]
        tables.items["audience"][items] = np.where(audiences == record["serial"], 0, audiences)
        tables.ignored[record["ignored_row"]] = 0
        for name in _BY_USER:
            getattr(tables, name)[user] = 0

    def release(self, rows: Rows) -> Rows:
        """Blank the item rows that are in no history, and return them."""
        tables = self._in_use()
        released = np.zeros(len(tables.items), bool)
        released[rows] = True
        released[tables.history["item"]] = False
        sweep.remove_items(tables, released)
        self.arrivals = Arrivals(tables.arrived)
        return rows[released[rows]]

    def _in_use(self) -> ActionTables:
        """The tables without their spare rows."""
        shared = self.tables.globals[0]
        sizes = dict.fromkeys(_BY_USER, self._users) | dict.fromkeys(_BY_ITEM, self._items)
        sizes |= dict.fromkeys(_WARM, shared["warm_rows"]) | {"ignored": shared["ignored_rows"]}
        return self.tables._replace(**{name: getattr(self.tables, name)[:rows] for name, rows in sizes.items()})

    def pack(self) -> Arrays:
        """Records are given as their bytes."""
        tables = self._in_use()
        arrays = {key: getattr(tables, name) for key, name in _FILE_KEYS.items()}
        return {key: array.view(np.uint8) if array.dtype.names else array for key, array in arrays.items()}

    @classmethod
    def unpack(cls, arrays: Arrays, settings: ActionSettings) -> Self:
        tables = {name: arrays[key] for key, name in _FILE_KEYS.items()}
        for name, dtype in (_RECORDS | {"neighbours": neighbours.row_dtype(settings.neighbours)}).items():
            tables[name] = tables[name].view(dtype)
        return cls(ActionTables(**tables))


def _action_types(counts: Counter[int], weights: Mapping[int, float]) -> Array:
    """Row 0 stands for actions with no type, or with one that is first met after `fit`."""
    commonest = [key for key, _ in counts.most_common(_MOST_TYPES) if key]
    keys = [0, *dict.fromkeys([*commonest, *weights])]
    types = np.zeros(len(keys), layout.ACTION_TYPE)
    types["key"] = keys
    types["weight"] = [weights.get(key, 1) for key in keys]
    types["slot"] = np.minimum(np.arange(len(keys)) - 1, layout.TYPE_SLOTS - 1) % layout.TYPE_SLOTS
    rarity = max(counts.values()) / np.array([counts[key] or max(counts.values()) for key in keys])
    types["strength"] = 1 + np.log(rarity)
    return types
