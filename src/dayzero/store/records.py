"""The log's records."""

import functools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import xxhash

from dayzero.errors import InputError

EVENT_KINDS = ("event", "imported", "lapse", "correction")
"""A lapse is an impression that became a skip. A correction is a like that came after its lapse."""
LONGEST_ID = 256
SEPARATOR = "\x1f"
"""Joins the parts of an id that the store makes."""
_Names = TypeVar("_Names", bound=Sequence[str | None])


class Record(NamedTuple):
    kind: Literal["event", "imported", "lapse", "correction", "item", "user", "delete", "forget", "erased"]
    who: str | None = None
    item: str | None = None
    time: int | None = None
    """When it was shown, or an item's publication."""
    known_at: int | None = None
    value: float | None = None
    """The label or rating. For a forget, how many events it erased."""
    data: str | None = None
    """JSON: an event's context, an item's or user's features, or the ids to delete."""
    id: str | None = None
    type: str | None = None
    impression: str | None = None
    """The id of the impression that this is the outcome of."""
    refers: int | None = None
    """For a lapse, its correction's number."""
    placement: str | None = None
    """JSON: the model in service when the impression was shown, its experiment, and so on."""
    stamp: int | None = None
    number: int = 0

    @property
    def name(self) -> str:
        """The user or item that a record of features is about."""
        return self.who or self.item or ""


RecordColumns = dict[str, Sequence[Any]]
"""Records by their fields, which is how many are made and written. A field that is absent is None throughout."""


def as_records(columns: RecordColumns) -> list[Record]:
    """With no Python code run for each."""
    size = len(columns["kind"])
    fields = (columns.get(name) or [Record._field_defaults.get(name)] * size for name in Record._fields)
    return list(map(functools.partial(tuple.__new__, Record), zip(*fields, strict=True)))


def as_columns(records: Sequence[Record]) -> RecordColumns:
    return dict(zip(Record._fields, zip(*records, strict=True), strict=True))


def storable(names: _Names, what: str) -> _Names:
    present = list(filter(None, names))
    if max(map(len, present), default=0) > LONGEST_ID or "\0" in "".join(present):
        bad = next(name for name in present if len(name) > LONGEST_ID or "\0" in name)
        raise InputError(f"{what} {bad[:40]!r} cannot be stored: at most {LONGEST_ID} characters, and no NUL.")
    return names


def content_hash(published: int | None, features: str | None) -> str:
    """Names what a row says about an item or a user."""
    return xxhash.xxh3_64_hexdigest(f"{published} {features}".encode())
