"""Compile with Numba. A `kernel` is an entry point, and a `step` is a part of one."""

import contextlib
import functools
import hashlib
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, register_jitable

from dayzero.base.arrays import Array
from dayzero.base.compilers import KernelCompiler, StepCompiler

logger = logging.getLogger(__name__)
_Function = TypeVar("_Function", bound=Callable[..., Any])

# Reordered sums let loops use SIMD. The flags that assume no NaN or infinity stay off.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
# Inlined, a kernel that another calls rounds the same whether it was compiled just now or loaded from the cache.
_OPTIONS: dict[str, Any] = {
    "fastmath": _FAST_MATH,
    "error_model": "numpy",
    "forceinline": True,
    "no_cfunc_wrapper": True,
}
LANES = 8
CACHE_LINE = 64
_MOST_PREFETCHED = 16 * CACHE_LINE


_IMPORT = re.compile(r"^from (dayzero[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_SOURCE_ROOT = Path(__file__).parents[2]


class _SourceKeyedCache(FunctionCache):
    """Numba's cache, valid only while every source file that the kernel can reach is unchanged.

    Numba checks the kernel's own file alone, so after an upgrade it would go on running a step from another file.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        # The version is checked before the index is unpickled, which would fail on a class that has been renamed.
        self._cache_file._version += _source_digest(Path(function.__code__.co_filename))

    def load_overload(self, signature: Any, context: Any) -> Any:
        compiled = super().load_overload(signature, context)  # type: ignore[no-untyped-call]
        if compiled is None:
            _say_why_it_waits()
        return compiled


@functools.cache
def _say_why_it_waits() -> None:
    logger.warning("Compiling dayzero's kernels for this machine. It takes some seconds, and later runs reuse them.")


@functools.cache
def _source_digest(path: Path) -> str:
    """A hash of this file and of all the project's files that it imports, directly or not."""
    reached = {path}
    waiting = [path]
    while waiting:
        new = _imported_files(waiting.pop()) - reached
        reached |= new
        waiting.extend(new)
    digest = hashlib.sha256()
    for file in sorted(reached):
        digest.update(file.read_bytes())
    return digest.hexdigest()


@functools.cache
def _imported_files(path: Path) -> set[Path]:
    files = set()
    for module, names in _IMPORT.findall(path.read_text("utf-8")):
        location = _SOURCE_ROOT.joinpath(*module.split("."))
        files.add(location.with_suffix(".py"))
        files.update(location / f"{name}.py" for name in re.findall(r"\w+", names))
    return {file for file in files if file.is_file()}


def kernel(function: _Function) -> _Function:
    """Compile with Numba: cached on disk, and run without the interpreter lock."""
    compiled = numba.njit(nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # nowhere to write, as in a read-only container: compile at each start
        compiled._cache = _SourceKeyedCache(function)
    return cast(_Function, compiled)


def step(function: _Function) -> _Function:
    """Compile a part of a kernel that allocates nothing.

    Without Numba's runtime it counts no references, which would otherwise cost more than a small step's work.
    So a step must never return an array: its caller would free it once too often.
    """
    return register_jitable(_nrt=False, pipeline_class=StepCompiler, **_OPTIONS)(function)


def allocating_step(function: _Function) -> _Function:
    """Compile a part of a kernel that makes arrays. As a kernel of its own, it would be compiled twice."""
    return register_jitable(pipeline_class=StepCompiler, **_OPTIONS)(function)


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


def _add_scaled(typing_context: Any, total: Any, addend: Any, scale: Any) -> Any:
    """In a kernel: `total += addend * scale` for `LANES` floats, in one instruction.

    As a loop it would take one for each float, since the compiler cannot tell that the two do not overlap.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), LANES)
        starts = [
            context.make_array(kind)(context, builder, each).data
            for kind, each in zip((total, addend), arguments, strict=False)
        ]
        target, source = (builder.bitcast(start, vector.as_pointer()) for start in starts)
        factor = context.cast(builder, arguments[2], scale, numba.float32)
        factors = vector(ir.Undefined)
        for lane in range(LANES):
            factors = builder.insert_element(factors, factor, cgutils.int32_t(lane))
        product = builder.fmul(builder.load(source, align=4), factors)
        builder.store(builder.fadd(builder.load(target, align=4), product), target, align=4)
        return context.get_dummy_value()

    return numba.void(total, addend, scale), generate


add_scaled = cast(Callable[[Array, Array, float], None], intrinsic(_add_scaled))
