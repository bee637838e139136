"""Tables out: Parquet, JSON Lines or CSV, by the file's ending."""

from collections.abc import Iterable
from pathlib import Path
from typing import IO

import polars as pl
import polars.selectors as cs
from polars.io.plugins import register_io_source

from dayzero.base.files import PathLike, replacing

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[-+]?[\d.,]+([eE][-+]?\d+)?$"


def write_table(blocks: Iterable[pl.DataFrame], path: PathLike) -> None:
    """Write one or more blocks of rows, holding one at a time."""
    suffix = Path(path).suffix.lower()
    blocks = iter(blocks)
    with replacing(path) as draft, draft.open("wb") as file:
        if suffix in (".parquet", ".pq"):
            first = next(blocks)
            rest = register_io_source(lambda *_: blocks, schema=first.schema)
            pl.concat([first.lazy(), rest]).sink_parquet(file)
        elif suffix in (".jsonl", ".ndjson", ".json"):
            for block in blocks:
                _without_bytes(block).write_ndjson(file)
        else:
            write_csv(blocks, file, "\t" if suffix == ".tsv" else ",")


def write_csv(blocks: Iterable[pl.DataFrame], file: IO[bytes], separator: str = ",") -> None:
    for number, block in enumerate(blocks):
        nested = [column for column in block if column.dtype.is_nested() or column.dtype == pl.Duration]
        block = _without_bytes(block).with_columns(map(_spelled, nested))
        text = cs.string(include_categorical=True).cast(pl.String)
        block = block.with_columns(_as_plain_text(text).name.keep())
        names = pl.lit(pl.Series(block.columns))
        block.columns = pl.select(_as_plain_text(names)).to_series().to_list()
        file.write(block.write_csv(separator=separator, include_header=number == 0).encode())


def _spelled(column: pl.Series) -> pl.Series:
    cells = [None if cell is None else str(cell) for cell in column.to_list()]
    return pl.Series(column.name, cells, pl.String)


def _without_bytes(block: pl.DataFrame) -> pl.DataFrame:
    return block.with_columns(cs.binary().cast(pl.String, strict=False))


def _as_plain_text(text: pl.Expr) -> pl.Expr:
    """A spreadsheet runs a cell that starts like a formula. An apostrophe before it keeps it text."""
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return pl.when(is_formula).then("'" + text).otherwise(text)
