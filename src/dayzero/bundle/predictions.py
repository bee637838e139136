"""Tables of any size: pairs to predict, and logs to catch up with."""

import logging
from typing import Any

import polars as pl

from dayzero.base.arrays import Floats, end_to_end
from dayzero.base.units import NEVER
from dayzero.bundle.model_bundle import ModelBundle
from dayzero.data import funnel, spool
from dayzero.data.events import Events
from dayzero.data.pairs import Pairs
from dayzero.data.streaming import read_in_parts
from dayzero.data.tables import Source, Table
from dayzero.data.times import as_datetime
from dayzero.runtime.temporary import TempFolder

logger = logging.getLogger(__name__)


def read_pairs(bundle: ModelBundle, source: Source, temp: TempFolder) -> Pairs:
    """Pairs from the past are refused."""
    horizon = bundle.horizon()

    def check(table: Table, pairs: pl.DataFrame) -> None:
        if horizon != NEVER and (column := table.find("time")):
            table.refuse(column, pairs["time"] <= horizon, too_early(horizon))

    return Pairs.read(source, bundle.options, check, temp)


def too_early(horizon: int) -> str:
    return (
        f"is not after the newest known event ({as_datetime(horizon)}). "
        "State cannot be rewound: to score the past, use `evaluate`, or fit with --until."
    )


def later_events(bundle: ModelBundle, source: Source, temp: TempFolder) -> Events:
    """A log's events in order, without those that the model has folded, so the whole log may be given."""

    def read(table: Table) -> Events:
        part = bundle.read_events(table, drop_guests=True)
        bundle.check_contexts(part)  # now, so that a bad value in a late part cannot leave earlier ones counted
        return part

    events = read_in_parts(source, "events", bundle.options, read, temp)
    if bundle.options.funnel:
        events = funnel.join_steps(events)
    if not bundle.rules.is_timeline:
        return events.in_order()
    later = events.filter(pl.col("known_at") > bundle.newest)
    if skipped := len(events) - len(later):
        newest = as_datetime(bundle.newest)
        logger.info(f"{events.name}: skipped {skipped:,} events up to {newest}, the model's newest.")
    return later.in_order()


def distribution(bundle: ModelBundle, pairs: Pairs) -> dict[str, Floats]:
    """For a rating model, the chance of each level."""
    model: Any = bundle.model
    shares = end_to_end([model.distribution(bundle.queries(part, pairs.name)) for part in spool.parts(pairs.rows)])
    return {f"p_{level:g}": column for level, column in zip(model.levels, shares.T, strict=True)}
