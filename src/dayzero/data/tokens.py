"""Cut a column's values into tokens: words, tags, or the two bins that a number lies between."""

import array
import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import regex
import xxhash

from dayzero.base.arrays import Array
from dayzero.base.kernels import kernel

Text = str | tuple[str | None, ...] | None
"""A cell of a text, tags or category column. A tuple stands for a list."""
Tokeniser = Callable[[Text], list[str]]

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
"""Scripts written without spaces. Their tokens are single characters and neighbouring pairs."""
_PICTURES = (
    r"\p{Extended_Pictographic}"
    # Unicode 17 took some, such as the black star, out of that class. They stay tokens, as models have learned them.
    r"\u2388\u2605\u2607-\u2612\u2614-\u2685\u2690-\u2705\u2708-\u2712\u2763-\u2767\U0001f000-\U0001f0ff"
    r"\U0001f10d-\U0001f10f\U0001f12f\U0001f16d-\U0001f16f\U0001f1ad\U0001f260-\U0001f3fa\U0001f400-\U0001f53d"
    r"\U0001f546-\U0001f64f\U0001f680-\U0001f6ff\U0001f7d5-\U0001f7ff\U0001f8ae-\U0001f8ff\U0001fa00-\U0001faff"
)
_WORD = regex.compile(rf"[{UNSPACED}]|[\w--[{UNSPACED}]]+|[{_PICTURES}]", regex.VERSION1)
_ASCII_WORD = re.compile(r"\w+", re.ASCII)  # the same for ASCII, at a fraction of the cost
_UNSPACED_CHARACTER = regex.compile(f"[{UNSPACED}]")
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_ARRAY_ELEMENT = rf'{_QUOTED}|[^,{{}}"]+'
POSTGRES_ARRAY = rf"^\{{(?:(?:{_ARRAY_ELEMENT})(?:, *(?:{_ARRAY_ELEMENT}))*)?\}}$"
"""Such as {news,"science fiction"}. A JSON object does not match."""
_READ_CHARACTERS = 4000
_CELLS_AT_ONCE = 20_000


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()


def categories(cell: Text) -> list[str]:
    """A value as one token."""
    return [_folded(cell).strip()] if isinstance(cell, str) else tags(cell)


def tags(cell: Text) -> list[str]:
    """Whole tags in order, from a list or from text such as "news|sport", "20,43", "['a', 'b']" or "{a,b}"."""
    parts = _split(cell) if isinstance(cell, str) else cell or ()
    found = {_folded(part).strip(" '\"") for part in parts if part}
    return sorted(found - {""})


def _split(cell: str) -> list[str]:
    if cell.startswith("{") and re.fullmatch(POSTGRES_ARRAY, cell):
        elements = re.findall(_ARRAY_ELEMENT, cell)
        return [re.sub(r"\\(.)", r"\1", element) for element in elements if element != "NULL"]
    text = cell.strip("[] ")
    return text.split("|") if "|" in text else text.replace(";", ",").split(",")


def as_prose(cell: Text) -> str:
    return cell if isinstance(cell, str) else " ".join(filter(None, cell or ()))


def words(cell: Text) -> list[str]:
    """The distinct words of a text in reading order, in any script."""
    text = _folded(as_prose(cell)[:_READ_CHARACTERS])
    if text.isascii():
        return list(dict.fromkeys(_ASCII_WORD.findall(text)))
    found = _WORD.findall(text)
    if _UNSPACED_CHARACTER.search(text):
        is_unspaced = list(map(_UNSPACED_CHARACTER.match, found))
        for place in range(len(found) - 1):
            if is_unspaced[place] and is_unspaced[place + 1]:
                found[place] += found[place + 1]
    return list(dict.fromkeys(found))


def keys(names: Iterable[str], column: str) -> list[int]:
    """A stable, non-zero hash of each token. The column's name is the seed, so columns never share tokens."""
    seed = xxhash.xxh32_intdigest(column.encode())
    return [xxhash.xxh32_intdigest(name.encode(), seed) or 1 for name in names]


class KeyLists(NamedTuple):
    """The keys of some cells' tokens, end to end."""

    keys: Array
    lengths: Array


def key_lists(cells: Iterable[Text], tokenise: Tokeniser, column: str, most: int | None = None) -> KeyLists:
    """Of each cell's first tokens."""
    all_keys = array.array("I")
    lengths = array.array("q")
    remaining = iter(cells)
    while some := list(itertools.islice(remaining, _CELLS_AT_ONCE)):
        of_cell = {cell: keys(tokenise(cell)[:most], column) for cell in set(some)}  # categories and tags repeat
        found = list(map(of_cell.__getitem__, some))
        all_keys.fromlist(list(itertools.chain.from_iterable(found)))
        lengths.fromlist(list(map(len, found)))
    return KeyLists(np.frombuffer(all_keys, np.uint32), np.frombuffer(lengths, np.int64))


@kernel
def pad(lists: KeyLists, key: Array, weight: Array) -> None:
    """Write each list to its row of zeroed keys and weights. Each row's weights have length 1."""
    start = 0
    for row, length in enumerate(lists.lengths):
        for slot in range(length):
            key[row, slot] = lists.keys[start + slot]
            weight[row, slot] = 1 / np.sqrt(length)
        start += length


@functools.lru_cache(maxsize=1024)
def numbered(column: str, count: int) -> Array:
    """Keys for a column's bins or components. The array is shared, so callers leave it unchanged."""
    return np.array(keys(map(str, range(count)), f"{column}#"), np.uint32)


@kernel
def share_between_bins(numbers: Array, knots: Array, bins: Array, key: Array, weight: Array) -> None:
    """Write two keys and weights to each zeroed row: a number is shared between the knots on either side of it.

    So close numbers get close scores, and numbers past the ends act as the ends. `bins` has a key for each knot,
    and then one for a missing number.
    """
    for row, number in enumerate(numbers):
        below = len(knots) if np.isnan(number) else 0
        while below + 1 < len(knots) and knots[below + 1] <= number:
            below += 1
        share_above = 0.0
        if below + 1 < len(knots) and number > knots[below]:
            share_above = (number - knots[below]) / (knots[below + 1] - knots[below])
        for slot, share in enumerate((1 - share_above, share_above)):
            weight[row, slot] = share
            if weight[row, slot] > 0:
                key[row, slot] = bins[below + slot]
