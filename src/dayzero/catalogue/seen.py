"""Which items each user has had, however long ago, so that `recommend` can leave them out."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from dayzero.base.arrays import Array, Arrays, Rows, grown
from dayzero.base.kernels import kernel, step

_NEXT = 0
_FIRST_ITEM = 1
_WIDTH = 8
_ITEMS_PER_LINK = _WIDTH - _FIRST_ITEM
_GROWTH_BETWEEN_COMPACTIONS = 1.2
_SLOTS_PER_KEY = 4
_HASH_MULTIPLIER = 2654435761


class _Lists(NamedTuple):
    heads: Rows
    """Each user's first link. Link 0 ends a list."""
    links: Rows
    """A link is the number of the next, then up to 7 items. Item 0 is an empty place."""

    def head(self, user: int) -> int:
        return int(self.heads[user]) if user < len(self.heads) else 0


class Seen:
    """A linked list for each user, in flat arrays. Queries may go on during `reserve` and `compact`."""

    def __init__(self, heads: Rows, links: Rows) -> None:
        self._lists = _Lists(heads, links)
        self._size = len(links)
        self._compact_size = self._size

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(1, np.int32), np.zeros((1, _WIDTH), np.int32))

    @classmethod
    def of_parts(cls, parts: Iterable[tuple[Rows, Rows]], pairs: int, users: int) -> Self:
        """From users and items in parts, with room for all of them from the start."""
        heads = np.zeros(users, np.int32)
        links = np.zeros((pairs // _ITEMS_PER_LINK + users + 1, _WIDTH), np.int32)
        size = 1
        for user, item in parts:
            size = _append_all(heads, links, size, user, item)
        return cls(heads, links[:size])

    def reserve(self, users: int, items: int, more_pairs: int) -> None:
        """Make room to add this many pairs, among this many user and item rows in all."""
        is_full = self._size + more_pairs > len(self._lists.links)
        if is_full and self._size > _GROWTH_BETWEEN_COMPACTIONS * self._compact_size:
            self.compact(np.ones(items, bool))
        heads = grown(self._lists.heads, users)
        links = grown(self._lists.links, self._size + more_pairs)
        self._lists = _Lists(heads, links)

    def add(self, users: Rows, items: Rows, item_count: int) -> None:
        self.reserve(int(users.max(initial=0)) + 1, item_count, len(users))
        self._size = _append_all(*self._lists, self._size, users, items)

    def of(self, user: int) -> Rows:
        """The user's items, in no order, and perhaps some of them twice."""
        lists = self._lists
        return _items(lists.links, lists.head(user))

    def among(self, user: int, items: Rows) -> Array:
        """Whether the user has had each of these items. It reads each of them, and the history, once."""
        lists = self._lists
        return _among(lists.links, lists.head(user), items)

    def forget(self, user: int) -> None:
        heads, links = self._lists
        link = self._lists.head(user)
        while link:
            following = int(links[link, _NEXT])
            links[link] = 0
            link = following
        heads[user : user + 1] = 0

    def compact(self, known: Array) -> None:
        """Drop repeats, forgotten users' links, and items that are no longer known."""
        heads = self._lists.heads.copy()
        links = _compacted(heads, self._lists.links[: self._size], known)
        self._lists = _Lists(heads, links)
        self._size = self._compact_size = len(links)

    def pack(self) -> Arrays:
        return {"heads": self._lists.heads, "links": self._lists.links[: self._size]}

    @classmethod
    def unpack(cls, arrays: Arrays) -> Self:
        return cls(arrays["heads"], arrays["links"])


@step
def _append(heads: Rows, links: Rows, size: int, user: int, item: int) -> int:
    """Returns how many links are then in use."""
    if not heads[user] or links[heads[user], _WIDTH - 1]:
        links[size, _NEXT] = heads[user]
        heads[user] = size
        size += 1
    place = _FIRST_ITEM
    while links[heads[user], place]:
        place += 1
    links[heads[user], place] = item
    return size


@kernel
def _append_all(heads: Rows, links: Rows, size: int, users: Rows, items: Rows) -> int:
    for event in range(len(users)):
        size = _append(heads, links, size, users[event], items[event])
    return size


@kernel
def _items(links: Rows, head: int) -> Rows:
    length = 0
    link = head
    while link:
        length += 1
        link = links[link, _NEXT]
    items = np.empty(length * _ITEMS_PER_LINK, np.int32)
    count = 0
    link = head
    while link:
        for place in range(_FIRST_ITEM, _WIDTH):
            items[count] = links[link, place]
            count += links[link, place] != 0
        link = links[link, _NEXT]
    return items[:count]


@step
def _slot(table: Rows, item: int) -> int:
    """Where an open-addressing table holds the item, or the empty slot where it would go."""
    mask = len(table) - 1
    slot = (item * _HASH_MULTIPLIER >> 16) & mask
    while table[slot] and table[slot] != item:
        slot = (slot + 1) & mask
    return slot


@kernel
def _among(links: Rows, head: int, items: Rows) -> Array:
    """The items go into a small hash table, so that the history is read once and never copied or sorted."""
    found = np.zeros(len(items), np.bool_)
    if not head:
        return found
    slots = 2
    while slots < _SLOTS_PER_KEY * len(items):
        slots *= 2
    table = np.zeros(slots, np.int32)
    for item in items:
        table[_slot(table, item)] = item

    hit = np.zeros(slots, np.bool_)
    link = head
    while link:
        for place in range(_FIRST_ITEM, _WIDTH):
            slot = _slot(table, links[link, place])
            hit[slot] = table[slot] != 0
        link = links[link, _NEXT]

    for position, item in enumerate(items):
        found[position] = hit[_slot(table, item)]
    return found


@kernel
def _compacted(heads: Rows, links: Rows, known: Array) -> Rows:
    """New links, with each user's side by side. `heads` is changed to point into them."""
    kept = np.zeros(links.shape, np.int32)
    size = 1
    last_user = np.zeros(len(known), np.int32)
    for user in range(len(heads)):
        link = heads[user]
        heads[user] = 0
        while link:
            for item in links[link, _FIRST_ITEM:]:
                if item and known[item] and last_user[item] != user:
                    last_user[item] = user
                    size = _append(heads, kept, size, user, item)
            link = links[link, _NEXT]
    return kept[:size]
