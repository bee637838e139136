"""From a file's bytes to a frame: Parquet, JSON Lines, and separated text as people save it."""

import csv
import glob
import gzip
import itertools
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from dayzero.data import layouts, roles, spool
from dayzero.data.options import DataOptions

_SEPARATORS = ",;\t|"
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_HEADER_WITHIN = 50  # lines


def files_of(path: Path) -> list[Path]:
    """The file, or the files under the folder or matching the glob. Hidden files and markers are left out."""
    if path.is_dir():
        found = list(path.rglob("*"))
    elif not path.exists() and (matches := glob.glob(str(path), recursive=True)):  # noqa: PTH207
        found = [each for match in map(Path, matches) for each in (match, *match.rglob("*"))]
    else:
        return [path]
    visible = {each for each in found if not any(name.startswith((".", "_")) for name in _below(path, each))}
    files = sorted(filter(Path.is_file, visible))
    if path.is_dir() and len({len(file.parts) for file in files}) > 1:  # such as a backup beside the log
        raise ValueError("it holds files at different depths. Say which to read with a glob, such as '*.parquet'.")
    return files


def _below(path: Path, file: Path) -> tuple[str, ...]:
    """The names that lead to a file from the folder, or from where the glob's pattern starts."""
    fixed = path.parts if path.exists() else [*itertools.takewhile(lambda name: glob.escape(name) == name, path.parts)]
    return file.parts[len(fixed) :]


def read_path(path: Path, options: DataOptions) -> Iterator[tuple[pl.DataFrame, int]]:
    """The rows in parts, each with the number of its first. There is at least one, and only one unless it is large."""
    held, number = list[pl.DataFrame](), 0
    for frame, first in _frames(path, options):
        held.append(frame)
        number = number or first
        # A part waits until the next is as large, as a few rows alone might not show how times are spelled.
        if len(held) > 1 and sum(map(len, held)) >= 2 * spool.PART_ROWS:
            rest = pl.concat(held, how="diagonal_relaxed")
            while len(rest) >= 2 * spool.PART_ROWS:
                yield rest[: spool.PART_ROWS], number
                rest, number = rest[spool.PART_ROWS :], number + spool.PART_ROWS
            held = [rest]
    yield pl.concat(held or [pl.DataFrame()], how="diagonal_relaxed"), number or 1


def _frames(path: Path, options: DataOptions) -> Iterator[tuple[pl.DataFrame, int]]:
    """Among several files, rows are numbered through all of them, and a folder such as day=5 is a column."""
    columns: set[str] = set()
    for file in files_of(path):
        folders = dict(name.split("=", 1) for name in _below(path, file)[:-1] if "=" in name)
        for frame, first in _read_parquet(file) if _is_parquet(file) else [_read_text(file, options)]:
            if frame.width:
                frame = frame.with_columns(
                    pl.lit(unquote(value)).replace(_NO_PARTITION, None).alias(name)
                    for name, value in folders.items()
                    if name not in frame.columns
                )
                if (columns := columns or set(frame.columns)) != set(frame.columns):
                    raise ValueError(f"its files have different columns, from {file.name} on. Name one, or a glob.")
                yield frame, first if file == path else 1


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def _read_parquet(path: Path) -> Iterator[tuple[pl.DataFrame, int]]:
    return ((layouts.from_parquet(part.collect()), 1) for part in spool.slices(path))


def _read_text(path: Path, options: DataOptions) -> tuple[pl.DataFrame, int]:
    zipped = path.suffix.lower() == ".gz"
    inner = path.with_suffix("") if zipped else path
    suffix = inner.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods"):
        raise ValueError("save the sheet as CSV first.")
    encoding = "latin-1" if inner.name in layouts.LATIN_1 and options.encoding is None else options.encoding
    with (gzip.open if zipped else open)(path, "rt", encoding=encoding or "utf-8") as file:
        text = file.read().removeprefix("\ufeff")
    if not text.strip():
        return pl.DataFrame(), 1
    if suffix in (".jsonl", ".ndjson", ".json"):
        read = pl.read_json if text.lstrip().startswith("[") else pl.read_ndjson
        try:
            return read(text.encode(), infer_schema_length=None), 1
        except pl.exceptions.ComputeError as error:
            cause = "it is not strict JSON, which has no NaN, comments or trailing commas, or a field changes type"
            raise ValueError(f"{cause} ({str(error).splitlines()[0]}).") from None
    recognised, header, separator = _find_header(text, options)
    if (frame := layouts.from_text(inner, text, has_header=recognised > 0 and header == 0)) is not None:
        return frame, 1
    return layouts.from_typed_header(_read_separated(text, header, separator)), header + 2


def _find_header(text: str, options: DataOptions) -> tuple[int, int, str]:
    """The line that names most roles: how many it names, its position, and its separator."""
    lines, found = text[:1_000_000].split("\n")[:_HEADER_WITHIN], []
    for position, line in enumerate(lines):
        for separator in _SEPARATORS:
            cells = [cell for cell in next(csv.reader([line[:20_000]], delimiter=separator)) if cell]
            found.append((roles.recognised(cells, options), len(cells) > 1, -position, len(cells), separator))
    recognised, _, position, _, separator = max(found, key=lambda each: each[:4])
    return recognised, -position, separator


def _read_separated(text: str, header: int, separator: str) -> pl.DataFrame:
    """Every cell is read as text, so that ids such as 007 and NA stay as written."""
    frame = pl.read_csv(text.encode(), separator=separator, skip_lines=header, infer_schema=False)
    cells = []
    for at, name in enumerate(frame.columns):
        name, repeated, _ = (part.strip() for part in name.partition("_duplicated_"))  # Polars' mark for a repeat
        if name and repeated:
            raise ValueError(f'two columns are called "{name}".')
        if name:  # one with no name is a saved index or a trailing separator
            cells.append(pl.nth(at).str.strip_chars().replace("", None).alias(name))
    return frame.select(cells)
