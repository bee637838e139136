"""From a file's bytes to a frame: Parquet, JSON Lines, and separated text as people save it."""

import csv
import gzip
from pathlib import Path

import polars as pl

from dayzero.data import layouts, roles
from dayzero.data.options import DataOptions

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # lines


def read_path(path: Path, options: DataOptions) -> tuple[pl.DataFrame, int]:
    """The rows of a file, or of every file in a folder, and the number of the first."""
    if not path.is_dir():
        return _read_file(path, options)
    files = [each for each in sorted(path.iterdir()) if each.is_file() and not each.name.startswith((".", "_"))]
    frames = [frame for frame, _ in (_read_file(file, options) for file in files) if frame.width]
    if len({frozenset(frame.columns) for frame in frames}) > 1:
        raise ValueError("it is a folder whose files have different columns. Name one file.")
    return pl.concat(frames or [pl.DataFrame()], how="diagonal_relaxed"), 1


def _read_file(path: Path, options: DataOptions) -> tuple[pl.DataFrame, int]:
    zipped = path.suffix.lower() == ".gz"
    inner = path.with_suffix("") if zipped else path
    suffix = inner.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return layouts.from_parquet(pl.read_parquet(path, glob=False)), 1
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
    return _read_separated(text, header, separator), header + 2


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
