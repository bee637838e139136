"""The log: one checked table of who was shown what, when, and how it went."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Rows
from dayzero.base.log import Log, Tokens
from dayzero.base.settings import microseconds
from dayzero.base.tasks import Task
from dayzero.data import spool, tokens, values
from dayzero.data.options import DataOptions
from dayzero.data.tables import Table
from dayzero.data.times import times
from dayzero.errors import InputError

CONTEXT = "context:"
"""Marks context columns, which may be called anything, apart from the log's own."""


@dataclass(frozen=True)
class Events:
    rows: spool.AnyFrame
    """user, item, time, known_at, value, row (its number in the source), and the context columns."""
    task: Task
    name: str
    understood: dict[str, str]
    """The source's column for each role."""
    columns: list[str]
    """All of the source's columns."""

    @cached_property
    def frame(self) -> pl.DataFrame:
        """All the rows in memory. Code that must take a log of any size reads `rows`."""
        return self.rows if isinstance(self.rows, pl.DataFrame) else self.rows.lazy().collect()

    def __len__(self) -> int:
        return len(self.rows)

    def filter(self, keep: pl.Expr) -> "Events":
        return replace(self, rows=spool.mapped(self.rows, lambda rows: rows.filter(keep)))

    def slice(self, start: int, stop: int) -> "Events":
        return replace(self, rows=self.frame[start:stop])

    def parts(self) -> Iterator["Events"]:
        return (replace(self, rows=part) for part in spool.parts(self.rows))

    def in_order(self, *first: str) -> "Events":
        """By these columns, then in the order of folding. Ties go by content, so the order of rows changes nothing."""
        context = [name for name in self.rows.columns if name.startswith(CONTEXT)]
        order = dict.fromkeys([*first, "known_at", "user", "item", "value", "time", *context])
        return replace(self, rows=self.rows.sort(*order))


def as_log(frame: pl.DataFrame, user: Rows, item: Rows, context: Tokens) -> Log:
    time, known_at, value = (frame[name].to_numpy(writable=True) for name in ("time", "known_at", "value"))
    types = type_keys(frame["type"]) if "type" in frame.columns else np.zeros(len(frame), np.uint32)
    return Log(user, item, time, known_at, value, context, types)


def type_keys(types: pl.Series) -> Array:
    """A stable key for each type of action, and 0 for none."""
    return np.where(types.is_null(), np.uint32(0), tokens.keys(types.fill_null(""), "type"))


def task_of(table: Table) -> Task:
    """A label makes an engagement task, and a rating without a label makes a rating task."""
    options = table.options
    if options.positive or options.likes_only or "label" in options.columns:
        return "engagement"
    if "rating" in options.columns or (table.find("rating") and not table.named("label")):
        return "ratings"
    return "engagement"


def read_events(table: Table, task: Task, now: int | None = None) -> Events:
    """Check a table of events. With `now`, rows that have no time happened then. Likes only drops skips."""
    understood = {"user": table.need("user"), "item": table.need("item")}
    understood["rating" if task == "ratings" else "label"], value = _outcomes(table, task)
    if now is None and task == "engagement":
        table.need("time")
    frame = read_pairs(table)
    time = frame["time"]
    known_at = time + microseconds(table.options.label_delay) if table.options.label_delay else time
    if column := table.find("time"):
        understood["time"] = column
        if now is None:
            table.refuse(column, time.is_null(), "is not a date. Every event needs a time.")
    if column := table.find("known_at"):
        understood["known_at"] = column
        given = times(table, column)
        table.refuse(column, given < time, "is before the event's own time.")
        known_at = given.fill_null(known_at)
    if time.has_nulls():
        known_at = known_at.fill_null(now or 0)
        frame = frame.with_columns(time.fill_null(known_at))
    frame = frame.hstack([value.alias("value"), known_at.alias("known_at")])
    if table.options.likes_only:
        frame = frame.filter(pl.col("value") == 1)
    return Events(frame, task, table.name, understood, table.frame.columns)


def read_log(table: Table) -> Events:
    """Check the events that a model is to learn from."""
    if table.frame.is_empty():
        raise InputError(f"{table.name} has no rows.")
    events = read_events(table, task_of(table))
    for name in table.options.context:
        column = table.named(name) or table.lacks(name, "Check --context.")
        if column in [events.understood.get(role) for role in ("label", "rating", "known_at")]:
            raise InputError(f'{table.name}: "{column}" is part of the outcome, so it cannot be --context.')
    return events


def read_pairs(table: Table) -> pl.DataFrame:
    """user, item, time (null where absent), row and the context columns that are present."""
    time = table.find("time")
    context = {name: table.named(name) for name in table.options.context}
    return pl.DataFrame(
        {
            "user": values.ids(table, table.need("user")),
            "item": values.ids(table, table.need("item")),
            "time": times(table, time) if time else pl.repeat(None, len(table.frame), dtype=pl.Int64, eager=True),
            "row": table.numbers,
        }
        | {CONTEXT + name: table.frame[column] for name, column in context.items() if column}
    )


def context_table(frame: pl.DataFrame, name: str, options: DataOptions) -> Table:
    """The context columns of events or pairs, under their own names."""
    columns = [column.alias(column.name.removeprefix(CONTEXT)) for column in frame if column.name.startswith(CONTEXT)]
    return Table(pl.DataFrame(columns), name, frame["row"], options)


def _outcomes(table: Table, task: Task) -> tuple[str, pl.Series]:
    """The outcome's column and its values."""
    if task == "ratings":
        column = table.need("rating")
        ratings = values.floats(table, column).cast(pl.Float32)
        table.refuse(column, ~ratings.is_finite().fill_null(False), "is not a rating. Each must be a number.")
        return column, ratings
    if rule := table.options.positive:
        name = values.parse_rule(rule)[0]
        if found := table.named(name):
            return found, values.labels_by_rule(table, found, rule)
        if not table.named("label"):
            table.lacks(name, "Check --positive.")
    if found := table.find("label"):
        return found, values.labels(table, found)
    if table.options.likes_only:
        return "(every row is a like)", pl.ones(len(table.frame), pl.Float32, eager=True)
    two_valued = ", ".join(column.name for column in table.frame if column.drop_nulls().n_unique() == 2)
    return table.lacks(
        table.options.columns.get("label", "label"),
        f"Columns with two values: {two_valued or 'none'}. Name the label with --column label=NAME, "
        "make one with --positive, or use --likes-only if every row is a like.",
    )
