"""Place rows in blocks, and keep of each row's history only the items that its user's previous row lacked.

A user's rows go to one block for a long run, so that a batch still shares its histories.
"""

from typing import NamedTuple, Self

import numpy as np

from dayzero.base.arrays import Array, Rows
from dayzero.base.hash_rng import scramble
from dayzero.base.kernels import kernel, step

NO_PREVIOUS = -1


class Written(NamedTuple):
    """What the blocks hold so far."""

    block_rows: Array
    block_items: Array
    """For each block: its rows, and its items of history."""
    user_rows: Rows
    last_block: Rows
    last_position: Rows
    last_history: Rows
    """For each user: how many rows, and the block, position and history of the last."""

    @classmethod
    def nothing(cls, blocks: int, users: int, history: int) -> Self:
        return cls(
            block_rows=np.zeros(blocks, np.int64),
            block_items=np.zeros(blocks, np.int64),
            user_rows=np.zeros(users, np.int32),
            last_block=np.zeros(users, np.int32),
            last_position=np.zeros(users, np.int32),
            last_history=np.zeros((users, 2, history), np.int32),
        )


class Placement(NamedTuple):
    block: Rows
    previous: Rows
    """The position in that block of the user's previous row."""
    fresh: Array
    """[rows, 2]: how many items lead each class of the history anew."""


@kernel
def place(written: Written, users: Rows, history: Rows, older_rows: int, older_blocks: int, run: int) -> Placement:
    """The first `older_rows` go to the first `older_blocks`, the rest to the others. A user moves after each run."""
    rows = len(users)
    placed = Placement(np.empty(rows, np.int32), np.empty(rows, np.int32), np.empty((rows, 2), np.uint16))
    latest_blocks = len(written.block_rows) - older_blocks
    for row, user in enumerate(users):
        draw = scramble(user, written.user_rows[user] // run)
        block = draw % older_blocks if row < older_rows else older_blocks + draw % latest_blocks
        follows = written.user_rows[user] > 0 and written.last_block[user] == block
        placed.block[row] = block
        placed.previous[row] = written.last_position[user] if follows else NO_PREVIOUS
        for label in range(2):
            fresh = _advance(written.last_history[user, label], history[row, label], follows)
            placed.fresh[row, label] = fresh
            written.block_items[block] += fresh
        written.last_block[user] = block
        written.last_position[user] = written.block_rows[block]
        written.user_rows[user] += 1
        written.block_rows[block] += 1
    return placed


@step
def _advance(last: Rows, now: Rows, follows: bool) -> int:
    """Overwrite `last`. Returns the fewest items of `now` after which the rest is how `last` began."""
    if not follows:
        for slot in range(len(last)):
            last[slot] = 0
    fresh = same = 0
    while fresh + same < len(now):
        if now[fresh + same] == last[same]:
            same += 1
        else:
            fresh += 1
            same = 0
    for slot in range(len(now)):
        last[slot] = now[slot]
    return fresh


@kernel
def encode(history: Rows, fresh: Array, order: Array) -> Rows:
    """The fresh items of these rows, end to end."""
    items = np.empty(fresh.sum(), np.int32)
    size = 0
    for row in order:
        for label in range(2):
            for slot in range(fresh[row, label]):
                items[size] = history[row, label, slot]
                size += 1
    return items


@kernel
def decode(previous: Rows, fresh: Array, items: Rows, k: int) -> Rows:
    """The histories of a whole block."""
    history = np.zeros((len(previous), 2, k), np.int32)
    size = 0
    for row in range(len(previous)):
        for label in range(2):
            new = int(fresh[row, label])
            for slot in range(new):
                history[row, label, slot] = items[size + slot]
            if previous[row] != NO_PREVIOUS:
                for slot in range(new, k):
                    history[row, label, slot] = history[previous[row], label, slot - new]
            size += new
    return history
