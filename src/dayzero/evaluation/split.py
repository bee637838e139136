"""Divide a log into what a model may learn from and what it is tested on."""

from dataclasses import dataclass, replace

import polars as pl

from dayzero.data.dataset import Dataset
from dayzero.data.events import Events, read_events, read_pairs
from dayzero.data.tables import Source, Table, read_table
from dayzero.data.times import Moment, as_datetime, moment
from dayzero.errors import InputError

TEST_SHARE = 0.2
_FEWEST_RATINGS = 5


@dataclass(frozen=True)
class Split:
    known: Dataset
    """All that the model is fitted on."""
    test: Events
    """In the order of the source's rows."""
    later: Events | None
    """Events that are replayed during the test, in the order of folding."""
    protocol: str


def split(data: Dataset, test_from: Moment | None, test: Source | None) -> Split:
    if test is not None and test_from is not None:
        raise InputError("Give --test or --test-from, not both.")
    given = None if test is None else _test_rows(read_table(test, "test", data.options), data.events)
    if given is not None and not given:
        raise InputError(f"{given.name} has no rows.")
    if data.events.task == "ratings" and test_from is None:
        return _held_out_ratings(data, given)
    events = data.events
    if given:
        cut, last = given.frame["time"].sort()[0], events.frame["time"].sort()[-1]
        if cut <= last:
            raise InputError(
                f"{given.name} starts at {as_datetime(cut)}, before {events.name} ends at {as_datetime(last)}. "
                "A model must not learn from the future: join the files and use --test-from."
            )
        events = replace(events, frame=pl.concat([events.frame, given.frame], how="diagonal_relaxed"))
    elif test_from is None:
        cut = events.frame["time"].sort()[int(len(events) * (1 - TEST_SHARE))] if events else 0
    else:
        cut = moment(test_from, "--test-from")
    return at_time(replace(data, events=events), cut)


def _test_rows(table: Table, events: Events) -> Events:
    """Bare pairs, as in the Netflix Prize's probe, name rows of the log."""
    if events.task != "ratings" or table.find("rating"):
        return read_events(table, events.task)
    latest = events.in_order().frame.unique(["user", "item"], keep="last")
    rows = read_pairs(table)["user", "item"].join(latest, on=["user", "item"], how="left", maintain_order="left")
    table.refuse(table.need("user"), rows["value"].is_null(), f"has no rating of this item here or in {events.name}.")
    return replace(events, frame=rows, name=table.name)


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


def _held_out_ratings(data: Dataset, given: Events | None) -> Split:
    if given:
        rest = data.events.frame.join(given.frame, on=["user", "item", "time"], how="anti", maintain_order="left")
        protocol = f"Tested on the {len(given):,} ratings of {given.name}."
        if repeated := len(data.events) - len(rest):
            protocol += f" {repeated:,} were in the training rows too, and were taken out of them."
        return Split(replace(data, events=replace(data.events, frame=rest)), given, None, protocol)
    count = pl.len().over("user")
    # Ties fall by a hash, so that with no times the test does not consist of the highest ids.
    place = pl.struct("time", pl.struct("user", "item").hash(), "value").rank("ordinal", descending=True).over("user")
    held = (count >= _FEWEST_RATINGS) & (place <= (count // 10).clip(1))
    known, test = data.events.filter(~held), data.events.filter(held)
    if not test:
        raise InputError(f"{known.name}: no user has {_FEWEST_RATINGS} ratings, so none can be held out. Give --test.")
    protocol = (
        f"Held out the latest tenth of the ratings of each user who has {_FEWEST_RATINGS} or more: "
        f"{len(test):,} of {len(data.events):,}."
    )
    return Split(replace(data, events=known), test, None, protocol)
