"""From other libraries' tables to a frame of plain columns: no objects, and no types that Polars cannot hold."""

import re
import struct
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl

from dayzero.data import nesting, roles, rows
from dayzero.data.options import DataOptions

_SAVED_INDEX = re.compile(r"__index_level_\d+__")
_OFFSET = ("+", "-")
_DAYS_IN_A_MONTH = 30  # as PostgreSQL and DuckDB count when they compare intervals
_PARQUET_INTERVAL = struct.Struct("<III")  # months, days and milliseconds


def as_frame(source: Any, options: DataOptions) -> pl.DataFrame:
    """Any table that is not a file."""
    if isinstance(source, list | tuple) and all(isinstance(row, Mapping) for row in source):
        return rows.from_rows(source, options)
    if isinstance(source, Mapping):
        if rows.is_row(source):
            return rows.from_rows([source], options)
        return _from_columns(source, options)
    if isinstance(source, Iterator) and not hasattr(source, "__arrow_c_stream__"):
        return as_frame(list(source), options)
    return with_plain_columns(_converted(source), options)


def _from_columns(source: Mapping[str, Any], options: DataOptions) -> pl.DataFrame:
    columns: dict[str, Any] = {}
    for name, cells in source.items():
        if isinstance(cells, list):
            columns |= {column.name: column for column in rows.from_cells(name, cells, options)}
        elif isinstance(cells, pl.Series):
            columns |= {column.name: column for column in _plain_columns(cells.alias(name), options)}
        else:
            columns[name] = cells
    return pl.DataFrame(columns, strict=False)


def _converted(source: Any) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame):
        return source
    if isinstance(source, pl.LazyFrame):
        return source.collect()
    if hasattr(source, "reset_index") and hasattr(source, "columns"):
        return _from_pandas(source)
    if hasattr(source, "__arrow_c_stream__") and not isinstance(source, pl.Series):
        import pyarrow as pa

        return from_arrow(pa.table(source))
    return pl.DataFrame(source, infer_schema_length=None, strict=False)


def _from_pandas(frame: Any) -> pl.DataFrame:
    import pandas as pd
    import pyarrow as pa

    if any(frame.index.names):  # ids in a named index
        frame = frame.reset_index(drop=bool(set(frame.index.names) & set(frame.columns)))
    arrays = []
    for _, column in frame.items():
        is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
        dtype = column.dtype.categories.dtype if is_categorical else column.dtype
        if isinstance(dtype, pd.PeriodDtype):
            column = column.astype(dtype).dt.to_timestamp()
        elif isinstance(dtype, pd.IntervalDtype):
            ranges = column.map(lambda bounds: f"{bounds.left}-{bounds.right}", na_action="ignore")
            column = ranges.astype("string")
        elif column.dtype == object and isinstance(next(iter(column.dropna()), None), uuid.UUID):
            column = column.astype("string")
        arrays.append(pa.array(column, from_pandas=True))
    return from_arrow(pa.table(arrays, names=[str(name) for name in frame.columns]))


def from_arrow(table: Any, intervals: Iterable[str] = ()) -> pl.DataFrame:
    """`intervals` are columns of Parquet's interval type, which Arrow gives as bytes."""
    import pyarrow as pa

    columns = []
    for position, field in enumerate(table.schema):
        cells = table.column(position)
        if field.name in intervals:
            parts = [cell and _PARQUET_INTERVAL.unpack(cell) for cell in cells.to_pylist()]
            column = _durations(parts, per_second=1e3)
        elif pa.types.is_interval(field.type):
            column = _durations(cells.to_pylist(), per_second=1e9)
        elif _is_from_pandas(field):
            column = _from_pandas(table.select([position]).to_pandas()).to_series()
        else:
            column = pl.Series(cells.cast(_in_utc(field.type)))
        columns.append(column.alias(field.name))
    return pl.DataFrame(columns)


def polars_can_read(schema: Any) -> bool:
    """Whether an Arrow schema has no column that `from_arrow` must convert."""
    return not any(_is_from_pandas(field) or _in_utc(field.type) != field.type for field in schema)


def _is_from_pandas(field: Any) -> bool:
    """Periods and intervals. Until pandas has registered them, only the field's metadata names them."""
    unregistered = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    return getattr(field.type, "extension_name", unregistered).startswith("pandas.")


