"""Which items each user has had, however long ago, so that `recommend` can leave them out."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from dayzero.base.arrays import Array, Arrays, Rows, grown
from dayzero.base.kernels import kernel, step

_NEXT = 0
_FIRST_ITEM = 1
_WIDTH = 8
_ITEMS_PER_LINK = _WIDTH - _FIRST_ITEM
_SLOTS_PER_KEY = 4
_HASH_MULTIPLIER = 2654435761


class Seen:
    """A linked list for each user, in flat arrays. A link is the number of the next, then up to 7 items.

    Link 0 ends a list, and item 0 is an empty place.
    """

    def __init__(self, heads: Rows, links: Rows) -> None:
        self._heads = heads
        self._links = links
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

    def add(self, users: Rows, items: Rows, item_count: int) -> None:
        self._heads = grown(self._heads, int(users.max(initial=0)) + 1)
        if self._size > 2 * self._compact_size:
            self.compact(np.ones(item_count, bool))
        self._links = grown(self._links, self._size + len(users))
        self._size = _append_all(self._heads, self._links, self._size, users, items)

    def of(self, user: int) -> Rows:
        """The user's items, in no order, and perhaps some of them twice."""
        return _items(self._links, self._head(user))

    def among(self, user: int, items: Rows) -> Array:
        """Whether the user has had each of these items. It costs a few nanoseconds for each item of either set."""
        return _among(self._links, self._head(user), items)

    def forget(self, user: int) -> None:
        link = self._head(user)
        while link:
            following = int(self._links[link, _NEXT])
            self._links[link] = 0
            link = following
        self._heads[user : user + 1] = 0

    def compact(self, known: Array) -> None:
        """Drop repeats, forgotten users' links, and items that are no longer known."""
        self._links = _compacted(self._heads, self._links[: self._size], known)
        self._size = self._compact_size = len(self._links)

    def _head(self, user: int) -> int:
        return int(self._heads[user]) if user < len(self._heads) else 0

    def pack(self) -> Arrays:
        return {"heads": self._heads, "links": self._links[: self._size]}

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
