"""Divide a log into what a model may learn from and what it is tested on."""

from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from dayzero.base.arrays import Array
from dayzero.data import spool
from dayzero.data.dataset import Dataset
from dayzero.data.events import Events, read_events, read_pairs
from dayzero.data.streaming import read_in_parts
from dayzero.data.tables import Source, Table
from dayzero.data.times import Moment, as_datetime, moment
from dayzero.errors import InputError
from dayzero.runtime.temporary import TempFolder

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
    """Events that are replayed during the test, in the order of folding."""
    protocol: str


def split(data: Dataset, test_from: Moment | None, test: Source | None, temp: TempFolder | None = None) -> Split:
    if test is not None and test_from is not None:
        raise InputError("Give --test or --test-from, not both.")
    events, given = data.events, None
    if test is not None:
        given = read_in_parts(test, "test", data.options, partial(_test_rows, events=events), temp or TempFolder())
        if not given:
            raise InputError(f"{given.name} has no rows.")
    if events.task == "ratings" and test_from is None:
        return _given_ratings(data, given) if given else _held_out_ratings(data)
    if given:
        cut = given.rows.lazy().select(pl.min("time")).collect().item()
        if (last := events.rows.lazy().select(pl.max("time")).collect().item()) is not None and cut <= last:
            raise InputError(
                f"{given.name} starts at {as_datetime(cut)}, before {events.name} ends at {as_datetime(last)}. "
                "A model must not learn from the future: join the files and use --test-from."
            )
        events = replace(events, rows=spool.joined([events.rows, given.rows]))
    elif test_from is None:
        cut = spool.ranked(events.rows, "time", int(len(events) * (1 - TEST_SHARE))) if events else 0
    else:
        cut = moment(test_from, "--test-from")
    return at_time(replace(data, events=events), cut)


def _test_rows(table: Table, events: Events) -> Events:
    """Bare pairs, as in the Netflix Prize's probe, name rows of the log."""
    if events.task != "ratings" or table.find("rating"):
        return read_events(table, events.task)
    pairs = read_pairs(table)[_PAIR]
    named = replace(events, rows=events.rows.lazy().join(pairs.lazy(), on=_PAIR, how="semi").collect())
    rows = pairs.join(named.in_order().frame.unique(_PAIR, keep="last"), on=_PAIR, how="left", maintain_order="left")
    table.refuse(table.need("user"), rows["value"].is_null(), f"has no rating of this item here or in {events.name}.")
    return replace(events, rows=rows, name=table.name)


def at_time(data: Dataset, cut: int) -> Split:
    events, when = data.events, as_datetime(cut)
    known, test = events.filter(pl.col("known_at") < cut), events.filter(pl.col("time") >= cut)
    if not (known and test):
        side = "from then on" if known else "known before then"
        raise InputError(f"The test starts at {when}, and {events.name} has no events {side}. Move --test-from.")
    protocol = (
        f"Fitted on {len(known):,} events known before {when}. "
        f"The {len(test):,} later ones were replayed: each was scored before it was learned."
    )
    known = replace(known, name=f"{events.name} before {when}")
    return Split(replace(data, events=known), test, events.filter(pl.col("known_at") >= cut).in_order(), protocol)


def measured_rows(parts: Split) -> tuple[Split, Array | slice]:
    """The split with the test rows that metrics are computed on, and their positions. Of a huge test, some users'."""
    test = parts.test
    if (one_in := -(-len(test) // MOST_MEASURED)) == 1:
        return parts, slice(None)
    rows, group = test.rows.with_row_index("index").lazy(), pl.col("user").hash() % one_in
    rows = rows.filter(group == rows.first().select(group).collect().item())
    sample = rows.collect()
    protocol = f"{parts.protocol} The figures are for the {len(sample):,} rows of one user in {one_in}."
    return replace(parts, test=replace(test, rows=sample.drop("index")), protocol=protocol), sample["index"].to_numpy()


def _given_ratings(data: Dataset, given: Events) -> Split:
    def without_given(rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.join(given.frame.lazy(), on=[*_PAIR, "time"], how="anti", maintain_order="left")

    rest = spool.rewritten(data.events.rows, without_given)
    protocol = f"Tested on the {len(given):,} ratings of {given.name}."
    if repeated := len(data.events) - len(rest):
        protocol += f" {repeated:,} were in the training rows too, and were taken out of them."
    return Split(replace(data, events=replace(data.events, rows=rest)), given, None, protocol)


def _held_out_ratings(data: Dataset) -> Split:
    count = pl.len().over("user")
    # Ties fall by a hash, so that with no times the test does not consist of the highest ids.
    place = pl.struct("time", pl.struct("user", "item").hash(), "value").rank("ordinal", descending=True).over("user")
    held = (count >= _FEWEST_RATINGS) & (place <= (count // 10).clip(1))
    rows = spool.mapped_by_group(
        data.events.rows.with_row_index("index"), "user", lambda each: each.with_columns(held=held)
    )

    def side(rows: spool.AnyFrame) -> Events:
        return replace(data.events, rows=spool.mapped(rows, lambda each: each.drop("index", "held")))

    known = side(spool.mapped(rows, lambda each: each.filter(~pl.col("held"))))
    test = side(spool.mapped(rows, lambda each: each.filter("held")).sort("index"))
    if not test:
        raise InputError(f"{known.name}: no user has {_FEWEST_RATINGS} ratings, so none can be held out. Give --test.")
    protocol = (
        f"Held out the latest tenth of the ratings of each user who has {_FEWEST_RATINGS} or more: "
        f"{len(test):,} of {len(data.events):,}."
    )
    return Split(replace(data, events=known), test, None, protocol)
