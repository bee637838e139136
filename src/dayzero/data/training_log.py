"""Read the whole log that a model is to learn from, and settle what no part of it can show alone."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from dayzero.base.tasks import log_kind
from dayzero.data import funnel, rules, spool, timeless
from dayzero.data.events import Events, read_events
from dayzero.data.log_kind import settled_options, task_of
from dayzero.data.options import DataOptions
from dayzero.data.rating_codes import refuse_codes
from dayzero.data.rules import Rule
from dayzero.data.streaming import long_parts
from dayzero.data.tables import Source, Table
from dayzero.errors import InputError
from dayzero.runtime.temporary import TempFolder

_ORDER_IN_WORDS: dict[timeless.Order, str] = {
    "rows": "the order of its rows stands in for them",
    "rows of each user": "the order of each user's rows stands in for them",
    "random": "as its rows are sorted, they were put in a random order",
}


class TrainingLog(NamedTuple):
    events: Events
    options: DataOptions
    """With what the log showed filled in."""
    notes: list[str]
    """What was done to the rows, for the summary."""


def read_training_log(source: Source, options: DataOptions, temp: TempFolder) -> TrainingLog:
    events, options = _read_parts(source, options, temp)
    kind = log_kind(events.task, options.likes_only)
    if kind == "ratings":
        refuse_codes(events, options)
    if kind == "actions" and not events.has_times:
        order = timeless.order_of(events)
        note = f"The log has no times: {_ORDER_IN_WORDS[order]}."
        return TrainingLog(timeless.with_made_up_times(events, order), options, [note])
    return joined_if_funnel(TrainingLog(events, options, []))


def joined_if_funnel(log: TrainingLog) -> TrainingLog:
    events, options, notes = log
    if log_kind(events.task, options.likes_only) != "impressions":
        return log
    if not (funnel.is_funnel(events) if options.funnel is None else options.funnel):
        return log
    impressions = funnel.join_steps(events)
    if len(impressions) < len(events):
        note = (
            f"The rows are steps of a funnel: {len(events):,} were joined into {len(impressions):,} impressions. "
            "If each row is an impression of its own: --no-funnel"
        )
        notes = [*notes, note]
    return TrainingLog(impressions, options.model_copy(update={"funnel": True}), notes)


def _read_parts(source: Source, options: DataOptions, temp: TempFolder) -> tuple[Events, DataOptions]:
    tables = long_parts(source, "events", options, temp)
    head = next(tables)
    options = settled_options(head)
    head = replace(head, options=options)
    first = read_events(head, task_of(head), drop_guests=True)
    _check_context(head, first)
    is_impressions = log_kind(first.task, options.likes_only) == "impressions"
    if is_impressions and options.funnel is None and funnel.skips_are_views(head, first):
        options = options.model_copy(update={"funnel": True})
    dropped = Counter(first.dropped)

    def later_frames() -> Iterator[pl.DataFrame]:
        for table in tables:
            part = read_events(replace(table, options=options), first.task, drop_guests=True)
            dropped.update(part.dropped)
            yield part.frame

    rows = spool.gathered(itertools.chain([first.frame], later_frames()), temp)
    events = replace(first, rows=rows, dropped=dict(dropped))
    _check_rules_match(head, events)
    return events, _without_rules_on_time(options, head)


def _without_rules_on_time(options: DataOptions, table: Table) -> DataOptions:
    """Such a rule is about this log alone. Saved with the model, an upper limit would drop every later event."""
    times = {table.find("time"), table.find("known_at")}
    lasting = tuple(text for text in options.keep if Rule.parse(text, "--keep").column_in(table) not in times)
    return options.model_copy(update={"keep": lasting})


def _check_context(table: Table, events: Events) -> None:
    outcomes = [events.understood.get(role) for role in ("label", "rating", "known_at")]
    for name in table.options.context:
        if (column := table.named(name)) in outcomes:
            raise InputError(f'{table.name}: "{column}" is part of the outcome, so it cannot be --context.')


def _check_rules_match(head: Table, events: Events) -> None:
    """A rule that no row passes is most often misspelled, so the column's real values are shown."""
    options = head.options
    if not events:
        for rule in (Rule.parse(text, "--keep") for text in options.keep):
            if (column := rule.column_in(head)) and not rule.keeps(head, column).any():
                raise InputError(_no_match(head, rule, column))
        raise InputError(f"{events.name} has only rows {' or '.join(events.dropped)}.")
    if options.positive and not events.rows.lazy().select(pl.max("value")).collect().item():
        column = events.understood["label"]
        problem = _no_match(head, Rule.parse(options.positive, "--positive"), column)
        raise InputError(f"{problem} Try {rules.positive_hint(head.frame[column])}")


def _no_match(table: Table, rule: Rule, column: str) -> str:
    found = ", ".join(rules.commonest_values(table.frame[column]))
    return f"{table.name}: no row passes {rules.hint(rule.option, rule.text)}. {column} holds: {found}."
