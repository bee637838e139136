"""Divide a log into what a model may learn from and what it is tested on."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import polars as pl

from dayzero.base.arrays import Array
from dayzero.base.tasks import TASKS
from dayzero.data import funnel, spool, timeless
from dayzero.data.dataset import Dataset, consistent
from dayzero.data.entities import Entities
from dayzero.data.events import Events, read_events, read_pairs
from dayzero.data.streaming import read_in_parts
from dayzero.data.tables import Source, Table
from dayzero.data.times import Moment, as_datetime
from dayzero.errors import InputError
from dayzero.runtime.temporary import TempFolder
from dayzero.training.selection import moment_in

TEST_SHARE = 0.2
MOST_MEASURED = 2**22  # test rows
_FEWEST_RATINGS = 5
_PAIR = ["user", "item"]


@dataclass(frozen=True)
class Split:
    known: Dataset
    """All that the model is fitted on."""
    test: Events
    """In the order of the source's rows."""
    later: Events | None
    """Events that are replayed during the test, in the order of folding. With actions, skips too."""
    protocol: str

    @property
    def later_events(self) -> Events | None:
        """The later events that count as such: a log of actions does not count its skips."""
        if self.later and self.known.kind == "actions":
            return self.later.filter(pl.col("value") == 1)
        return self.later

    def without_features(self) -> "Split":
        """Only fitting reads the features of users and items, and they may be large."""

        def bare(entities: Entities) -> Entities:
            return replace(entities, features=replace(entities.features, frame=pl.DataFrame()))

        return replace(self, known=replace(self.known, items=bare(self.known.items), users=bare(self.known.users)))


def split(data: Dataset, test_from: Moment | None, test: Source | None, temp: TempFolder | None = None) -> Split:
    """At a time, or by a table of test rows. With neither, the latest rows are the test."""
    if test is not None and test_from is not None:
        raise InputError("Give --test or --test-from, not both.")
    if test_from is not None:
        return at_time(data, moment_in(data, test_from, "--test-from"))

    is_timeline = TASKS[data.events.task].is_timeline
    if test is None:
        return at_time(data, _default_cut(data.events)) if is_timeline else _held_out_ratings(data)

    read = partial(_read_test, log=data.events)
    given = read_in_parts(test, "test", data.options, read, temp or TempFolder())
    if not given:
        raise InputError(f"{given.name} has no rows.")
    return _followed_by(data, given) if is_timeline else _given_ratings(data, given)


def period(events: Events) -> tuple[int, int]:
    """The first and the last time, or 0s if there are no rows."""
    ends = events.rows.lazy().select(first=pl.min("time"), last=pl.max("time"))
    first, last = ends.fill_null(0).collect().row(0)
    return first, last


def validation_cut(known: Dataset, validate_from: Moment | None) -> int:
    """Where the rows start that settings are chosen on."""
    if validate_from is None:
        return _default_cut(known.events)
    return moment_in(known, validate_from, "--validate-from")


def _default_cut(events: Events) -> int:
    """When the last fifth of the rows starts."""
    return spool.ranked(events.rows, "time", int(len(events) * (1 - TEST_SHARE))) if events else 0


def at_time(data: Dataset, cut: int) -> Split:
    events = data.events
    when = as_datetime(cut)
    known = before_test(data, cut)
    test = events.filter(pl.col("time") >= cut)
    if not (known.events and test):
        side = "from then on" if known.events else "known before then"
        raise InputError(f"The test starts at {when}, and {events.name} has no events {side}. Move --test-from.")

    before = f"before {when}" if events.has_times else "before the test"
    known = replace(known, events=replace(known.events, name=f"{events.name} {before}"))
    protocol = (
        f"Fitted on {len(known.events):,} events known {before}. "
        f"The {len(test):,} later ones were replayed: each was scored before it was learned."
    )
    if not events.has_times:
        protocol += " The log has no times, so their order is made up."

    settled_until = funnel.settled_until(events, data.options)
    if settled_until is not None and (settled := test.filter(pl.col("time") <= settled_until)):
        protocol += f" The last {len(test) - len(settled):,} are not in the figures, as their likes may yet come."
        test = settled
    return Split(known, test, known_between(data, cut - 1), protocol)


def before_test(data: Dataset, cut: int) -> Dataset:
    """What to fit on. An item that a store has deleted since may have been on offer during the test, so it stays."""
    return replace(data.known_before(cut), origin=replace(data.origin.detached(), removed=[]))


def known_between(data: Dataset, after: int, before: int | None = None) -> Events:
    """The events and skips that became known strictly between two moments, in the order of folding."""
    is_between = pl.col("known_at") > after
    if before is not None:
        is_between &= pl.col("known_at") < before
    return data.with_skips().filter(is_between).in_order()


