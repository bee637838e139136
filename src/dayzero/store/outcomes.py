"""Read what was shown and what was clicked, summed for each model, experiment and user."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from dayzero.store import log, placements
from dayzero.store.database import Database

GROUPS = ("model", "experiment")
_AT_ONCE = 5000  # records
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
    last = log.last_number(database)
    start = 0 if most_records is None else max(last - most_records, 0)
    first_whole = max(since, _moment_of(database, start)) if start else since

    by_user = [_summed(_as_table([]))]
    items = [_as_table([]).select(*GROUPS, "item")]
    for rows in filter(len, _pages(database, start, last, first_whole, most_records)):
        table = _as_table(rows)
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


def _pages(database: Database, start: int, last: int, since: int, most_open: int | None) -> Iterator[list[Any]]:
    """Open impressions come first, so one that closes meanwhile is not read twice."""
    wanted = "placement IS NOT NULL AND time >= $1"
    limit = "" if most_open is None else f"ORDER BY closes DESC LIMIT {most_open}"
    yield database.query(
        f"SELECT 'lapse', who, item, time, 0, NULL, placement FROM dayzero_open WHERE {wanted} {limit}", since
    )
    columns = "kind, who, item, time, value, type, placement"
    sql = f"SELECT {columns} FROM dayzero_log WHERE {wanted} AND number > $2 AND number <= $3"
    for after in range(start, last, _AT_ONCE):
        yield database.query(sql, since, after, min(after + _AT_ONCE, last))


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