def _in_utc(dtype: Any) -> Any:
    """An Arrow type without fixed offsets such as +05:30, as Polars knows only named zones."""
    import pyarrow as pa

    if pa.types.is_timestamp(dtype) and (dtype.tz or "").startswith(_OFFSET):
        return pa.timestamp(dtype.unit, "UTC")
    if pa.types.is_struct(dtype):
        return pa.struct([field.with_type(_in_utc(field.type)) for field in dtype])
    if pa.types.is_list(dtype):
        return pa.list_(dtype.value_field.with_type(_in_utc(dtype.value_type)))
    return dtype


def _durations(intervals: list[Any], per_second: float) -> pl.Series:
    """From months, days, and the rest in the given unit."""

    def microseconds(months: int, days: int, rest: int) -> int:
        return round(((months * _DAYS_IN_A_MONTH + days) * 86_400 + rest / per_second) * 1e6)

    lengths = [each and microseconds(*each) for each in intervals]
    return pl.Series(lengths, dtype=pl.Int64).cast(pl.Duration("us"))


def with_plain_columns(frame: pl.DataFrame, options: DataOptions) -> pl.DataFrame:
    """With objects as parent.child columns, UUIDs as text, and no index that pandas saved."""
    if all(_is_plain(name, dtype) for name, dtype in zip(frame.columns, frame.dtypes, strict=True)):
        return frame
    return pl.DataFrame([plain for column in frame for plain in _plain_columns(column, options)])


def _is_plain(name: str, dtype: pl.DataType) -> bool:
    is_odd = isinstance(dtype, pl.Struct | pl.Map | pl.BaseExtension | pl.Binary | pl.Object)
    lists_bytes = isinstance(dtype, pl.List) and dtype.inner == pl.Binary
    return not (is_odd or lists_bytes or _SAVED_INDEX.fullmatch(name))


def _plain_columns(column: pl.Series, options: DataOptions) -> Iterator[pl.Series]:
    name = column.name
    if _SAVED_INDEX.fullmatch(name):
        return
    if isinstance(column.dtype, pl.BaseExtension):
        yield from _plain_columns(column.ext.storage(), options)
    elif isinstance(column.dtype, pl.Struct | pl.Map) and roles.chosen_kind(name, options) == "ignore":
        yield pl.Series(name, [None] * len(column))
    elif isinstance(column.dtype, pl.Struct):
        for child in column.struct.unnest():
            yield from _plain_columns(child.alias(f"{name}.{child.name}"), options)
    elif isinstance(column.dtype, pl.Map):
        yield from rows.from_cells(name, [cell or {} for cell in column.to_list()], options)
    elif column.dtype == pl.List(pl.Binary) and _holds_uuids(column.explode()):
        yield column.list.eval(_uuid_text(pl.element()))
    elif column.dtype == pl.Binary and _holds_uuids(column):
        yield column.to_frame().select(_uuid_text(pl.first())).to_series()
    elif column.dtype == pl.Object and all(isinstance(cell, uuid.UUID | None) for cell in column):
        yield pl.Series(name, [cell and str(cell) for cell in column], pl.String)
    else:
        yield column


def _holds_uuids(column: pl.Series) -> bool:
    return (column.bin.size() == 16).all()


def _uuid_text(cells: pl.Expr) -> pl.Expr:
    return cells.bin.encode("hex").str.replace(r"^(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")


def stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """End to end. Columns that some lack are null there, and types are widened to fit all."""
    if len(frames) == 1:
        return frames[0]
    columns = [column for frame in frames for column in frame]
    names = {column.name for column in columns}
    nesting.check_sparsity(sum(map(len, frames)), len(names), sum(map(len, columns)))
    filled = [column for column in columns if column.dtype != pl.Null]
    scalars = {column.name for column in filled if not column.dtype.is_nested()}
    return pl.concat([_lists_as_text(frame, scalars) for frame in frames], how="diagonal_relaxed")


def _lists_as_text(frame: pl.DataFrame, names: set[str]) -> pl.DataFrame:
    lists = [column for column in frame if column.dtype == pl.List and column.name in names]
    return frame.with_columns(map(rows.list_as_text, lists)) if lists else frame
