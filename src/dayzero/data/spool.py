"""Rows of any number: a few stay a DataFrame, and many become temporary files."""

import contextlib
import glob
import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from dayzero.base.arrays import Array
from dayzero.runtime.temporary import TempFolder

PART_ROWS = 2**20
_PARTS_PER_PASS = 8
_SORT_MEMORY = "1GB"
_SORT_THREADS = 4
_SORT_COPIES = 4  # the sort's own files and its output, against its input


class Spool:
    """Rows on disk, in parts that each fit in memory. Its methods are those of a DataFrame."""

    def __init__(self, parts: list[pl.LazyFrame], temp: TempFolder) -> None:
        self.parts = parts
        self.temp = temp

    def lazy(self) -> pl.LazyFrame:
        return pl.concat(self.parts)

    @property
    def columns(self) -> list[str]:
        return self.parts[0].collect_schema().names()

    @cached_property
    def _lengths(self) -> list[int]:
        return [part.select(pl.len()).collect().item() for part in self.parts]

    def __len__(self) -> int:
        return sum(self._lengths)

    def with_row_index(self, name: str) -> "Spool":
        starts = itertools.accumulate([0, *self._lengths[:-1]])
        numbered = [part.with_row_index(name, start) for part, start in zip(self.parts, starts, strict=True)]
        return Spool(numbered, self.temp)

    def sort(self, *by: str) -> "Spool":
        """By DuckDB, which spills to disk. Columns go by number, as SQL has its own ideas about names."""
        import duckdb

        schema = self.parts[0].collect_schema()
        output = self.temp.new_path(".parquet")
        numbered = {name: f"c{number}" for number, name in enumerate(schema)}
        inputs = [_written(part.rename(numbered).collect(), self.temp) for part in self.parts]
        options: dict[str, str | bool | int | float | list[str]] = {
            "memory_limit": _SORT_MEMORY,
            "threads": min(pl.thread_pool_size(), _SORT_THREADS),
            "temp_directory": str(self.temp.new_path()),
            "autoinstall_known_extensions": False,
        }
        room = self.temp.room_for(_SORT_COPIES * sum(path.stat().st_size for path in inputs))
        full_disk = _as_os_error(duckdb.IOException, duckdb.OutOfMemoryException)
        with room, full_disk, duckdb.connect(config=options) as sql:
            sql.execute("SET enable_progress_bar = false")
            patterns = [glob.escape(str(path)) for path in inputs]
            rows = sql.read_parquet(patterns, hive_partitioning=False)
            rows = rows.order(", ".join(f"{numbered[name]} NULLS FIRST" for name in by))
            rows.write_parquet(str(output), compression="lz4")
        for path in inputs:
            path.unlink()
        restored = [pl.col(numbered[name]).cast(dtype).alias(name) for name, dtype in schema.items()]
        return Spool([part.select(restored) for part in slices(output)], self.temp)


AnyFrame = pl.DataFrame | Spool


def gathered(frames: Iterable[pl.DataFrame], temp: TempFolder) -> AnyFrame:
    """One frame as it is, or several as a spool."""
    frames = iter(frames)
    first = list(itertools.islice(frames, 2))
    if len(first) == 1:
        return first[0]
    paths = [_written(frame, temp) for frame in itertools.chain(first, frames)]
    return joined([Spool([_scan(path) for path in paths], temp)])


def joined(frames: list[AnyFrame]) -> AnyFrame:
    """End to end. Columns that some lack are null there, and types are widened to fit all."""
    scans: list[pl.LazyFrame] = []
    for each in frames:
        scans += each.parts if isinstance(each, Spool) else [each.lazy()]
    whole = pl.concat(scans, how="diagonal_relaxed")
    if not (spools := [each for each in frames if isinstance(each, Spool)]):
        return whole.collect()
    blank = pl.LazyFrame(schema=whole.collect_schema())
    widened = [pl.concat([blank, scan], how="diagonal_relaxed") for scan in scans]
    return Spool(widened, spools[0].temp)


