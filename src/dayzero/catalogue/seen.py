"""Which items each user has been shown, however long ago, so that `recommend` can leave them out."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from dayzero.base.arrays import Array, Rows, grown
from dayzero.base.kernels import kernel, step

_WIDTH = 8


class Seen:
    """A linked list for each user, in flat arrays. A link is the number of the next, then up to 7 items.

    Link 0 ends a list, and item 0 is an empty place.
    """

    def __init__(self, newest: Rows, links: Rows) -> None:
        self._newest, self._links, self._size = newest, links, len(links)

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(1, np.int32), np.zeros((1, _WIDTH), np.int32))

    @classmethod
    def of_parts(cls, parts: Iterable[tuple[Rows, Rows]], pairs: int, users: int) -> Self:
        """From users and items in parts, with room for all of them from the start."""
        seen = cls(np.zeros(users, np.int32), np.zeros((pairs // (_WIDTH - 1) + users + 1, _WIDTH), np.int32))
        seen._size = 1
        for user, item in parts:
            seen._size = _link(seen._newest, seen._links, seen._size, user, item)
        return seen

    def add(self, users: Rows, items: Rows, item_count: int) -> None:
        self._newest = grown(self._newest, int(users.max(initial=0)) + 1)
        if self._size + len(users) > len(self._links):
            self.compact(np.ones(item_count, bool))
            self._links = grown(self._links, self._size * 3 // 2 + len(users))
        self._size = _link(self._newest, self._links, self._size, users, items)

    def of(self, user: int) -> Rows:
        items = _follow(self._links, self._newest[user] if user < len(self._newest) else np.int32(0))
        return items[items != 0]

    def forget(self, user: int) -> None:
        self._newest[user : user + 1] = 0

    def compact(self, known: Array) -> None:
        """Drop repeats, forgotten users, and items that are no longer known."""
        self._links = _kept_links(self._newest, self._links[: self._size], known)
        self._size = len(self._links)

    def pack(self) -> dict[str, Array]:
        return {"newest": self._newest, "links": self._links[: self._size]}


@step
def _append(newest: Rows, links: Rows, size: int, user: int, item: int) -> int:
    """Returns how many links are then in use."""
    if not newest[user] or links[newest[user], _WIDTH - 1]:
        links[size, 0], newest[user] = newest[user], size
        size += 1
    place = 1
    while links[newest[user], place]:
        place += 1
    links[newest[user], place] = item
    return size


@kernel
def _link(newest: Rows, links: Rows, size: int, users: Rows, items: Rows) -> int:
    for at in range(len(users)):
        size = _append(newest, links, size, users[at], items[at])
    return size


@kernel
def _follow(links: Rows, first: np.int32) -> Rows:
    count, link = 0, first
    while link:
        count, link = count + 1, links[link, 0]
    items, link = np.zeros((count, _WIDTH - 1), np.int32), first
    for at in range(count):
        for place in range(1, _WIDTH):
            items[at, place - 1] = links[link, place]
        link = links[link, 0]
    return items


@kernel
def _kept_links(newest: Rows, links: Rows, known: Array) -> Rows:
    kept, size = np.zeros(links.shape, np.int32), 1
    last_user = np.zeros(len(known), np.int32)
    for user in range(len(newest)):
        link, newest[user] = newest[user], 0
        while link:
            for item in links[link, 1:]:
                if item and known[item] and last_user[item] != user:
                    size, last_user[item] = _append(newest, kept, size, user, item), user
            link = links[link, 0]
    return kept[:size]
