"""The categories and tags of each item, which `where` filters on."""

import difflib
import json
import logging
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Arrays, Metadata, Packed, Rows, grown
from dayzero.base.kernels import kernel
from dayzero.data import tokens
from dayzero.data.features import Features
from dayzero.data.roles import plain
from dayzero.data.tables import Table
from dayzero.data.values import as_id
from dayzero.errors import InputError

logger = logging.getLogger(__name__)
_READERS = {"category": tokens.categories, "tags": tokens.listed}
_NAMED_VALUES = 1000  # of each column
_LONGEST_NAMED = 80
_SUGGESTIONS = 5
_MOST_CHECKS = 1000


class _Wanted(NamedTuple):
    """What `where` asks of one column."""

    column: str
    values: list[str]
    keys: Array


class Facets:
    """Each item's keys lie side by side in one array, so an item with many tags costs the others nothing."""

    def __init__(self, starts: Array, counts: Rows, keys: Array, values: dict[str, list[str]]) -> None:
        self._starts = starts
        self._counts = counts
        self._keys = keys
        self._size = len(keys)
        self._values = {column: dict.fromkeys(names) for column, names in values.items()}
        """The first and commonest values of each column, for hints. The keys are hashes."""
        self._checked: set[int] = set()

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(1, np.int64), np.zeros(1, np.int32), np.zeros(0, np.uint32), {})

    def reserve(self, items: int) -> None:
        self._starts = grown(self._starts, items)
        self._counts = grown(self._counts, items)

    def replace(self, rows: Rows, table: Table, features: Features) -> None:
        """Give these items the categories and tags of the table's rows, in place of those that they had."""
        owners = [np.zeros(0, np.int64)]
        keys = [np.zeros(0, np.uint32)]
        for name, kind in features.kinds().items():
            if kind in _READERS and (column := table.named(name)):
                lists = _READERS[kind](table.frame[column])
                values = lists.explode(empty_as_null=False, keep_nulls=False)
                lengths = lists.list.len().fill_null(0).to_numpy()
                owners.append(np.repeat(np.arange(len(rows)), lengths))
                keys.append(tokens.keys(values, plain(name)))
                self._name(plain(name), values)
        owner = np.concatenate(owners)
        by_item = np.concatenate(keys)[np.argsort(owner, kind="stable")]
        self._store(rows, np.bincount(owner, minlength=len(rows)), by_item)

    def clear(self, rows: Rows) -> None:
        self._counts[rows] = 0

    def _store(self, rows: Rows, counts: Array, keys: Array) -> None:
        self.clear(rows)
        if self._size + len(keys) > len(self._keys):
            held = _gathered(self._starts, self._counts, self._keys)
            self._starts = np.cumsum(self._counts, dtype=np.int64) - self._counts
            self._size = len(held)
            self._keys = grown(held, self._size + len(keys))
        self._starts[rows] = self._size + np.cumsum(counts) - counts
        self._counts[rows] = counts
        self._keys[self._size : self._size + len(keys)] = keys
        self._size += len(keys)

    def _name(self, column: str, values: pl.Series) -> None:
        named = self._values.setdefault(column, {})
        if room := _NAMED_VALUES - len(named):
            short = values.filter(values.str.len_chars() <= _LONGEST_NAMED)
            counts = short.alias("value").value_counts()
            commonest = counts.sort("count", "value", descending=[True, False]).head(room)
            named.update(dict.fromkeys(commonest["value"]))

    def has_any(self, rows: Rows, keys: Array) -> Array:
        """Whether each of these items has one of these keys, which are sorted."""
        return _has_any(self._starts, self._counts, self._keys, rows, keys)

    def keys_for(self, where: Mapping[str, Any], features: Features) -> list[Array]:
        """For each column named, the sorted keys of the values given.

        A value that no item has is legal, since a section may be empty today. It gets a warning.
        Finding out may read every item, so each filter is checked once, and only the first thousand are.
        """
        wanted = _read(where, features)
        for each in wanted:
            digest = hash(each.keys.tobytes())
            if digest not in self._checked and len(self._checked) < _MOST_CHECKS:
                self._checked.add(digest)
                if hint := self._hint(each):
                    logger.warning(hint)
        return [np.sort(each.keys) for each in wanted]

    def hints(self, where: Mapping[str, Any], features: Features) -> list[str]:
        """A sentence for each column of which a value is asked that no item has."""
        return list(filter(None, map(self._hint, _read(where, features))))

    def _hint(self, wanted: _Wanted) -> str | None:
        named = self._values.get(plain(wanted.column), {})
        unnamed = [place for place, value in enumerate(wanted.values) if value not in named]
        if not unnamed:
            return None
        absent = _first_absent(self._keys[: self._size], wanted.keys[unnamed])
        if absent is None:
            return None
        value = wanted.values[unnamed[absent]][:_LONGEST_NAMED]
        hint = f"No item has {wanted.column} = {_quoted(value)}."
        closest = difflib.get_close_matches(value, named, _SUGGESTIONS)
        suggestions = list(dict.fromkeys([*closest, *named]))[:_SUGGESTIONS]
        if suggestions:
            hint += f" Its values include {', '.join(map(_quoted, suggestions))}."
        return hint

    def pack(self, items: int) -> Packed:
        values = {column: list(names) for column, names in self._values.items()}
        keys = _gathered(self._starts, self._counts, self._keys)
        return {"values": values}, {"counts": self._counts[:items], "keys": keys}

    @classmethod
    def unpack(cls, metadata: Metadata, arrays: Arrays) -> Self:
        counts = arrays["counts"]
        starts = np.cumsum(counts, dtype=np.int64) - counts
        return cls(starts, counts, arrays["keys"], metadata["values"])


