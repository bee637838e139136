"""The categories and tags of each item, which rules filter, cap and boost by."""

import difflib
import json
import logging
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from dayzero.base.arrays import Array, Arrays, Metadata, Packed, Rows, grown
from dayzero.base.kernels import kernel
from dayzero.base.search import last_not_above
from dayzero.data import tokens
from dayzero.data.cells import Cells, CellsByColumn
from dayzero.data.features import Features
from dayzero.data.roles import plain
from dayzero.data.values import as_id

logger = logging.getLogger(__name__)
READERS = {"category": tokens.categories, "tags": tokens.tags}
_NAMED_VALUES = 1000  # of each column
_LONGEST_NAMED = 80
_SUGGESTIONS = 5
_MOST_CHECKS = 1000


class Wanted(NamedTuple):
    """Some values of one column."""

    column: str
    values: list[str]
    keys: Array

    @classmethod
    def of(cls, column: str, choices: Iterable[object]) -> Self:
        values = [value for choice in choices for value in tokens.categories(as_id(choice))]
        return cls(column, values, np.array(tokens.keys(values, plain(column)), np.uint32))


class ItemFacets(NamedTuple):
    """The categories and tags of some items, end to end."""

    starts: Array
    """Where each item's begin, and then where the last one's end."""
    keys: Array
    columns: Array
    """The place of each key's column among the item features."""


class Facets:
    """Each item's keys lie side by side in one array, so an item with many tags costs the others nothing."""

    def __init__(self, starts: Array, counts: Rows, keys: Array, columns: Array, values: dict[str, list[str]]) -> None:
        self._starts = starts
        self._counts = counts
        self._keys = keys
        self._columns = columns
        self._size = len(keys)
        self._values = {column: dict.fromkeys(names) for column, names in values.items()}
        """The first and commonest values of each column, for hints. The keys are hashes."""
        self._checked: set[int] = set()

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(1, np.int64), np.zeros(1, np.int32), np.zeros(0, np.uint32), np.zeros(0, np.uint16), {})

    def reserve(self, items: int) -> None:
        self._starts = grown(self._starts, items)
        self._counts = grown(self._counts, items)

    def replace(self, rows: Rows, cells: CellsByColumn, features: Features) -> None:
        """Give these items the categories and tags of the cells, in place of those that they had."""
        found = {}
        for place, column in enumerate(features.columns):
            if column.kind in READERS and column.name in cells:
                name = plain(column.name)
                found[place] = tokens.key_lists(cells[column.name], READERS[column.kind], name)
                self._name(name, cells[column.name], READERS[column.kind])
        self.clear(rows)
        counts = sum((lists.lengths for lists in found.values()), np.zeros(len(rows), np.int64))
        added = sum(len(lists.keys) for lists in found.values())
        self._make_room(added)
        self._starts[rows] = self._size + counts.cumsum() - counts
        self._size += added
        for place, lists in found.items():
            _append(self._starts, self._counts, self._keys, self._columns, rows, lists, place)

    def clear(self, rows: Rows) -> None:
        self._counts[rows] = 0

    def _make_room(self, keys: int) -> None:
        if self._size + keys > len(self._keys):
            held = self.of(np.arange(len(self._counts), dtype=np.int32))
            self._starts = held.starts[:-1]
            self._size = len(held.keys)
            self._keys = grown(held.keys, self._size + keys)
            self._columns = grown(held.columns, self._size + keys)

    def _name(self, column: str, cells: Cells, tokenise: tokens.Tokeniser) -> None:
        named = self._values.setdefault(column, {})
        if len(named) >= _NAMED_VALUES:
            return
        counts: dict[str, int] = {}
        distinct: Counter[tokens.Text] = Counter(cells)
        for cell, count in distinct.items():
            for value in tokenise(cell):
                if value not in named and len(value) <= _LONGEST_NAMED:
                    counts[value] = counts.get(value, 0) + count
        commonest = sorted(counts, key=lambda value: (-counts[value], value))
        named.update(dict.fromkeys(commonest[: _NAMED_VALUES - len(named)]))

    def has_any(self, rows: Rows, keys: Array) -> Array:
        """Whether each of these items has one of these keys, which are sorted."""
        return _has_any(self._starts, self._counts, self._keys, rows, keys)

    def of(self, rows: Rows) -> ItemFacets:
        return ItemFacets(*_gathered(self._starts, self._counts, self._keys, self._columns, rows))

    def warn_if_absent(self, wanted: Wanted) -> None:
        """A value that no item has is legal, since a section may be empty today.

        Finding out may read every item, so each filter is checked once, and only the first thousand are.
        """
        digest = hash(wanted.keys.tobytes())
        if digest not in self._checked and len(self._checked) < _MOST_CHECKS:
            self._checked.add(digest)
            if hint := self.hint(wanted):
                logger.warning(hint)

    def hint(self, wanted: Wanted) -> str | None:
        """A sentence, if no item has one of these values."""
        named = self._values.get(plain(wanted.column), {})
        unnamed = [place for place, value in enumerate(wanted.values) if value not in named]
        if not unnamed:
            return None
        absent = _first_absent(self._keys[: self._size], wanted.keys[unnamed])
        if absent is None:
            return None
        value = wanted.values[unnamed[absent]][:_LONGEST_NAMED]
        return f"No item has {wanted.column} = {_quoted(value)}.{self.examples(wanted.column, value)}"

    def examples(self, column: str, near: str = "") -> str:
        """A sentence, after a space, that names some of a column's values. Empty if none is known by name."""
        named = self._values.get(plain(column), {})
        closest = difflib.get_close_matches(near, named, _SUGGESTIONS)
        suggestions = list(dict.fromkeys([*closest, *named]))[:_SUGGESTIONS]
        return f" Its values include {', '.join(map(_quoted, suggestions))}." if suggestions else ""

    def pack(self, items: int) -> Packed:
        values = {column: list(names) for column, names in self._values.items()}
        held = self.of(np.arange(items, dtype=np.int32))
        return {"values": values}, {"counts": self._counts[:items], "keys": held.keys, "columns": held.columns}

    @classmethod
    def unpack(cls, metadata: Metadata, arrays: Arrays) -> Self:
        counts = arrays["counts"]
        starts = np.cumsum(counts, dtype=np.int64) - counts
        return cls(starts, counts, arrays["keys"], arrays["columns"], metadata["values"])


