"""What the catalogue holds about each item beside the model: enough to offer, show, filter and expire it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dayzero.base.arrays import (
    Array,
    Arrays,
    Metadata,
    Packed,
    Rows,
    Times,
    grown,
    pack_texts,
    prefixed,
    under,
    unpack_texts,
)
from dayzero.base.cold import COLD_BELOW
from dayzero.base.kernels import kernel
from dayzero.base.log import Log
from dayzero.base.units import DAY, NEVER
from dayzero.catalogue.facets import Facets
from dayzero.catalogue.numbers import Numbers
from dayzero.data.cells import CellsByColumn
from dayzero.data.features import Features
from dayzero.data.roles import plain
from dayzero.data.times import clock

_TITLE_LENGTH = 120
_STALE_AFTER = 7 * DAY


@dataclass
class ItemMetadata:
    """Each array has a row for each item, and may have spare rows."""

    live: Array
    """Whether an item is in the catalogue now. It is on offer once it is also published."""
    listed: Array
    """Whether it was in the item table or has been added, even if it was removed later."""
    published: Times
    embargoed: Array
    """Whether the clock alone does not publish it. See `embargo`."""
    born: Times
    """Where its age runs from: its publication, or else when it was added or first shown."""
    events: Array
    titles: list[str]
    facets: Facets
    numbers: Numbers
    newest: int
    """When the newest counted event was known."""
    is_complete: bool = True
    """False for a file of format 1, which kept no numbers, no dates, and not the column of each category or tag."""
    expire_after: int | None = None
    """Items older than this by the clock are not on offer. It is not saved, so a wrong value does no lasting harm."""

    def __post_init__(self) -> None:
        self._last_published = int(self.published[: len(self.titles)].max())

    @classmethod
    def empty(cls) -> Self:
        return cls(
            live=np.zeros(1, bool),
            listed=np.zeros(1, bool),
            published=np.full(1, NEVER),
            embargoed=np.zeros(1, bool),
            born=np.full(1, NEVER),
            events=np.zeros(1, np.int64),
            titles=[""],
            facets=Facets.empty(),
            numbers=Numbers({}),
            newest=0,
        )

    def reserve(self, items: int) -> None:
        """Make room for this many rows. Queries may go on meanwhile."""
        self.live = grown(self.live, items)
        self.listed = grown(self.listed, items)
        self.published = grown(self.published, items)
        self.embargoed = grown(self.embargoed, items)
        self.born = grown(self.born, items)
        self.events = grown(self.events, items)
        self.facets.reserve(items)
        self.numbers.reserve(items)

    def resize(self, items: int) -> None:
        self.reserve(items)
        new = slice(len(self.titles), items)
        self.published[new] = NEVER
        self.born[new] = NEVER
        self.titles += [""] * (new.stop - new.start)

    def describe(
        self, rows: Rows, published: Times, cells: CellsByColumn, features: Features, now: int | Times
    ) -> None:
        """List items, or replace what is held about them. An undated one that was not live is new `now`."""
        born = self.born[rows]
        keeps_age = self.live[rows] & (born != NEVER)
        undated = np.where(keeps_age, np.minimum(born, now), now)
        self.born[rows] = np.where(published == NEVER, undated, published)
        self.live[rows] = True
        self.listed[rows] = True
        self._set_published(rows, published)
        self.facets.replace(rows, cells, features)
        self.numbers.replace(rows, cells, features, len(self.live))
        for row, title in zip(rows.tolist(), _titles(cells, features, len(rows)), strict=True):
            self.titles[row] = title

    def _set_published(self, rows: Rows, published: Times) -> None:
        self.embargoed[rows] &= self.published[rows] == published
        self.published[rows] = published
        self._last_published = int(published.max(initial=self._last_published))

    def embargo(self, rows: Rows, published: Times) -> None:
        """Read the dates of a fit's item table as of the end of its log, if that was long ago.

        What was still scheduled then waits for a query or an event that is past its date. Beside a
        fresh log, an item that came out between the export and the fit is simply new.
        """
        self._set_published(rows, published)
        if clock() - self.newest > _STALE_AFTER:
            self.embargoed[rows] = published > self.newest

    def count(self, log: Log, counts_skips: bool) -> int:
        """Any event dates an undated item, and may add to its events. Returns how many are on unlisted items."""
        unlisted, self.newest = _count(self.events, self.born, self.listed, self.newest, log, counts_skips)
        return unlisted

    def uncount(self, rows: Rows) -> None:
        """Take back one event of each of these items."""
        np.subtract.at(self.events, rows, 1)
        self.events[rows] = np.maximum(self.events[rows], 0)

    def on_offer(self, rows: Rows | slice, time: int) -> Array:
        """Whether each of these items is live and published at this moment.

        A query that names no moment is made just after the newest event, however old that is. It
        means the present, so for it an item is also published if the clock says so.
        """
        offered = self.live[rows].copy()
        if self.expire_after is not None:
            offered &= self.born[rows] >= clock() - self.expire_after
        if self._last_published <= time:
            return offered
        published = self.published[rows]
        due = published <= time
        if time <= self.newest + 1:
            due |= (published <= clock()) & ~self.embargoed[rows]
        return offered & due

    def is_cold(self, rows: Rows) -> Array:
        return self.events[rows] < COLD_BELOW

    def clear(self, rows: Rows) -> None:
        """Blank the rows of items that are not live, for reuse."""
        self.listed[rows] = False
        self.published[rows] = NEVER
        self.embargoed[rows] = False
        self.born[rows] = NEVER
        self.events[rows] = 0
        self.facets.clear(rows)
        self.numbers.clear(rows)
        for row in rows.tolist():
            self.titles[row] = ""

    def pack(self) -> Packed:
        items = len(self.titles)
        facets, facet_arrays = self.facets.pack(items)
        arrays = {
            "live": self.live[:items],
            "listed": self.listed[:items],
            "published": self.published[:items],
            "embargoed": self.embargoed[:items],
            "born": self.born[:items],
            "events": self.events[:items],
            "titles": pack_texts(self.titles),
        }
        arrays |= prefixed("facets", facet_arrays)
        number_columns, number_arrays = self.numbers.pack(items)
        arrays |= prefixed("numbers", number_arrays)
        metadata = {"facets": facets, "numbers": number_columns, "newest": self.newest, "is_complete": self.is_complete}
        return metadata, arrays

    @classmethod
    def unpack(cls, metadata: Metadata, arrays: Arrays) -> Self:
        return cls(
            live=arrays["live"],
            listed=arrays["listed"],
            published=arrays["published"],
            embargoed=arrays["embargoed"],
            born=arrays["born"],
            events=arrays["events"],
            titles=unpack_texts(arrays["titles"]),
            facets=Facets.unpack(metadata["facets"], under("facets", arrays)),
            numbers=Numbers.unpack(metadata["numbers"], under("numbers", arrays)),
            newest=metadata["newest"],
            is_complete=metadata["is_complete"],
        )


@kernel
def _count(events: Array, born: Times, listed: Array, newest: int, log: Log, counts_skips: bool) -> tuple[int, int]:
    unlisted = 0
    for event, item in enumerate(log.item):
        events[item] += counts_skips or log.value[event] != 0
        if born[item] == NEVER:
            born[item] = log.time[event]
        unlisted += not listed[item]
        newest = max(newest, log.known_at[event])
    return unlisted, newest


def _titles(cells: CellsByColumn, features: Features, count: int) -> list[str]:
    """From the text column called "title", or else the first text column."""
    names = [column.name for column in features.columns if column.kind == "text" and column.name in cells]
    if not names:
        return [""] * count
    chosen = next((name for name in names if plain(name) == "title"), names[0])
    return [cell[:_TITLE_LENGTH] if isinstance(cell, str) else "" for cell in cells[chosen]]
