"""The users and items that a recommender knows, and the way from tables of them to a model's arrays."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Arrays, Metadata, Packed, Rows, pack_texts, prefixed, under, unpack_texts
from dayzero.base.log import NO_ROWS, Log, NamedLog, Queries
from dayzero.catalogue.conditions import Conditions
from dayzero.catalogue.contexts import Contexts
from dayzero.catalogue.ids import Ids
from dayzero.catalogue.item_metadata import ItemMetadata
from dayzero.catalogue.seen import Seen
from dayzero.data.entities import EncodedEntities, Entities
from dayzero.data.events import Events, as_log, type_keys, weights_by_key
from dayzero.data.features import Features
from dayzero.data.options import DataOptions

_ROLES = ("item", "user", "context")
_REMOVALS_PER_SWEEP = 1000  # or a quarter of the catalogue
_MOST_TOMBSTONES = 50_000


@dataclass
class Catalogue:
    options: DataOptions
    features: dict[str, Features]
    """For "item", "user" and "context"."""
    users: Ids
    items: Ids = field(default_factory=Ids)
    item_metadata: ItemMetadata = field(default_factory=ItemMetadata.empty)
    seen: Seen = field(default_factory=Seen.empty)
    disliked: Seen = field(default_factory=Seen.empty)
    """The pairs with an action of negative weight. They never come back, even as repeats."""
    has_item_table: bool = False
    """If so, only items that were listed or added are live. If not, an event is enough."""
    unlisted_events: int = 0
    """Events since the fit on items that were neither in the item table nor added."""
    removals: int = 0
    """Since the last sweep."""
    tombstones: OrderedDict[str, None] = field(default_factory=OrderedDict)
    """The latest removed ids that have no row, so that a late event does not make one live."""

    def __post_init__(self) -> None:
        self.contexts = Contexts(self.features["context"], self.options)
        self.conditions = Conditions(self.features["item"], self.item_metadata)
        self.dislikes = [key for key, weight in weights_by_key(self.options).items() if weight < 0]
        """The keys of the types of action whose weight is negative."""

    @classmethod
    def fitted(
        cls,
        options: DataOptions,
        features: dict[str, Features],
        *,
        users: pl.Series,
        items: pl.Series,
        listed: Entities,
        untrained: EncodedEntities,
        totals: pl.DataFrame,
        parts: Iterable[pl.DataFrame],
        newest: int,
        has_times: bool,
        has_item_table: bool,
    ) -> Self:
        """The catalogue of a model that has just been trained.

        Args:
            users: The ids of the model's user rows, from row 1.
            items: The same for items.
            listed: The rows of the item table that are among `items`.
            untrained: Its other rows. They get row numbers, and the caller adds them as it would any item.
            totals: Each `item` of the log, its `events`, the `total` of their values, and the time of the `first`.
            parts: The log, with `user` and `item` as row numbers, `value` and any `type`.
            newest: When the last event was known.
        """
        catalogue = cls(options, features, Ids(users.to_list()), Ids(items.to_list()), has_item_table=has_item_table)
        metadata = catalogue.item_metadata
        metadata.resize(len(catalogue.items))
        metadata.newest = newest

        logged = catalogue.items.find(totals["item"].to_list())
        metadata.events[logged] = totals["total" if options.likes_only else "events"].to_numpy()
        metadata.born[logged] = totals["first"].to_numpy()
        pairs = catalogue._seen_pairs(parts)
        catalogue.seen = Seen.of_parts(pairs, int(metadata.events.sum()), len(catalogue.users))
        catalogue.seen.compact(np.ones(len(catalogue.items), bool))

        listed_rows = catalogue.items.find(listed.ids.to_list())
        metadata.live[listed_rows if has_item_table else slice(1, len(catalogue.items))] = True
        cells = features["item"].read(listed.features)
        metadata.describe(listed_rows, listed.published, cells, features["item"], newest)
        untrained_rows = catalogue.item_rows(untrained.ids)
        if has_times:
            metadata.embargo(listed_rows, listed.published)
            metadata.embargo(untrained_rows, untrained.published)
        return catalogue

    def _seen_pairs(self, parts: Iterable[pl.DataFrame]) -> Iterator[tuple[Rows, Rows]]:
        for part in parts:
            counted = self._counted(part["value"].to_numpy())
            user = part["user"].to_numpy(writable=True)
            item = part["item"].to_numpy(writable=True)
            if self.dislikes and "type" in part.columns:
                self._add_dislikes(user, item, type_keys(part["type"].to_list()))
            yield user[counted], item[counted]

    def _add_dislikes(self, users: Rows, items: Rows, types: Array) -> None:
        disliked = np.isin(types, self.dislikes)
        self.disliked.add(users[disliked], items[disliked], len(self.items))

    def _counted(self, values: Array) -> Array | slice:
        """In a log of actions, an impression that was ignored is neither seen nor one of the item's events."""
        return values != 0 if self.options.likes_only else slice(None)

    def item_rows(self, names: list[str]) -> Rows:
        """The items' rows. New ones get rows, and are live only if there is no item table to list them."""
        rows, new = self.items.add(names)
        if new:
            self.item_metadata.resize(len(self.items))
            if not self.has_item_table:
                self.item_metadata.live[new] = [self.items.names[row] not in self.tombstones for row in new]
        return rows

    def reserve(self, users: int, items: int, events: int) -> None:
        """Make room for this many more of each, so that adding them is quick. Queries may go on meanwhile."""
        self.users.reserve(users)
        self.items.reserve(items)
        self.item_metadata.reserve(len(self.items) + items)
        self.seen.reserve(len(self.users) + users, len(self.items), events)

    def count_on_offer(self, time: int) -> int:
        rows = slice(len(self.item_metadata.titles))  # the last thing to grow, so this needs no lock
        return int(np.count_nonzero(self.item_metadata.on_offer(rows, time)))

    def born_before(self, time: int) -> list[str]:
        """The live items that were published, added or first shown before this moment."""
        rows = slice(len(self.items))
        old = self.item_metadata.live[rows] & (self.item_metadata.born[rows] < time)
        return [self.items.names[row] for row in np.flatnonzero(old).tolist()]

    def remove(self, names: list[str], release: Callable[[Rows], Rows]) -> int:
        """Take items off offer until they are added again, and return how many were live.

        Now and then, the rows that the model can `release` are swept up for reuse.
        """
        rows = self.items.find(names)
        self._bury(name for name, row in zip(names, rows.tolist(), strict=True) if not row)
        live = self.item_metadata.live
        removed = int(live[np.unique(rows)].sum())
        live[rows] = False
        self.removals += removed
        if self.removals >= max(_REMOVALS_PER_SWEEP, len(self.items) // 4):
            self._sweep(release)
        return removed

    def _sweep(self, release: Callable[[Rows], Rows]) -> None:
        idle = self.items.in_use() & ~self.item_metadata.live[: len(self.items)]
        swept = release(np.flatnonzero(idle).astype(np.int32))
        self._bury(self.items.names[row] for row in swept.tolist())
        for row in swept.tolist():
            self.items.remove(row, reuse=True)
        self.item_metadata.clear(swept)
        self.seen.compact(self.items.in_use())
        self.disliked.compact(self.items.in_use())
        self.removals = 0

    def _bury(self, names: Iterable[str]) -> None:
        for name in names:
            self.tombstones[name] = None
            self.tombstones.move_to_end(name)
        while len(self.tombstones) > _MOST_TOMBSTONES:
            self.tombstones.popitem(last=False)

    def named_log(self, events: Events) -> NamedLog:
        """A checked table as the model's features read it. A context that they cannot read is refused."""
        frame = events.frame
        log = as_log(frame, NO_ROWS, NO_ROWS, self.contexts.of_rows(frame, events.name))
        user = frame["user"].to_list()
        item = frame["item"].to_list()
        return NamedLog(user, item, log.time, log.known_at, log.value, log.context, log.type)

    def log(self, events: NamedLog) -> Log:
        """Events by row number. Their users and items become known, and the pairs count as seen."""
        log = self._numbered(events)
        counted = self._counted(log.value)
        self.seen.add(log.user[counted], log.item[counted], len(self.items))
        if self.dislikes:
            self._add_dislikes(log.user, log.item, log.type)
        unlisted = self.item_metadata.count(log, counts_skips=not self.options.likes_only)
        if self.has_item_table:
            self.unlisted_events += unlisted
        return log

    def retract(self, events: NamedLog) -> Log:
        """Events by row number, taken out of their items' counts. The pairs are still seen."""
        log = self._numbered(events)
        self.item_metadata.uncount(log.item[self._counted(log.value)])
        return log

    def _numbered(self, events: NamedLog) -> Log:
        user, _ = self.users.add(events.user)
        return events.numbered(user, self.item_rows(events.item))

    def queries(self, pairs: pl.DataFrame, name: str) -> Queries:
        return Queries(
            user=self.users.find(pairs["user"].to_list()),
            item=self.items.find(pairs["item"].to_list()),
            time=pairs["time"].to_numpy(writable=True),
            context=self.contexts.of_rows(pairs, name),
        )

    def warm_up(self) -> None:
        """Load the kernels, so that no request waits for them."""
        no_rows = np.zeros(0, np.int32)
        self.seen.add(no_rows, no_rows, len(self.items))
        self.seen.among(0, self.seen.of(0))
        Seen.empty().compact(np.ones(1, bool))
        self.item_metadata.facets.has_any(no_rows, np.zeros(0, np.uint32))
        self.item_metadata.facets.of(no_rows)

    def pack(self) -> Packed:
        """It changes nothing, so queries may go on meanwhile. The arrays are views, valid until the next change."""
        item_metadata, item_arrays = self.item_metadata.pack()
        metadata: Metadata = {
            "options": self.options.model_dump(mode="json"),
            "features": {},
            "item_metadata": item_metadata,
            "has_item_table": self.has_item_table,
            "unlisted_events": self.unlisted_events,
            "removals": self.removals,
        }
        arrays = {"tombstones": pack_texts(self.tombstones)}
        arrays |= prefixed("users", self.users.pack())
        arrays |= prefixed("items", self.items.pack())
        arrays |= prefixed("item_metadata", item_arrays)
        arrays |= prefixed("seen", self.seen.pack())
        arrays |= prefixed("disliked", self.disliked.pack())
        for role in _ROLES:
            metadata["features"][role], feature_arrays = self.features[role].pack()
            arrays |= prefixed(f"features/{role}", feature_arrays)
        return metadata, arrays

    @classmethod
    def unpack(cls, metadata: Metadata, arrays: Arrays) -> Self:
        features = {
            role: Features.unpack(metadata["features"][role], under(f"features/{role}", arrays)) for role in _ROLES
        }
        return cls(
            options=DataOptions(**metadata["options"]),
            features=features,
            users=Ids.unpack(under("users", arrays)),
            items=Ids.unpack(under("items", arrays)),
            item_metadata=ItemMetadata.unpack(metadata["item_metadata"], under("item_metadata", arrays)),
            seen=Seen.unpack(under("seen", arrays)),
            disliked=Seen.unpack(under("disliked", arrays)),
            has_item_table=metadata["has_item_table"],
            unlisted_events=metadata["unlisted_events"],
            removals=metadata["removals"],
            tombstones=OrderedDict.fromkeys(unpack_texts(arrays["tombstones"])),
        )