def _quoted(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)


def _first_absent(held: Array, keys: Array) -> int | None:
    """The position of the first of these keys that is not held."""
    absent = np.flatnonzero(~np.isin(keys, held[np.isin(held, keys)]))
    return int(absent[0]) if len(absent) else None


@kernel
def _append(
    starts: Array, counts: Rows, keys: Array, columns: Array, rows: Rows, lists: tokens.KeyLists, column: int
) -> None:
    """Put one column's keys after those that each of these items has. There is room for them."""
    taken = 0
    for position, row in enumerate(rows):
        for _ in range(lists.lengths[position]):
            keys[starts[row] + counts[row]] = lists.keys[taken]
            columns[starts[row] + counts[row]] = column
            counts[row] += 1
            taken += 1


@kernel
def _has_any(starts: Array, counts: Rows, keys: Array, rows: Rows, wanted: Array) -> Array:
    found = np.zeros(len(rows), np.bool_)
    if not len(wanted):
        return found
    for position, row in enumerate(rows):
        for place in range(starts[row], starts[row] + counts[row]):
            found[position] |= wanted[last_not_above(wanted, keys[place])] == keys[place]
    return found


@kernel
def _gathered(starts: Array, counts: Rows, keys: Array, columns: Array, rows: Rows) -> tuple[Array, Array, Array]:
    new_starts = np.zeros(len(rows) + 1, np.int64)
    for position, row in enumerate(rows):
        new_starts[position + 1] = new_starts[position] + counts[row]
    new_keys = np.empty(new_starts[-1], np.uint32)
    new_columns = np.empty(new_starts[-1], np.uint16)
    for position, row in enumerate(rows):
        for offset in range(counts[row]):
            new_keys[new_starts[position] + offset] = keys[starts[row] + offset]
            new_columns[new_starts[position] + offset] = columns[starts[row] + offset]
    return new_starts, new_keys, new_columns