def _read(where: Mapping[str, Any], features: Features) -> list[_Wanted]:
    if not where:
        return []
    columns = {plain(name): name for name, kind in features.kinds().items() if kind in _READERS}
    wanted = []
    for name, given in where.items():
        if plain(name) not in columns:
            known = ", ".join(columns.values()) or "none"
            raise InputError(f'"{name}" is not a category or tags column of the items. They are: {known}.')
        choices = given if isinstance(given, list | tuple | set) else [given]
        spelled = pl.Series([as_id(choice) for choice in choices], dtype=pl.String)
        values = tokens.categories(spelled).explode(empty_as_null=False, keep_nulls=False)
        wanted.append(_Wanted(columns[plain(name)], values.to_list(), tokens.keys(values, plain(name))))
    return wanted


def _quoted(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)


def _first_absent(held: Array, keys: Array) -> int | None:
    """The position of the first of these keys that is not held."""
    absent = np.flatnonzero(~np.isin(keys, held[np.isin(held, keys)]))
    return int(absent[0]) if len(absent) else None


@kernel
def _has_any(starts: Array, counts: Rows, keys: Array, rows: Rows, wanted: Array) -> Array:
    found = np.zeros(len(rows), np.bool_)
    if not len(wanted):
        return found
    for position, row in enumerate(rows):
        for place in range(starts[row], starts[row] + counts[row]):
            low = 0  # a binary search with no branch to mispredict
            span = len(wanted)
            while span > 1:
                half = span // 2
                low += half * (wanted[low + half] <= keys[place])
                span -= half
            found[position] |= wanted[low] == keys[place]
    return found


@kernel
def _gathered(starts: Array, counts: Rows, keys: Array) -> Array:
    """The keys in order of item, without those that were replaced."""
    gathered = np.empty(counts.sum(), np.uint32)
    size = 0
    for row in range(len(counts)):
        for place in range(starts[row], starts[row] + counts[row]):
            gathered[size] = keys[place]
            size += 1
    return gathered