def mapped(rows: AnyFrame, change: Callable[[pl.LazyFrame], pl.LazyFrame]) -> AnyFrame:
    """With a change that looks at each row alone."""
    if isinstance(rows, Spool):
        return Spool([change(part) for part in rows.parts], rows.temp)
    return change(rows.lazy()).collect()


def parts(rows: AnyFrame) -> Iterator[pl.DataFrame]:
    return (part.collect() for part in rows.parts) if isinstance(rows, Spool) else iter([rows])


def rewritten(rows: AnyFrame, change: Callable[[pl.LazyFrame], pl.LazyFrame]) -> AnyFrame:
    """The same for a change such as a join, which costs too much to set up for each part."""
    if not isinstance(rows, Spool):
        return mapped(rows, change)
    size = int(rows.parts[0].collect().estimated_size()) * len(rows.parts)
    with rows.temp.room_for(size), _as_os_error(pl.exceptions.ComputeError):
        path = rows.temp.new_path(".parquet")
        change(rows.lazy()).sink_parquet(path, compression="lz4")
    return Spool(slices(path), rows.temp)


def mapped_by_group(rows: AnyFrame, key: str, change: Callable[[pl.LazyFrame], pl.LazyFrame]) -> AnyFrame:
    """With a change that looks at all the rows that share a key. A spool's rows come back in another order."""
    if not isinstance(rows, Spool):
        return mapped(rows, change)
    count = passes_for(len(rows))
    group = pl.col(key).hash() % count
    groups = (rows.lazy().filter(group == number).collect() for number in range(count))
    changed = (change(each.lazy()).collect() for each in groups)
    return gathered((part for each in changed for part in each.iter_slices(PART_ROWS)), rows.temp)


def passes_for(rows: int) -> int:
    """Into how many groups to split this many rows, so that each fits in memory."""
    return rows // (_PARTS_PER_PASS * PART_ROWS) + 1


def remade(rows: AnyFrame, new_parts: Iterable[pl.DataFrame]) -> AnyFrame:
    """From a new frame for each of the parts."""
    return gathered(new_parts, rows.temp) if isinstance(rows, Spool) else next(iter(new_parts))


def beside(rows: AnyFrame, **columns: Array) -> Iterator[pl.DataFrame]:
    """The parts, each with its share of these whole columns."""
    start = 0
    for part in parts(rows):
        share = slice(start, start + len(part))
        start = share.stop
        yield part.with_columns(pl.Series(name, values[share]) for name, values in columns.items())


def ranked(rows: AnyFrame, name: str, rank: int) -> int:
    """The value that would be at this position if a column of whole numbers were sorted."""
    alone = mapped(rows, lambda each: each.select(name))
    return int(alone.sort(name).lazy().slice(rank, 1).collect().item())


def column(rows: AnyFrame, name: str) -> Array:
    """One column of numbers, in memory only once."""
    dtype = rows.lazy().select(name).clear().collect().to_series().to_numpy().dtype
    values = np.empty(len(rows), dtype)
    start = 0
    for part in parts(mapped(rows, lambda each: each.select(name))):
        values[start : start + len(part)] = part[name].to_numpy()
        start += len(part)
    return values


def _written(frame: pl.DataFrame, temp: TempFolder) -> Path:
    with temp.room_for(int(frame.estimated_size())), _as_os_error(pl.exceptions.ComputeError):
        path = temp.new_path(".parquet")
        frame.write_parquet(path, compression="lz4")
    return path


def slices(path: Path) -> list[pl.LazyFrame]:
    """A Parquet file in parts. There is at least one."""
    scan = _scan(path)
    length = scan.select(pl.len()).collect().item()
    return [scan.slice(start, PART_ROWS) for start in range(0, length or 1, PART_ROWS)]


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


@contextlib.contextmanager
def _as_os_error(*kinds: type[Exception]) -> Iterator[None]:
    """These are how the libraries report a full disk."""
    try:
        yield
    except kinds as error:
        raise OSError(str(error).splitlines()[0]) from None
