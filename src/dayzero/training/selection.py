"""Which events of a data set a model learns from, and whether it can."""

from dataclasses import replace

import polars as pl

from dayzero.data import funnel
from dayzero.data.dataset import Dataset
from dayzero.data.events import Events
from dayzero.data.tally import Tally
from dayzero.data.times import Moment, as_datetime, moment
from dayzero.errors import InputError


def before(data: Dataset, until: Moment) -> Dataset:
    """The data set as it stood at a moment."""
    cut = moment_in(data, until, "--until")
    data = data.known_before(cut)
    events = replace(data.events, name=f"{data.events.name} before {as_datetime(cut)}")
    return replace(data, events=events, origin=data.origin.detached())


def moment_in(data: Dataset, when: Moment, option: str) -> int:
    if not data.events.has_times:
        raise InputError(f"{option} needs times, and {data.events.name} has none.")
    return moment(when, option)


def settled(data: Dataset, validate_from: int | None) -> tuple[Events, Events | None]:
    """The events whose outcomes are final, and the latest impressions of a funnel, whose likes may yet come."""
    last = funnel.settled_until(data.events, data.options)
    if last is None or (validate_from is not None and validate_from >= last):
        return data.events, None
    is_settled = pl.col("time") <= last
    return data.events.filter(is_settled), data.events.filter(~is_settled) or None


def check_learnable(data: Dataset, tally: Tally) -> None:
    events = data.events
    if not tally.events:
        raise InputError(f"{events.name} has no {'likes' if data.kind == 'actions' else 'events'} to learn from.")
    if data.kind == "actions" or tally.lowest < tally.highest:
        return
    all_rows = f"all {tally.events:,} rows are {tally.lowest:g}"
    way_out = "If every row is a like, use --likes-only"
    if data.kind == "ratings":
        raise InputError(f"{events.name}: {events.understood['rating']} has only one value: {all_rows}. {way_out}")
    if not tally.lowest:
        way_out = "A model needs some likes."
    raise InputError(f"{events.name}: {events.understood['label']} has only one class: {all_rows}. {way_out}")
