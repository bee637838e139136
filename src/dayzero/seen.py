"""Which items each user has been shown, however long ago, so that `recommend` can leave them out."""

from typing import Self

import numpy as np

from dayzero.arrays import Array, Rows, grown, kernel


class Seen:
    """A linked list for each user, in flat arrays: 8 bytes for each pair. Link 0 ends a list."""

    def __init__(self, newest: Rows, links: Rows) -> None:
        self._newest, self._links, self._size = newest, links, len(links)

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(1, np.int32), np.zeros((1, 2), np.int32))

    def add(self, users: Rows, items: Rows, item_count: int) -> None:
        self._newest = grown(self._newest, int(users.max(initial=0)) + 1)
        if self._size + len(users) > len(self._links):
            self.compact(np.ones(item_count, bool))
            self._links = grown(self._links, (self._size + len(users)) * 5 // 4)
        self._size = _link(self._newest, self._links, self._size, users, items)

    def of(self, user: int) -> Rows:
        return _follow(self._links, self._newest[user] if user < len(self._newest) else np.int32(0))

    def forget(self, user: int) -> None:
        self._newest[user : user + 1] = 0

    def compact(self, known: Array) -> None:
        """Drop repeats, forgotten users, and items that are no longer known."""
        self._links = _kept_links(self._newest, self._links[: self._size], known)
        self._size = len(self._links)

    def pack(self) -> dict[str, Array]:
        return {"newest": self._newest, "links": self._links[: self._size]}


@kernel
def _link(newest: Rows, links: Rows, size: int, users: Rows, items: Rows) -> int:
    for at in range(len(users)):
        links[size, 0], links[size, 1] = items[at], newest[users[at]]
        newest[users[at]] = size
        size += 1
    return size


@kernel
def _follow(links: Rows, first: np.int32) -> Rows:
    count, link = 0, first
    while link:
        count, link = count + 1, links[link, 1]
    items, link = np.zeros(count, np.int32), first
    for at in range(count):
        items[at], link = links[link, 0], links[link, 1]
    return items


@kernel
def _kept_links(newest: Rows, links: Rows, known: Array) -> Rows:
    kept, size = np.zeros(links.shape, np.int32), 1
    last_user = np.zeros(len(known), np.int32)
    for user in range(len(newest)):
        link, newest[user] = newest[user], 0
        while link:
            item, link = links[link, 0], links[link, 1]
            if known[item] and last_user[item] != user:
                kept[size, 0], kept[size, 1] = item, newest[user]
                newest[user], last_user[item] = size, user
                size += 1
    return kept[:size]
