"""Feature preparation that the peers share. A column's kind is inferred from its values."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from benchmarks.feeds.tasks import Task

BUCKETS = 10


def columns(table: pl.DataFrame, *kinds: str) -> list[str]:
    """The feature columns of these kinds: text, category, tags or number."""
    return [column.name for column in table.drop("user", "item", strict=False) if _kind(column) in kinds]


def _kind(column: pl.Series) -> str:
    if column.dtype == pl.List:
        return "tags"
    if column.dtype.is_numeric():
        return "number"
    if column.dtype == pl.String and (column.str.contains(" ").mean() or 0) > 0.5:
        return "text"
    return "category"


def side_table(task: Task, key: str) -> tuple[pl.DataFrame, np.ndarray]:
    """The "user" or "item" table, with a row for every id in the log, and each event's row in it."""
    table = task.items if key == "item" else task.users
    logged = task.events.select(key).unique(maintain_order=True)
    table = logged if table is None else pl.concat([table, logged.join(table, key, how="anti")], how="diagonal")
    return table, task.events[key].cast(pl.Enum(table[key])).to_physical().to_numpy().astype(np.int64)


def positions(ids: pl.Series) -> dict[str, int]:
    """Each id's row number."""
    return {name: row for row, name in enumerate(ids)}


def rows_of(ids: Sequence[str], rows: dict[str, int]) -> np.ndarray:
    """Look the ids up in the result of `positions`."""
    return np.fromiter(map(rows.__getitem__, ids), np.intp, len(ids))


def words(table: pl.DataFrame) -> pl.Series:
    """Each row's distinct lower-case words, over all text columns."""
    found = [pl.col(name).str.to_lowercase().str.extract_all(r"\w\w+") for name in columns(table, "text")]
    return _joined(table, found)


def attributes(table: pl.DataFrame) -> pl.Series:
    """Each row's categories, tags and number buckets, as `column=value` tokens."""
    found = []
    for name in columns(table, "category", "tags", "number"):
        values = pl.col(name)
        if _kind(table[name]) == "number":
            values = (values.rank("min") - 1) * BUCKETS // values.count()
        if _kind(table[name]) != "tags":
            values = pl.concat_list(values)
        found.append(values.list.eval(f"{name}=" + pl.element().drop_nulls().cast(pl.String)))
    return _joined(table, found)


def tokens(table: pl.DataFrame) -> pl.Series:
    """Each row's attributes, then its words."""
    return attributes(table).list.concat(words(table))


def _joined(table: pl.DataFrame, lists: list[pl.Expr]) -> pl.Series:
    if not lists:
        return pl.Series([[]], dtype=pl.List(pl.String)).new_from_index(0, len(table))
    joined = pl.concat_list(part.fill_null([]) for part in lists)
    return table.select(joined.list.unique(maintain_order=True)).to_series()


def padded_codes(lists: pl.Series, width: int) -> np.ndarray:
    """Number the first `width` values of each list from 1, with 0 as padding: [rows, at most width]."""
    width = max(1, min(width, lists.list.len().max() or 0))
    flat = pl.concat([lists.list.get(slot, null_on_oob=True) for slot in range(width)])
    return np.ascontiguousarray(flat.rank("dense").fill_null(0).to_numpy().reshape(width, -1).T, np.int64)


def best_first(item_ids: list[str], scores: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The ids and their scores, from the highest score down."""
    order = np.argsort(-scores)
    return [item_ids[position] for position in order.tolist()], scores[order]
