"""From files to frames: Parquet, Delta Lake, workbooks, JSON Lines and separated text."""

import functools
import gzip
import io
import itertools
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from dayzero.data import frames, layouts, locations, rows, separated, spool
from dayzero.data.options import DataOptions
from dayzero.errors import import_extra

BLOCK_CHARACTERS = 2**24
MOST_EXPANSION = 100
"""How many times its packed size a gzip file or a workbook may unpack to, once past `_FREE_BYTES`."""
_FREE_BYTES = 16_000_000
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_FENCE = re.compile(r"^```\w*$", re.MULTILINE)
_JSON = (".jsonl", ".ndjson", ".json")
_TRANSACTION_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}

Numbered = tuple[pl.DataFrame, int]
"""Rows, and the number in its file of the file's first row."""


def read_path(path: Path, options: DataOptions) -> Iterator[tuple[pl.DataFrame, int]]:
    """The rows in one part, or several if they are many, each with the number of its first."""
    held: list[pl.DataFrame] = []
    held_rows = 0
    number = 0
    for frame, first in _frames(path, options):
        held.append(frame)
        held_rows += len(frame)
        number = number or first
        # A part waits until the next is as large, as a few rows alone might not show how times are spelled.
        if len(held) > 1 and held_rows >= 2 * spool.PART_ROWS:
            rest = frames.stacked(held)
            while len(rest) >= 2 * spool.PART_ROWS:
                yield rest[: spool.PART_ROWS], number
                rest = rest[spool.PART_ROWS :]
                number += spool.PART_ROWS
            held = [rest]
            held_rows = len(rest)
    yield frames.stacked(held or [pl.DataFrame()]), number or 1


def _frames(path: Path, options: DataOptions) -> Iterator[Numbered]:
    """Among several files, rows are numbered through all of them, and a folder such as day=5 is a column."""
    if (path / "_delta_log").is_dir():
        yield from _read_delta(path, options)
        return
    files = locations.files_of(path)
    if files != [path]:
        _check_folder(path, files)
    first_columns: set[str] = set()
    for file in files:
        folders = locations.partitions(path, file)
        filled = ((frame, first) for frame, first in _read_file(file, options) if frame.width)
        for position, (frame, first) in enumerate(filled):
            frame = _with_partitions(frame, folders)
            columns = {name.partition(".")[0] for name in frame.columns}  # an object's keys may differ
            first_columns = first_columns or columns
            if position == 0 and columns != first_columns:
                raise ValueError(f"its files have different columns, from {file.name} on. Name one, or a glob.")
            yield frame, first if file == path else 1


def _with_partitions(frame: pl.DataFrame, folders: dict[str, str]) -> pl.DataFrame:
    for name, value in folders.items():
        if name not in frame.columns:
            cell = None if value == _NO_PARTITION else value
            frame = frame.with_columns(pl.lit(cell, pl.String).alias(name))
    return frame


def _check_folder(path: Path, files: list[Path]) -> None:
    """Refuse files among which some may be copies, or rows that a table has removed."""
    for folder in files[0].absolute().parents if files else ():
        for marker, system in _TRANSACTION_LOGS.items():
            if any(folder.glob(marker)):
                way_out = "Give the table's own folder" if marker == "_delta_log" else "Export it as Parquet"
                raise ValueError(f"only the {system} table's log says which of these files are live. {way_out}.")
    if path.is_dir() and len({len(file.parts) for file in files}) > 1:
        way_out = "Say which to read with a glob, such as '*.parquet'."
        raise ValueError(f"it holds files at different depths. {way_out}")


def _read_file(path: Path, options: DataOptions) -> Iterator[Numbered]:
    if _is_parquet(path):
        parts = (frames.with_plain_columns(part, options) for part in _parquet_parts(path))
        return ((layouts.from_parquet(part), 1) for part in parts)
    if path.suffix.lower() in _WORKBOOKS:
        return iter([_read_workbook(path, options)])
    return _read_text(path, options)