class MeasuredRows(NamedTuple):
    split: Split
    """With only the test rows that metrics are computed on."""
    positions: Array | slice
    """Of those among all the test rows."""


def measured_rows(whole: Split) -> MeasuredRows:
    """Of a huge test, they are the rows of some users."""
    one_in = math.ceil(len(whole.test) / MOST_MEASURED)
    if one_in == 1:
        return MeasuredRows(whole, slice(None))
    numbered = whole.test.rows.with_row_index("index").lazy()
    sample = numbered.filter(some_users(whole.test, one_in)).collect()
    test = replace(whole.test, rows=sample.drop("index"))
    protocol = f"{whole.protocol} The figures are for the {len(test):,} rows of one user in {one_in}."
    return MeasuredRows(replace(whole, test=test, protocol=protocol), sample["index"].to_numpy())


def some_users(events: Events, one_in: int) -> pl.Expr:
    """A filter that keeps a share of all users, and at least one user of these events."""
    group = pl.col("user").hash() % one_in
    return group == events.rows.lazy().select(group.min()).collect().item()


def _read_test(table: Table, log: Events) -> Events:
    """Bare pairs, as in the Netflix Prize's probe, name ratings of the log."""
    rules = TASKS[log.task]
    if rules.is_timeline or table.find(rules.outcome):
        return read_events(table, log.task, drop_guests=True)
    pairs = read_pairs(table).select(_PAIR)
    named = replace(log, rows=log.rows.lazy().join(pairs.lazy(), on=_PAIR, how="semi").collect())
    latest = named.in_order().frame.unique(_PAIR, keep="last")
    rows = pairs.join(latest, on=_PAIR, how="left", maintain_order="left")
    problem = f"has no rating of this item here or in {log.name}."
    table.refuse(table.need("user"), rows["value"].is_null(), problem)
    return replace(log, rows=rows, name=table.name)


def _followed_by(data: Dataset, given: Events) -> Split:
    log = data.events
    _, last = period(log)
    if not log.has_times:
        given = timeless.with_made_up_times(given, timeless.order_of(given))
        time = pl.col("time") + (last + 1 - period(given)[0])
        given = given.mapped(lambda rows: rows.with_columns(time=time, known_at=time))
    elif not given.has_times:
        raise InputError(f"{given.name} has no times. Test rows need them, as {log.name} has them.")

    cut, _ = period(given)
    if cut <= last:
        raise InputError(
            f"{given.name} starts at {as_datetime(cut)}, before {log.name} ends at {as_datetime(last)}. "
            "A model must not learn from the future: join the files and use --test-from."
        )
    if data.options.funnel:
        # A like whose view is in the log is no test row: it would be one that is sure to be a like.
        given = funnel.join_steps(_joined(log, given)).filter(pl.col("time") >= cut)
    whole = _joined(log, data.skips, given)
    return at_time(consistent(replace(data, events=whole, skips=None)), cut)


def _joined(first: Events, *others: Events | None) -> Events:
    return replace(first, rows=spool.joined([first.rows, *(each.rows for each in others if each)]))


def _given_ratings(data: Dataset, given: Events) -> Split:
    def without_given(rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.join(given.frame.lazy(), on=[*_PAIR, "time"], how="anti", maintain_order="left")

    known = replace(data.events, rows=spool.rewritten(data.events.rows, without_given))
    protocol = f"Tested on the {len(given):,} ratings of {given.name}."
    if repeated := len(data.events) - len(known):
        protocol += f" {repeated:,} were in the training rows too, and were taken out of them."
    return Split(replace(data, events=known), given, None, protocol)


def _held_out_ratings(data: Dataset) -> Split:
    # Ties fall by a hash, so that with no times the test does not consist of the highest ids.
    order = pl.struct("time", pl.struct(_PAIR).hash(), "value")
    place_from_end = order.rank("ordinal", descending=True).over("user")
    count = pl.len().over("user")
    is_held = (count >= _FEWEST_RATINGS) & (place_from_end <= (count // 10).clip(1))

    numbered = data.events.rows.with_row_index("index")
    marked = spool.mapped_by_group(numbered, "user", lambda rows: rows.with_columns(held=is_held))
    known_rows = spool.mapped(marked, lambda rows: rows.filter(~pl.col("held")).drop("index", "held"))
    held_rows = spool.mapped(marked, lambda rows: rows.filter("held")).sort("index")
    known = replace(data.events, rows=known_rows)
    test = replace(data.events, rows=held_rows).mapped(lambda rows: rows.drop("index", "held"))
    if not test:
        raise InputError(f"{known.name}: no user has {_FEWEST_RATINGS} ratings, so none can be held out. Give --test.")

    protocol = (
        f"Held out the latest tenth of the ratings of each user who has {_FEWEST_RATINGS} or more: "
        f"{len(test):,} of {len(data.events):,}."
    )
    return Split(replace(data, events=known), test, None, protocol)
