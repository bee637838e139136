"""The store itself, and its log: numbered records in commit order."""

import contextlib
import os
import re
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

from dayzero.base.files import PathLike, create_private
from dayzero.base.tasks import Task
from dayzero.errors import InputError, StoreError
from dayzero.store import schema
from dayzero.store.database import WAIT_SECONDS, Database
from dayzero.store.postgres import PostgreSQL
from dayzero.store.records import Record, RecordColumns, as_columns, as_records
from dayzero.store.sqlite import SQLite

PAGE = 20_000
SLOW_SECONDS = 3
"""A store that takes longer than this to answer counts as down."""
Place = tuple[int, int | None]
"""A record's number and stamp."""
_COLUMNS = ", ".join(Record._fields)
_STAMP_BITS = 47
_HOW_TO_MAKE = "`dayzero import` or `dayzero serve` makes one."


class Store:
    """Reading has a connection of its own, so it never waits behind a writer."""

    def __init__(self, location: PathLike, task: Task | None = None) -> None:
        """With a task, a store that does not exist is made. Opening one that is up to date writes nothing."""
        self.reader = open_database(location, create=task is not None)
        self._writer = open_database(location, create=False)
        self._last_write_failed = False
        self.name = self.reader.name
        try:
            self.identify(task)
        except BaseException:
            self.close()
            raise

    def identify(self, task: Task | None) -> None:
        """Read which store this is, having made or upgraded it if need be."""
        self._prepare(task)
        ((self.id, self.task),) = self.reader.query("SELECT id, task FROM dayzero")
        if task not in (None, self.task):
            raise InputError(f"{self.name} holds a log for {self.task}, not for {task}.")

    def _prepare(self, task: Task | None) -> None:
        if not self.reader.has_table("dayzero"):
            if task is None:
                raise InputError(f"{self.name} holds no dayzero store. {_HOW_TO_MAKE}")
            with self.writing() as database:
                if not database.has_table("dayzero"):
                    schema.create(database, task)
                    schema.upgrade(database)
        ((found,),) = self.reader.query("SELECT format FROM dayzero")
        schema.check_readable(self.name, found)
        if found < schema.FORMAT:
            try:
                with self.writing() as database:
                    schema.upgrade(database)
            except StoreError as error:
                raise StoreError(f"{error} It has format {found}: open it once as its owner to upgrade it.") from None

    @contextlib.contextmanager
    def writing(self, wait: float = WAIT_SECONDS) -> Iterator[Database]:
        """A transaction, which is on disk when the block ends."""
        try:
            with self._writer.transaction(wait):
                yield self._writer
        except StoreError:
            self._last_write_failed = True
            raise
        self._last_write_failed = False

    @property
    def is_writable(self) -> bool:
        """Whether the last write succeeded, and nothing is hanging now."""
        return not self._last_write_failed and max(self._writer.busy_for(), self.reader.busy_for()) < SLOW_SECONDS

    def scrub(self, wait: float) -> bool:
        return self._writer.scrub(wait)

    def pages(self, after: int) -> Iterator[list[Record]]:
        return pages(self.reader, after)

    def close(self) -> None:
        self.reader.close()
        self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *problem: object) -> None:
        self.close()


def is_url(location: PathLike) -> bool:
    """False for a path. Anything else is refused without being shown, as it may hold a password."""
    text = os.fspath(location)
    if re.match(r"postgres(ql)?://", text):
        return True
    if "://" in text or "password=" in text or text in ("", ":memory:"):
        raise InputError("A store is the path of an SQLite file, or a URL that starts with postgresql://.")
    return False


def open_database(location: PathLike, create: bool) -> Database:
    text = os.fspath(location)
    if is_url(text):
        return PostgreSQL(text)
    if create:
        try:
            create_private(text)
        except OSError as error:
            raise StoreError(f"The store {text} cannot be made: {error.strerror}.") from None
    if not Path(text).is_file():
        raise InputError(f"There is no store at {text}. {_HOW_TO_MAKE}")
    return SQLite(text)


def last_number(database: Database) -> int:
    ((number,),) = database.query("SELECT max(number) FROM dayzero_log")
    return number or 0


def end(database: Database) -> Place:
    """The last record's number and stamp."""
    found = database.query("SELECT number, stamp FROM dayzero_log ORDER BY number DESC LIMIT 1")
    return found[0] if found else (0, None)


def append(database: Database, records: Sequence[Record]) -> list[Record]:
    """Within a transaction. Each record gets the next number, and a stamp that no other history would give it."""
    return as_records(append_columns(database, as_columns(records))) if records else []


def append_columns(database: Database, columns: RecordColumns) -> RecordColumns:
    """The same for at least one record, by fields."""
    size = len(columns["kind"])
    first = last_number(database) + 1
    # A null that is left out costs nothing, and one that is spelled out costs more than a value.
    placed = {name: column for name, column in columns.items() if column[0] is not None or column.count(None) < size}
    placed["stamp"] = [secrets.randbits(_STAMP_BITS)] * size
    placed["number"] = range(first, first + size)
    database.insert("dayzero_log", list(placed), zip(*placed.values(), strict=True))
    return placed


def select(database: Database, where: str, *values: object) -> list[Record]:
    return list(map(Record._make, database.query(f"SELECT {_COLUMNS} FROM dayzero_log WHERE {where}", *values)))


def pages(database: Database, after: int, where: str = "TRUE") -> Iterator[list[Record]]:
    while page := select(database, f"number > $1 AND {where} ORDER BY number LIMIT {PAGE}", after):
        yield page
        after = page[-1].number


def page_after(database: Database, position: int, stamp: int | None, size: int = PAGE) -> list[Record] | None:
    """The next records. None if the log no longer has this record with this stamp, as after a restore."""
    page = select(database, "number >= $1 ORDER BY number LIMIT $2", position, size + 1)
    if not position:
        return page
    if page and page[0].number == position:
        return page[1:] if page[0].stamp == stamp else None
    return page or None  # pruning leaves gaps, as forgetting did in format 1


def holds(database: Database, position: int, stamp: int | None) -> bool:
    return page_after(database, position, stamp, size=0) is not None


def of_users(database: Database, users: list[str], start: int, stop: int, where: str, *values: object) -> list[Record]:
    """These users' records, from at least the numbers `start` to `stop`. The condition's values start at $3."""
    stretches = list(range(max(start, 0) // schema.STRETCH, stop // schema.STRETCH + 1))
    indexed = f"number / {schema.STRETCH} {database.among(1)} AND who {database.among(2)}"
    return select(database, f"{indexed} AND {where}", stretches, users, *values)


def known_ids(database: Database, ids: Sequence[str | None], table: str, *columns: str) -> set[str]:
    """Those of these ids that one of the columns holds."""
    known: set[str] = set()
    for column in columns if ids else ():
        sql = f"SELECT {column} FROM {table} WHERE {column} IS NOT NULL AND {column} {database.among(1)}"
        known.update(name for (name,) in database.query(sql, list(ids)))
    return known
