"""A hash table from ids to rows, in flat arrays.

A dict takes four cache misses in a row for each id, which would be a fifth of `rank`. This reads a whole list of ids as
one string, and its misses overlap.
"""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Array, Rows, grown
from dayzero.base.hash_rng import scramble
from dayzero.base.kernels import kernel, prefetch, step

_SLOTS_PER_ID = 2  # at least
_START = 0
_LENGTH = 1
_SEED = secrets.randbits(63)  # so that nobody can choose ids that collide


class _Tables(NamedTuple):
    slots: Rows
    """Open addressing. Each holds a row or 0. A removed id leaves its slot behind, where it does no harm."""
    spans: Array
    """Where each row's id is in `text`."""
    text: Array


class IdIndex:
    """It has room for a fixed number of insertions."""

    def __init__(self, room: int) -> None:
        slots = 2 ** (_SLOTS_PER_ID * room).bit_length()
        self.room = slots // _SLOTS_PER_ID
        self._tables = _Tables(np.zeros(slots, np.int32), np.zeros((1, 2), np.int64), np.zeros(0, np.uint8))
        self._used = 0

    def find(self, names: Sequence[str]) -> Rows:
        """The row of each id, or 0."""
        rows = np.empty(len(names), np.int32)
        _look_up(*self._tables, _joined(names), _SEED, rows, -1)
        return rows

    def insert(self, names: Sequence[str], rows: Rows) -> None:
        """Ids that it does not hold. An empty one is passed over."""
        joined = _joined(names)
        slots, spans, text = self._tables
        self._tables = _Tables(slots, grown(spans, int(rows.max(initial=0)) + 1), grown(text, self._used + len(joined)))
        _look_up(*self._tables, joined, _SEED, rows, self._used)
        self._used += len(joined)
        self.room -= len(names)

    def erase(self, row: int) -> None:
        start, length = self._tables.spans[row]
        self._tables.spans[row] = 0
        self._tables.text[start : start + length] = 0


def _joined(names: Sequence[str]) -> bytes:
    """Each id, then a zero. A zero within an id becomes a byte that UTF-8 never has."""
    text = "\0".join(names) + "\0"
    if text.count("\0") == len(names):
        return text.encode(errors="surrogatepass")
    return b"".join(name.encode(errors="surrogatepass").replace(b"\0", b"\xff") + b"\0" for name in names)


@step
def _holds(spans: Array, text: Array, row: int, joined: bytes, start: int, length: int) -> bool:
    if row >= len(spans) or spans[row, _LENGTH] != length:  # a reader with no lock may have older tables
        return False
    held = spans[row, _START]
    differs = held + length > len(text)
    for offset in range(0 if differs else length):
        differs |= text[held + offset] != joined[start + offset]
    return not differs


@kernel
def _look_up(slots: Rows, spans: Array, text: Array, joined: bytes, seed: int, rows: Rows, insert_at: int) -> None:
    """Write the row of each id or, if `insert_at` is a place in `text`, give each the row that is written."""
    mask = len(slots) - 1
    homes = np.empty(len(rows), np.int64)
    ends = np.empty(len(rows), np.int64)
    end = 0
    for number in range(len(rows)):
        mixed = seed
        while joined[end]:
            mixed = (mixed ^ (mixed >> 29) ^ joined[end]) * 0x2545F4914F6CDD1D
            end += 1
        homes[number] = scramble(mixed, seed) & mask
        prefetch(slots, homes[number], 0)
        ends[number] = end
        end += 1

    start = 0
    for number in range(len(rows)):
        length = ends[number] - start
        slot = homes[number]
        while slots[slot] and not (length and _holds(spans, text, slots[slot], joined, start, length)):
            slot = (slot + 1) & mask
        if insert_at < 0:
            rows[number] = slots[slot]
        elif length:
            for offset in range(start, start + length):
                text[insert_at + offset] = joined[offset]
            spans[rows[number], _START] = insert_at + start
            spans[rows[number], _LENGTH] = length
            slots[slot] = rows[number]
        start += length + 1
