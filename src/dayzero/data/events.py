"""The log: one checked table of who met what, when, and how it went."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Rows
from dayzero.base.log import Log, Tokens
from dayzero.base.settings import microseconds
from dayzero.base.tasks import TASKS, Task
from dayzero.base.units import DAY
from dayzero.data import rules, spool, tokens, values
from dayzero.data.log_kind import find_unignored
from dayzero.data.options import DataOptions
from dayzero.data.outcomes import read_outcomes
from dayzero.data.rules import Rule
from dayzero.data.tables import Table
from dayzero.data.times import as_datetime, clock, times

CONTEXT = "context:"
"""Marks context columns, which may be called anything, apart from the log's own."""
_CONTEXT_SAMPLE = 2_000_000  # rows
_LOCAL_TIME_LEAD = DAY * 15 // 24  # the farthest zone is 14 hours ahead of UTC, and clocks drift


@dataclass(frozen=True)
class Events:
    rows: spool.AnyFrame
    """user, item, time, known_at, value, row (its number in the source), the context columns, and perhaps type."""
    task: Task
    name: str
    understood: dict[str, str]
    """The source's column for each role."""
    columns: list[str]
    """All of the source's columns."""
    dropped: dict[str, int] = field(default_factory=dict)
    """How many of the source's rows were left out, by a phrase that says which."""

    @cached_property
    def frame(self) -> pl.DataFrame:
        """All the rows in memory. Code that must take a log of any size reads `rows`."""
        return self.rows if isinstance(self.rows, pl.DataFrame) else self.rows.lazy().collect()

    @property
    def has_times(self) -> bool:
        """Whether the source gave times. If not, those of actions are made up, and those of ratings are 0."""
        return "time" in self.understood

    @property
    def has_types(self) -> bool:
        return "type" in self.rows.columns

    def __len__(self) -> int:
        return len(self.rows)

    def mapped(self, change: Callable[[pl.LazyFrame], pl.LazyFrame]) -> "Events":
        """With a change that looks at each row alone."""
        return replace(self, rows=spool.mapped(self.rows, change))

    def filter(self, keep: pl.Expr) -> "Events":
        return self.mapped(lambda rows: rows.filter(keep))

    def where(self, keep: Array) -> "Events":
        """The rows that a mask marks."""
        parts = (part.filter("keep").drop("keep") for part in spool.beside(self.rows, keep=keep))
        return replace(self, rows=spool.remade(self.rows, parts))

    def slice(self, start: int, stop: int) -> "Events":
        return replace(self, rows=self.frame[start:stop])

    def parts(self) -> Iterator["Events"]:
        return (replace(self, rows=part) for part in spool.parts(self.rows))

    def in_order(self, *first: str) -> "Events":
        """By these columns, then in the order of folding.

        Ties go by content, so that the order of rows changes nothing. But where a pair's latest value stands, the
        order of writing is the only record of which that is.
        """
        order = [*first, "known_at", "user", "item"]
        if TASKS[self.task].is_timeline:
            details = [name for name in self.rows.columns if name == "type" or name.startswith(CONTEXT)]
            return replace(self, rows=self.rows.sort(*dict.fromkeys([*order, "value", "time", *details])))
        rows = self.rows.with_row_index("written").sort(*dict.fromkeys([*order, "time", "written"]))
        return replace(self, rows=rows).mapped(lambda rows: rows.drop("written"))


def pair_hash() -> pl.Expr:
    """A number for each pair of a user and an item."""
    return pl.struct("user", "item").hash()


def sample_of_pairs(events: Events, size: int) -> pl.DataFrame:
    """All the rows of some pairs, about `size` in all: pair, time and value."""
    one_in = len(events) // size + 1
    rows = events.rows.lazy().select("time", "value", pair=pair_hash())
    return rows.filter(pl.col("pair") % one_in == 0).collect()


def action_weights(frame: pl.DataFrame, weights: Mapping[str, float]) -> pl.Series:
    """What each row of a log of actions is worth."""
    if "type" not in frame.columns or not weights:
        return pl.ones(len(frame), pl.Float64, eager=True)
    return frame["type"].replace_strict(dict(weights), default=1.0, return_dtype=pl.Float64)


def as_log(frame: pl.DataFrame, user: Rows, item: Rows, context: Tokens) -> Log:
    return Log(
        user=user,
        item=item,
        time=frame["time"].to_numpy(writable=True),
        known_at=frame["known_at"].to_numpy(writable=True),
        value=frame["value"].to_numpy(writable=True),
        context=context,
        type=type_keys(frame["type"].to_list()) if "type" in frame.columns else np.zeros(len(frame), np.uint32),
    )


def weights_by_key(options: DataOptions) -> dict[int, float]:
    keys = type_keys(list(options.weights))
    return dict(zip(keys.tolist(), options.weights.values(), strict=True))


def type_keys(types: Sequence[str | None]) -> Array:
    """A stable key for each type of action, and 0 for none."""
    return np.fromiter(map(_type_key, types), np.uint32, len(types))


@lru_cache(maxsize=1024)
def _type_key(name: str | None) -> int:
    return 0 if name is None else tokens.keys([name], "type")[0]


