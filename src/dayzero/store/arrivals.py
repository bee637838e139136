"""From live events and impressions, as they were sent, to checked records in the order in which they were known."""

import operator
from dataclasses import replace

import polars as pl

from dayzero.base.units import MINUTE
from dayzero.bundle import ModelBundle
from dayzero.bundle.shared import SharedBundle
from dayzero.data.tables import Source, Table, read_table
from dayzero.data.times import clock
from dayzero.data.values import as_text
from dayzero.errors import InputError
from dayzero.store import conversion, placements
from dayzero.store.records import SEPARATOR, Record, RecordColumns, as_records

_CLOCK_SKEW = 10 * MINUTE


def events(bundle: ModelBundle, source: Source) -> list[Record]:
    now = clock()
    if plain := bundle.read_plain_events(source, now, latest=now + _CLOCK_SKEW):
        return _in_order(conversion.of_plain_events(plain), now)
    table = read_table(source, "events", bundle.options)
    if table.frame.is_empty():
        return []
    now = clock()
    columns, _ = _of_table(bundle, table, now)
    return _in_order(columns, now)


def impressions(shared: SharedBundle, source: Source, experiment: str | None) -> list[Record]:
    bundle = shared.bundle
    if bundle.rules.outcome != "label":
        raise InputError("Impressions are for engagement models. Send a rating as an event.")
    now = clock()
    if plain := bundle.read_plain_events(_as_skips(source), now, latest=now + _CLOCK_SKEW):
        columns = conversion.of_plain_events(plain)
        positions = plain.position
    else:
        table = read_table(source, "impressions", bundle.options.model_copy(update={"positive": None}))
        if table.frame.is_empty():
            return []
        now = clock()
        columns, rows = _of_table(bundle, replace(table, frame=table.frame.with_columns(label=0)), now)
        positions = _positions(table, rows)
    columns["placement"] = placements.of_impressions(shared, columns["item"], positions, experiment)
    return _in_order(columns, now)


def _as_skips(source: Source) -> Source:
    """None unless they are rows."""
    rows = [source] if type(source) is dict else source
    if type(rows) is list and set(map(type, rows)) == {dict}:
        return [row | {"label": 0} for row in rows]
    return None


def _of_table(bundle: ModelBundle, table: Table, now: int) -> tuple[RecordColumns, pl.Series]:
    """With the number of the table's row that each came from."""
    read = bundle.read_events(table, now, latest=now + _CLOCK_SKEW)
    bundle.check_contexts(read)
    read = replace(read, rows=read.frame.hstack(_ids(table, read.frame)))
    return conversion.of_events("event", read, bundle.features("context").kinds(), bundle.options), read.frame["row"]


def _in_order(columns: RecordColumns, now: int) -> list[Record]:
    """An outcome that has arrived is known, whatever the label delay."""
    if max(columns["known_at"], default=now) > now:
        moments = zip(columns["time"], columns["known_at"], strict=True)
        columns["known_at"] = [max(min(known_at, now), time) for time, known_at in moments]
    return sorted(as_records(columns), key=operator.attrgetter("known_at"))


def _positions(table: Table, rows: pl.Series) -> list[int | None]:
    if not (column := table.named("position")):
        return [None] * len(rows)
    positions = table.frame[column].cast(pl.Int64, strict=False)  # a context of this name may hold words
    return rows.replace_strict(table.numbers, positions).to_list()


def _ids(table: Table, events: pl.DataFrame) -> list[pl.Series]:
    """The column `id` for the events that were read from a table, if it has one."""
    if not (column := table.named("id")):
        return []
    ids = as_text(table.frame[column]).alias("id")
    if events["row"].equals(table.numbers):
        return [ids]
    # Rules have dropped rows, or lists of impressions have added skips, which each need an id of their own.
    ids = events["row"].replace_strict(table.numbers, ids).alias("id")
    return [ids.zip_with(events["row"].is_last_distinct(), ids.replace("", None) + SEPARATOR + events["item"])]