def _is_parquet(path: Path) -> bool:
    """By its first bytes too, as Hive and Athena give their files other names."""
    if path.suffix.lower() in (".parquet", ".pq"):
        return True
    if not path.is_file():  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _parquet_parts(path: Path) -> Iterator[pl.DataFrame]:
    import pyarrow as pa
    import pyarrow.parquet

    with path.open("rb") as opened:
        file = pyarrow.parquet.ParquetFile(opened)
        intervals = [column.path for column in file.schema if column.converted_type == "INTERVAL"]
        if not intervals and frames.polars_can_read(file.schema_arrow):
            yield from (part.collect() for part in spool.slices(path))
            return
        for batch in file.iter_batches(spool.PART_ROWS):
            yield frames.from_arrow(pa.Table.from_batches([batch]), intervals)


def _read_delta(path: Path, options: DataOptions) -> Iterator[Numbered]:
    library = import_extra("deltalake", "delta")
    try:
        live_rows = pl.scan_delta(str(path.absolute()))
        for frame in live_rows.collect_batches(chunk_size=spool.PART_ROWS):
            yield frames.with_plain_columns(frame, options), 1
    except library.exceptions.DeltaError as error:
        raise ValueError(str(error)) from None


def _read_workbook(path: Path, options: DataOptions) -> Numbered:
    """The sheet whose header names most roles, with every cell as the text that a CSV file would hold."""
    import fastexcel

    packed = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            _check_expansion(sum(member.file_size for member in archive.infolist()), packed)
    try:
        book = fastexcel.read_excel(path)
        load = functools.partial(book.load_sheet, header_row=None, skip_rows=0, dtypes="string")
        loaded = map(load, book.sheet_names)
        sheets = {sheet.name: sheet.to_polars() for sheet in loaded if sheet.height}
    except fastexcel.FastExcelError as error:
        raise ValueError(str(error)) from None
    if not sheets:
        return pl.DataFrame(), 1
    headers = {name: separated.header_among(cells, options) for name, cells in sheets.items()}
    most = max(header.roles for header in headers.values())
    name, *others = (name for name, header in headers.items() if header.roles == most)
    if others:
        way_out = "Save one as its own file."
        raise ValueError(f'its sheets "{name}" and "{others[0]}" could each be the table. {way_out}')
    line = headers[name].line
    return separated.named(sheets[name][line + 1 :], sheets[name].row(line)), line + 2


def _read_text(path: Path, options: DataOptions) -> Iterator[Numbered]:
    inner = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    encoding = options.encoding or layouts.encoding_of(inner.name)
    rest = _blocks(path, encoding, is_gzip=inner != path)
    start = next(rest, "").removeprefix("\ufeff")
    if start.startswith("```"):  # a closing fence would become a row
        start = _FENCE.sub("", start)
    if not start or start.isspace():
        return iter(())
    blocks = itertools.chain([start], rest)
    opening = start[:10_000].lstrip()
    if inner.suffix.lower() in _JSON or opening.startswith('{"'):
        return ((frame, 1) for frame in rows.from_json(blocks, opening.startswith("["), options))
    header = separated.find_header(start, options)
    has_header = header.roles > 0 and header.line == 0
    if not has_header and (read := layouts.reader_of(inner.name, start)):
        return ((frame, 1) for frame in read(blocks))
    parts = map(layouts.from_typed_header, separated.read_separated(blocks, header))
    return ((frame, header.line + 2) for frame in parts)


def _blocks(path: Path, encoding: str, is_gzip: bool) -> Iterator[str]:
    """A file's text in blocks of whole lines."""
    with path.open("rb") as packed:
        unpacked = gzip.GzipFile(fileobj=packed) if is_gzip else packed
        with io.TextIOWrapper(unpacked, encoding) as file:
            held = ""
            while text := file.read(BLOCK_CHARACTERS):
                if is_gzip:
                    _check_expansion(unpacked.tell(), packed.tell())
                end = text.rfind("\n") + 1 if len(text) == BLOCK_CHARACTERS else len(text)
                if end:
                    yield held + text[:end]
                    held = ""
                held += text[end:]
            if held:
                yield held


def _check_expansion(unpacked: int, packed: int) -> None:
    if unpacked > max(_FREE_BYTES, MOST_EXPANSION * packed):
        raise ValueError(
            f"it unpacks to over {MOST_EXPANSION} times its size, which is the limit. "
            "If it really is that large, give it as a plain file."
        )
