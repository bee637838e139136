"""The users and items that a recommender knows, and the way from tables of them to a model's arrays."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Rows, pack_texts, prefixed, under, unpack_texts
from dayzero.base.log import Log, Queries
from dayzero.catalogue.contexts import Contexts
from dayzero.catalogue.ids import Ids
from dayzero.catalogue.item_metadata import ItemMetadata
from dayzero.catalogue.seen import Seen
from dayzero.data.events import Events, as_log
from dayzero.data.features import Features
from dayzero.data.options import DataOptions

_ROLES = ("item", "user", "context")
_REMOVALS_PER_SWEEP = 1000  # or a quarter of the catalogue
_REMEMBERED_REMOVALS = 50_000


@dataclass
class Catalogue:
    options: DataOptions
    features: dict[str, Features]
    """For "item", "user" and "context"."""
    users: Ids
    items: Ids = field(default_factory=Ids)
    item_metadata: ItemMetadata = field(default_factory=ItemMetadata.empty)
    seen: Seen = field(default_factory=Seen.empty)
    removals: int = 0
    """Since the last sweep."""
    gone: dict[str, None] = field(default_factory=dict)
    """The latest ids that were swept away, so that a late event does not bring one back."""

    def __post_init__(self) -> None:
        self.contexts = Contexts(self.features["context"], self.options)

    def item_rows(self, names: list[str]) -> Rows:
        """New items get rows, and are live. Removed ones stay removed."""
        rows, new = self.items.add(names)
        if new:
            self.item_metadata.resize(len(self.items))
            self.item_metadata.live[new] = [self.items.names[row] not in self.gone for row in new]
        return rows

    def remove(self, names: list[str], release: Callable[[Rows], Rows]) -> int:
        """Now and then, the rows of removed items that the model no longer needs are swept up for reuse."""
        rows, live = np.unique(self.items.find(names)), self.item_metadata.live
        removed = int(live[rows].sum())
        live[rows], self.removals = False, self.removals + removed
        if self.removals >= max(_REMOVALS_PER_SWEEP, len(self.items) // 4):
            swept = release(np.flatnonzero(self.items.in_use() & ~live[: len(self.items)]).astype(np.int32))
            gone = [*self.gone, *(self.items.names[row] for row in swept.tolist())]
            self.gone, self.removals = dict.fromkeys(gone[-_REMEMBERED_REMOVALS:]), 0
            for row in swept.tolist():
                self.items.remove(row, reuse=True)
            self.item_metadata.clear(swept)
            self.seen.compact(self.items.in_use())
        return removed

    def log(self, events: Events) -> Log:
        """Events by row number. Their users and items become known, and the pairs count as seen."""
        frame = events.frame
        context = self.contexts.of_rows(frame, events.name)  # first, as it may refuse a value
        user, item = self.users.add(frame["user"].to_list())[0], self.item_rows(frame["item"].to_list())
        log = as_log(frame, user, item, context)
        self.seen.add(user, item, len(self.items))
        self.item_metadata.count(log)
        return log

    def queries(self, pairs: pl.DataFrame, name: str) -> Queries:
        user, item = self.users.find(pairs["user"].to_list()), self.items.find(pairs["item"].to_list())
        return Queries(user, item, pairs["time"].to_numpy(writable=True), self.contexts.of_rows(pairs, name))

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        metadata: dict[str, Any] = {"options": self.options.model_dump(mode="json"), "removals": self.removals}
        texts = {"users": self.users.names[1:], "items": self.items.names[1:], "gone": list(self.gone)}
        arrays = {name: pack_texts(each) for name, each in texts.items()} | {
            "free": np.array(self.items.free, np.int32)
        }
        for role, features in self.features.items():
            metadata[role], own = features.pack()
            arrays |= prefixed(role, own)
        self.seen.compact(self.items.in_use())
        return metadata, arrays | prefixed("seen", self.seen.pack()) | prefixed("listings", self.item_metadata.pack())

    @classmethod
    def unpack(cls, metadata: dict[str, Any], arrays: dict[str, Array]) -> Self:
        return cls(
            DataOptions(**metadata["options"]),
            {role: Features.unpack(metadata[role], under(role, arrays)) for role in _ROLES},
            Ids(unpack_texts(arrays["users"])),
            Ids(unpack_texts(arrays["items"]), arrays["free"].tolist()),
            ItemMetadata.unpack(under("listings", arrays)),
            Seen(**under("seen", arrays)),
            metadata["removals"],
            dict.fromkeys(unpack_texts(arrays["gone"])),
        )
