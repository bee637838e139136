"""Array types, growing tables, and named tuples of arrays."""

import io
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Rows = NDArray[np.int32]
"""Row numbers of users or items. Row 0 is the blank row that stands for any unknown id."""
Times = NDArray[np.int64]
"""Microseconds since 1970, UTC."""
Array = NDArray[Any]
Arrays = dict[str, Array]
Metadata = dict[str, Any]
"""Values that JSON can hold."""
Packed = tuple[Metadata, Arrays]
"""What a model file holds, or a section of one. Every key is spelled out where it is written."""

Tree = TypeVar("Tree")
"""An array, or a named tuple of them to any depth."""

_TEXTS_PER_LINE = 10_000


def grown(array: Array, rows: int) -> Array:
    """The array with room for `rows` rows, new ones zero. Room grows by half, so appends are cheap."""
    if rows <= len(array):
        return array
    larger = np.zeros((max(rows, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def known(rows: Rows, count: int) -> Rows:
    """The rows, with those beyond a fitted table of `count` rows sent to the blank row."""
    return rows * (rows < count)


def flat(tree: Any) -> Iterator[Array]:
    """The arrays of a tree, in order."""
    if isinstance(tree, tuple):
        for part in tree:
            yield from flat(part)
    else:
        yield tree


def each_array(change: Callable[..., Any], *trees: Tree) -> Tree:
    """A tree of the same shape, made by `change` from the matching arrays of these."""
    if not isinstance(trees[0], tuple):
        return cast(Tree, change(*trees))
    branches = zip(*cast(Sequence[Sequence[Any]], trees), strict=True)
    return cast(Tree, type(trees[0])(*(each_array(change, *parts) for parts in branches)))


def end_to_end(trees: Sequence[Tree]) -> Tree:
    """One tree, with the matching arrays of these concatenated."""
    if len(trees) == 1:
        return trees[0]
    return each_array(lambda *parts: np.concatenate(parts), *trees)


def as_bytes(array: Array) -> memoryview:
    """The memory of a contiguous array."""
    return array.reshape(-1, copy=False).view(np.uint8).data


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays as a section of a model file."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    """The reverse of `prefixed`."""
    start = f"{prefix}/"
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}


def pack_texts(texts: Iterable[str]) -> Array:
    """Lines of JSON lists. They are short, as no other thread runs while one is written or read."""
    remaining = iter(texts)
    lines = []
    while piece := list(itertools.islice(remaining, _TEXTS_PER_LINE)):
        lines.append(json.dumps(piece).encode())
    return np.frombuffer(b"\n".join(lines), np.uint8)


def unpack_texts(packed: Array) -> list[str]:
    texts = []
    for line in io.BytesIO(as_bytes(packed)):
        texts += json.loads(line)
    return texts
