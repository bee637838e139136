"""Read a store's events as a table of any size."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from dayzero.base.tasks import Task
from dayzero.data import spool
from dayzero.data.events import Events
from dayzero.runtime.temporary import TempFolder
from dayzero.store import conversion
from dayzero.store.listings import Listings
from dayzero.store.records import EVENT_KINDS, Record

KIND = "kind"
"""The column of each record's kind."""
HAS_IMPRESSION = "has_impression"
"""Whether the record names the impression that it is the outcome of."""
CORRECTED_BY = "corrected_by"
"""For a lapse, its correction's number."""


def read_records(
    pages: Iterable[list[Record]],
    listings: Listings,
    task: Task,
    name: str,
    temp: TempFolder,
    context: Sequence[str] = (),
) -> Events:
    """The events, with the three columns above. Other records go to `listings`."""
    blank = conversion.as_events([], task, name)

    def as_frame(page: list[Record]) -> pl.DataFrame:
        listings.read(page)
        records = [record for record in page if record.kind in EVENT_KINDS]
        return conversion.as_events(records, task, name, context).frame.with_columns(
            pl.Series(KIND, [record.kind for record in records], pl.String),
            pl.Series(HAS_IMPRESSION, [record.impression is not None for record in records], pl.Boolean),
            pl.Series(CORRECTED_BY, [record.refers for record in records], pl.Int64),
        )

    def parts() -> Iterator[pl.DataFrame]:
        waiting = as_frame([])
        for page in pages:
            waiting = pl.concat([waiting, as_frame(page)], how="diagonal")
            while len(waiting) > spool.PART_ROWS:
                yield waiting[: spool.PART_ROWS]
                waiting = waiting[spool.PART_ROWS :]
        yield waiting

    return replace(blank, rows=spool.gathered(parts(), temp))
