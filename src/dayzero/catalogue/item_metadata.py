"""What the catalogue holds about each item beside the model: enough to show, filter and expire it."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Rows, Times, grown, pack_texts, unpack_texts
from dayzero.base.log import Log
from dayzero.base.units import NEVER
from dayzero.data import tokens
from dayzero.data.entities import Entities
from dayzero.data.features import Features
from dayzero.data.roles import plain
from dayzero.data.values import as_id, as_text
from dayzero.errors import InputError

COLD_BELOW = 5
"""An item with fewer events than this is cold: it may be explored, and it counts in the figures for new items."""
_TITLE_LENGTH = 120
_MOST_TAGS = 256


class ItemMetadata:
    def __init__(self, live: Array, born: Array, events: Array, facets: Array, titles: list[str]) -> None:
        self.live = live
        """Whether an item may be recommended."""
        self.born = born
        """Its publication, or else when it was added or first shown."""
        self.events = events
        self._facets = facets
        """Keys of its categories and tags, [items, most of any item]."""
        self.titles = titles

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(1, bool), np.full(1, NEVER), np.zeros(1, np.int64), np.zeros((1, 0), np.uint32), [""])

    def resize(self, items: int) -> None:
        before = len(self.titles)
        self.live, self.born, self.events, self._facets = (
            grown(each, items) for each in (self.live, self.born, self.events, self._facets)
        )
        self.born[before:items] = NEVER
        self.titles += [""] * (items - before)

    def describe(self, rows: Rows, items: Entities, features: Features, now: int | Times) -> None:
        self.live[rows] = True
        undated = np.where(self.born[rows] == NEVER, now, self.born[rows])
        self.born[rows] = np.where(items.published == NEVER, undated, items.published)
        table, keys, texts = items.features, [np.zeros((len(rows), 0), np.uint32)], {}
        for name, kind in features.kinds().items():
            column = table.named(name)
            if column and kind in ("category", "tags"):
                lists = (tokens.listed if kind == "tags" else tokens.categories)(table.frame[column])
                keys.append(tokens.padded(lists, plain(name), min(lists.list.len().max() or 0, _MOST_TAGS))[0])  # type: ignore[arg-type]
            elif column and kind == "text" and not table.frame[column].dtype.is_nested():
                texts[plain(name)] = as_text(table.frame[column]).str.head(_TITLE_LENGTH).fill_null("")
        self._set_facets(rows, np.hstack(keys))
        titles = texts.get("title", next(iter(texts.values()), pl.repeat("", len(rows), eager=True)))
        for row, title in zip(rows.tolist(), titles.to_list(), strict=True):
            self.titles[row] = title

    def _set_facets(self, rows: Rows, keys: Array) -> None:
        if keys.shape[1] > self._facets.shape[1]:
            self._facets = np.pad(self._facets, ((0, 0), (0, keys.shape[1] - self._facets.shape[1])))
        self._facets[rows] = np.pad(keys, ((0, 0), (0, self._facets.shape[1] - keys.shape[1])))

    def count(self, log: Log) -> None:
        np.add.at(self.events, log.item, 1)
        undated = np.flatnonzero(self.born[log.item] == NEVER)[::-1]  # reversed, so that the first event wins
        self.born[log.item[undated]] = log.time[undated]

    def on_offer(self, rows: Rows | slice, time: int) -> Array:
        """Whether each of these items may be recommended at this moment."""
        return self.live[rows].copy()

    def is_cold(self, rows: Rows) -> Array:
        return self.events[rows] < COLD_BELOW

    def has_any(self, rows: Rows | slice, keys: Array) -> Array:
        """Whether each of these items has one of these categories or tags."""
        return np.asarray(np.isin(self._facets[rows], keys).any(axis=1))

    def facet_keys(self, where: Mapping[str, Any], features: Features) -> list[Array]:
        """For each column named, the keys of the values given."""
        if not where:
            return []
        usable = {plain(name): name for name, kind in features.kinds().items() if kind in ("category", "tags")}
        found = []
        for name, wanted in where.items():
            if plain(name) not in usable:
                known = ", ".join(usable.values()) or "none"
                raise InputError(f'"{name}" is not a category or tags column of the items. They are: {known}.')
            values = [as_id(each) for each in (wanted if isinstance(wanted, list | tuple | set) else [wanted])]
            keys = tokens.keys(tokens.categories(pl.Series(values, dtype=pl.String)).explode(), plain(name))
            found.append(keys)
        return found

    def clear(self, rows: Rows) -> None:
        self.born[rows], self.events[rows], self._facets[rows] = NEVER, 0, 0
        for row in rows.tolist():
            self.titles[row] = ""

    def pack(self) -> dict[str, Array]:
        arrays = {"live": self.live, "born": self.born, "events": self.events, "facets": self._facets}
        return {name: array[: len(self.titles)] for name, array in arrays.items()} | {"titles": pack_texts(self.titles)}

    @classmethod
    def unpack(cls, arrays: dict[str, Array]) -> Self:
        return cls(*(arrays[name] for name in ("live", "born", "events", "facets")), unpack_texts(arrays["titles"]))  # type: ignore[call-arg,arg-type]
