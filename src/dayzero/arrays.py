"""Array types, and what every kernel and every growing table needs."""

import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Rows = NDArray[np.int32]
"""Row numbers of users or items. Row 0 is the blank row that stands for any unknown id."""
Times = NDArray[np.int64]
"""Microseconds since 1970, UTC."""
Array = NDArray[Any]

Tree = TypeVar("Tree")
"""An array, or a named tuple of them to any depth."""
_Function = TypeVar("_Function", bound=Callable[..., Any])

# Reordered sums let loops use SIMD. The flags that assume no NaN or infinity stay off.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
CACHE_LINE = 64
_MOST_PREFETCHED = 16 * CACHE_LINE


def kernel(function: _Function) -> _Function:
    """Compile with Numba: cached on disk, and run without the interpreter lock."""
    compiled = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # nowhere to write, as in a read-only container: compile at each start
        compiled.enable_caching()
    return cast(_Function, compiled)


def step(function: _Function) -> _Function:
    """Compile a part of a kernel that allocates nothing.

    Without Numba's runtime it counts no references, which would otherwise cost more than a small step's work.
    """
    compile_ = register_jitable(_nrt=False, fastmath=_FAST_MATH, error_model="numpy", forceinline=True)
    return compile_(function)


def _prefetch(typing_context: Any, array: Any, row: Any, byte: Any) -> Any:
    """In a kernel: start loading a row at this byte, so that many cache misses overlap. It has no other effect."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        native = context.make_array(array)(context, builder, arguments[0])
        place = context.cast(builder, arguments[1], row, numba.intp)
        start = builder.mul(place, builder.extract_value(native.strides, 0))
        within = context.cast(builder, arguments[2], byte, numba.intp)
        address = cgutils.pointer_add(builder, native.data, builder.add(start, within))
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # for reading, into every level, as data
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), *flags])
        return context.get_dummy_value()

    return numba.void(array, row, byte), generate


prefetch = cast(Callable[[Array, Any, int], None], intrinsic(_prefetch))


@step
def prefetch_row(array: Array, row: int) -> None:
    """Start loading a row, or the start of a long one."""
    size = min(array.strides[0], _MOST_PREFETCHED)
    for byte in range(0, size, CACHE_LINE):
        prefetch(array, row, byte)
    prefetch(array, row, size - 1)


def grown(array: Array, rows: int) -> Array:
    """The array with room for `rows` rows, new ones zero. Room grows by half, so appends are cheap."""
    if rows <= len(array):
        return array
    larger = np.zeros((max(rows, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def known(rows: Rows, count: int) -> Rows:
    """The rows, with those beyond a fitted table of `count` rows sent to the blank row."""
    return np.where(rows < count, rows, np.int32(0))


def flat(tree: Any) -> Iterator[Array]:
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
    return trees[0] if len(trees) == 1 else each_array(lambda *parts: np.concatenate(parts), *trees)


def as_bytes(array: Array) -> memoryview:
    """The memory of a contiguous array."""
    return array.reshape(-1, copy=False).view(np.uint8).data


def prefixed(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    """The reverse of `prefixed`."""
    start = f"{prefix}/"
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}


def pack_texts(texts: list[str]) -> Array:
    return np.frombuffer(json.dumps(texts).encode(), np.uint8)


def unpack_texts(packed: Array) -> list[str]:
    return cast(list[str], json.loads(packed.tobytes()))