def read_events(
    table: Table, task: Task, now: int | None = None, *, latest: int | None = None, drop_guests: bool = False
) -> Events:
    """Check a table of events.

    With `now`, rows that have no time happened then. Rows after `latest` are refused, by default those in the future.
    Rows with no user are refused too, unless `drop_guests`. Rows that fail a `keep` rule are left out, and a list of
    impressions adds a skip for each of its items, so only the column `row` says where an event came from.
    """
    understood = table.need_all(["user", "item"])
    table, dropped = _usable_rows(table, understood["user"] if drop_guests else None)
    outcome, value = read_outcomes(table, task, may_be_blank=now is not None and table.options.likes_only)
    if outcome:
        understood["rating" if task == "ratings" else "label"] = outcome
    understood |= {role: column for role in ("time", "known_at") if (column := table.find(role))}
    frame = read_pairs(table).hstack([value.alias("value")])
    frame = _dated(frame, table, understood, now, latest_allowed(latest))
    if table.options.likes_only and (column := find_unignored(table, "type")):
        understood["type"] = column
        frame = frame.hstack([read_types(table, column)])
    if "impressions" in table.options.columns and (column := table.find("impressions")):
        understood["impressions"] = column
        frame = _with_listed_skips(frame, values.id_lists(table, column), table.options)
    return Events(frame, task, table.name, understood, table.frame.columns, dropped)


def latest_allowed(latest: int | None) -> int:
    return clock() + _LOCAL_TIME_LEAD if latest is None else latest


def read_types(table: Table, column: str) -> pl.Series:
    cells = table.frame[column]
    if cells.dtype.is_nested():
        table.refuse(column, cells.is_not_null(), "is not a type of action. Give each row one word or number.")
    return values.as_text(cells).str.strip_chars().str.to_lowercase().replace("", None).alias("type")


def read_pairs(table: Table) -> pl.DataFrame:
    """user, item, time (null where absent), row and the context columns that are present."""
    needed = table.need_all(["user", "item"])
    time = table.find("time")
    columns = {
        "user": values.ids(table, needed["user"]),
        "item": values.ids(table, needed["item"]),
        "time": times(table, time) if time else pl.Series([None] * len(table.frame), dtype=pl.Int64),
        "row": table.numbers,
    }
    for name in table.options.context:
        if column := table.named(name):
            columns[CONTEXT + name] = table.frame[column]
    return pl.DataFrame(columns)


def context_table(frame: pl.DataFrame, name: str, options: DataOptions) -> Table:
    """The context columns of events or pairs, under their own names."""
    columns = [column.alias(column.name.removeprefix(CONTEXT)) for column in frame if column.name.startswith(CONTEXT)]
    return Table(pl.DataFrame(columns), name, frame["row"], options)


def context_sample(events: Events, options: DataOptions) -> Table:
    """The context columns of rows from all through a log, which settle their kinds."""
    rows = events.rows.lazy()
    sample = rows.gather_every(len(events) // _CONTEXT_SAMPLE + 1) if options.context else rows.clear()
    return context_table(sample.collect(), events.name, options)


def _usable_rows(table: Table, user: str | None) -> tuple[Table, dict[str, int]]:
    """Without the rows that fail a rule or are empty in the column `user`, and how many of each there were."""
    dropped = {}

    def keep(passing: pl.Series, phrase: str) -> Table:
        if passing.all():
            return table
        dropped[phrase] = len(passing) - int(passing.sum())
        return table.filter(passing)

    for text in table.options.keep:
        rule = Rule.parse(text, "--keep")
        if column := rule.column_in(table):
            table = keep(rule.keeps(table, column), f"that fail {text}")
    if user:
        table = keep(_is_filled(table.frame[user]), "with no user")
    return table, dropped


def _is_filled(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():
        return cells.fill_nan(None).is_not_null()
    if cells.dtype in (pl.String, pl.Categorical):
        return (cells != "").fill_null(False)
    return cells.is_not_null()


def _dated(frame: pl.DataFrame, table: Table, understood: dict[str, str], now: int | None, latest: int) -> pl.DataFrame:
    """With `time` and `known_at` for every row."""
    time = frame["time"]
    known_at = time + microseconds(table.options.label_delay) if table.options.label_delay else time
    if column := understood.get("time"):
        if now is None:
            table.refuse(column, time.is_null(), "is not a date. Every event needs a time.")
        _refuse_future(table, column, time, latest)
    if column := understood.get("known_at"):
        given = times(table, column)
        table.refuse(column, given < time, "is before the event's own time.")
        _refuse_future(table, column, given, latest)
        known_at = given.fill_null(known_at)
    if time.has_nulls():  # `zip_with` works on the columns themselves, where `fill_null` would plan a query
        known_at = known_at.zip_with(known_at.is_not_null(), pl.Series([now or 0] * len(time), dtype=pl.Int64))
        frame.replace_column(frame.get_column_index("time"), time.zip_with(time.is_not_null(), known_at))
    return frame.hstack([known_at.alias("known_at")])


def _refuse_future(table: Table, column: str, moments: pl.Series, latest: int) -> None:
    """One such row would make all else old, for every user."""
    if (moments.max() or 0) > latest:  # type: ignore[operator]
        limit = as_datetime(latest)
        keep = rules.hint("--keep", f"{column}<{limit:%Y-%m-%dT%H:%M}")
        problem = f"is in the future: the latest allowed is {limit:%Y-%m-%d %H:%M} UTC."
        table.refuse(column, moments > latest, f"{problem} Correct it, or fit with {keep}")


def _with_listed_skips(frame: pl.DataFrame, shown: pl.Series, options: DataOptions) -> pl.DataFrame:
    """A skip for each item that was shown with an event, just before that event.

    In a log with labels the chosen item gets one too, for `funnel` to join to its like and to any later steps.
    """
    skips = frame.with_columns(shown=shown).explode("shown").drop_nulls("shown")
    if options.likes_only:
        skips = skips.filter(pl.col("shown") != pl.col("item"))
    skips = skips.with_columns(item="shown", value=pl.lit(0, pl.Float32)).drop("shown", "type", strict=False)
    return pl.concat([skips, frame], how="diagonal").sort("row", maintain_order=True)
