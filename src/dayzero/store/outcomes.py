"""Read what was shown and what was clicked, summed for each model, experiment and user."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from dayzero.store import placements
from dayzero.store.database import Database

GROUPS = ("model", "experiment")
_AT_ONCE = 5000  # records
_WANTED = "placement IS NOT NULL AND time >= $1"
_ROW = pl.Schema(
    {
        "kind": pl.String,
        "user": pl.String,
        "item": pl.String,
        "time": pl.Int64,
        "value": pl.Float64,
        "type": pl.String,
        "placement": pl.String,
    }
)
TOTALS = (pl.sum("impressions", "clicks", "new"), pl.min("first"), pl.max("last", "on_offer"))


class Outcomes(NamedTuple):
    by_user: pl.DataFrame
    """model, experiment, user, impressions, clicks, new, first, last and on_offer."""
    items: pl.DataFrame
    """Each model, experiment and item."""
    since: int
    truncated: bool
    """Whether `since` is later than was asked, because of a limit on the records read."""


def read_outcomes(database: Database, since: int, most_records: int | None = None) -> Outcomes:
    """Of the impressions from a moment on. One that is still open counts as not clicked."""
    last, still_open = _open_impressions(database, since, most_records)
    start = 0 if most_records is None else max(last - most_records, 0)
    first_whole = max(since, _moment_of(database, start)) if start else since
    if len(still_open) == most_records:
        first_whole = max(first_whole, still_open["time"][-1] + 1)

    still_open = still_open.filter(pl.col("time") >= first_whole)
    by_user = [_summed(still_open)]
    items = [still_open.select(*GROUPS, "item")]
    for table in _closed_impressions(database, start, last, first_whole):
        by_user.append(_summed(table))
        items.append(table.select(*GROUPS, "item").unique())
        if sum(map(len, by_user[1:])) > len(by_user[0]):  # so that memory follows the users, and not the log
            by_user = [_summed(pl.concat(by_user))]
            items = [pl.concat(items).unique()]
    return Outcomes(_summed(pl.concat(by_user)), pl.concat(items).unique(), first_whole, first_whole > since)


def _moment_of(database: Database, number: int) -> int:
    """When the log was at about this record. Of what was shown earlier, only skips and late clicks come after it."""
    sql = "SELECT known_at FROM dayzero_log WHERE number > $1 AND placement IS NOT NULL ORDER BY number LIMIT 1"
    rows = database.query(sql, number)
    return rows[0][0] if rows else 0


def _open_impressions(database: Database, since: int, most: int | None) -> tuple[int, pl.DataFrame]:
    """The log's last number, and those that were open at that record, latest first.

    One statement reads both, so an impression that closes meanwhile is neither missed nor read twice.
    """
    limit = "" if most is None else f"LIMIT {most:d}"
    rows = database.query(
        "SELECT number, 'lapse', who, item, time, 0, NULL, placement "
        "FROM (SELECT coalesce(max(number), 0) AS number FROM dayzero_log) AS log_end "
        f"LEFT JOIN dayzero_open ON {_WANTED} ORDER BY time DESC {limit}",
        since,
    )
    return rows[0][0], _as_table([row[1:] for row in rows]).drop_nulls("user")


def _closed_impressions(database: Database, start: int, last: int, since: int) -> Iterator[pl.DataFrame]:
    """A short statement at a time, as a long one would keep `forget` from overwriting an SQLite file."""
    columns = "kind, who, item, time, value, type, placement"
    sql = f"SELECT {columns} FROM dayzero_log WHERE {_WANTED} AND number > $2 AND number <= $3"
    for after in range(start, last, _AT_ONCE):
        if rows := database.query(sql, since, after, min(after + _AT_ONCE, last)):
            yield _as_table(rows)


def _as_table(rows: list[Any]) -> pl.DataFrame:
    """A correction is the click of an impression that its lapse has counted."""
    table = pl.DataFrame(rows, _ROW, orient="row")
    table = table.with_columns(pl.col("placement").str.json_decode(placements.FIELDS)).unnest("placement")
    is_impression = pl.col("kind") != "correction"
    is_dislike = pl.col("dislikes").list.contains(pl.col("type")).fill_null(False)
    return table.with_columns(
        impressions=is_impression.cast(pl.Int64),
        clicks=((pl.col("value") > 0) & ~is_dislike).cast(pl.Int64),
        new=(is_impression & pl.col("new")).cast(pl.Int64),
        first="time",
        last="time",
    )


def _summed(table: pl.DataFrame) -> pl.DataFrame:
    return table.group_by(*GROUPS, "user").agg(*TOTALS)
