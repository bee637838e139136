"""Back a store up and restore it. A backup is an SQLite store, whichever database it came from."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dayzero.base.files import PathLike, check_writable, replacing, scratch_folder
from dayzero.errors import InputError, StoreError
from dayzero.store import log, schema
from dayzero.store.database import WAIT_SECONDS, Database
from dayzero.store.log import PAGE, Store
from dayzero.store.sqlite import SQLite


def backup(store: PathLike, output: PathLike) -> None:
    """Copy a store as it is at one moment, while servers go on writing to it. The store is not changed.

    Args:
        store: An SQLite file or a PostgreSQL URL.
        output: The file to write, whole or not at all. Only its owner can read a new one.

    Example:
        >>> _ = dz.import_log(feed.events, store="feed.db")
        >>> dz.backup("feed.db", "monday.backup")
    """
    if log.is_url(output):
        raise InputError("A backup is a file. To put one into PostgreSQL, use `dayzero restore`.")
    is_postgres = log.is_url(store)
    check_writable(output, [store])
    _refuse_if_open(Path(output))
    with replacing(output, private=True) as draft:
        if is_postgres:
            _copy_from_postgres(store, draft)
        else:
            _copy_file(Path(store), draft)


def restore(file: PathLike, *, store: PathLike) -> None:
    """Make a new store from a backup, whole or not at all. It never replaces one.

    Args:
        file: From `backup`.
        store: An SQLite file that does not exist yet, or the URL of a PostgreSQL database that holds no store.

    Example:
        >>> _ = dz.import_log(feed.events, store="feed.db")
        >>> dz.backup("feed.db", "monday.backup")
        >>> dz.restore("monday.backup", store="restored.db")
    """
    if log.is_url(store):
        _copy_to_postgres(Path(file), store)
        return
    if Path(store).exists():
        raise InputError(f"{store} exists. Stop its server and move it away, or restore to another name.")
    _refuse_if_open(Path(store))
    with replacing(store, private=True) as draft:
        _copy_file(Path(file), draft)


def _refuse_if_open(path: Path) -> None:
    """SQLite would apply a write-ahead log that was left there to the new file, and so corrupt it."""
    if Path(f"{path.resolve()}-wal").exists():
        raise InputError(f"{path}-wal exists, so {path} is in use or was not closed. Write to another name.")


def _copy_file(source: Path, draft: Path) -> None:
    """With a plain connection, as a store's own would alter the file's settings."""
    if not source.is_file():
        raise InputError(f"There is no store at {source}.")
    existing = f"{source.resolve().as_uri()}?mode=rw"  # which opens a write-protected file too
    try:
        with contextlib.closing(sqlite3.connect(existing, WAIT_SECONDS, uri=True)) as connection:
            if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'dayzero'").fetchall():
                raise InputError(f"{source} holds no dayzero store.")
            connection.execute("VACUUM INTO ?", [str(draft)])
    except sqlite3.Error as error:
        raise StoreError(f"{source} cannot be copied: {error}.") from None


def _copy_from_postgres(url: PathLike, draft: Path) -> None:
    source = log.open_database(url, create=False)
    target = log.open_database(draft, create=True)
    with contextlib.closing(source), contextlib.closing(target):
        source.query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        if not source.has_table("dayzero"):
            raise InputError(f"{source.name} holds no dayzero store.")
        ((found, task),) = source.query("SELECT format, task FROM dayzero")
        schema.check_readable(source.name, found)
        with target.transaction(WAIT_SECONDS):
            schema.create(target, task)
            schema.upgrade(target, up_to=found)
            for table, columns in _tables(target).items():
                _fill(target, table, columns, _postgres_rows(source, table, columns))
        target.query("PRAGMA journal_mode = DELETE")  # so that the backup is one file


def _copy_to_postgres(file: Path, url: PathLike) -> None:
    with scratch_folder() as folder:
        copy = folder / file.name  # opening a store upgrades it, and the backup must stay as it is
        _copy_file(file, copy)
        with (
            Store(copy) as source,
            contextlib.closing(log.open_database(url, create=True)) as target,
            target.transaction(WAIT_SECONDS),
        ):
            if target.has_table("dayzero"):
                raise InputError(f"{target.name} holds a store already. Restore into an empty database.")
            schema.create(target, source.task)
            schema.upgrade(target)
            for table, columns in _tables(source.reader).items():
                _fill(target, table, columns, _sqlite_rows(source.reader, table, columns))


def _tables(database: Database) -> dict[str, list[str]]:
    """An SQLite store's tables and columns, without its snapshots and other bytes, which replicas make again."""
    names = "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'dayzero*'"
    columns = "SELECT name FROM pragma_table_info($1) WHERE type <> $2"
    return {
        table: [column for (column,) in database.query(columns, table, SQLite.bytes_type)]
        for (table,) in database.query(names)
        if table != "dayzero_snapshots"
    }


def _fill(target: Database, table: str, columns: list[str], pages: Iterator[list[Any]]) -> None:
    target.query(f"DELETE FROM {table}")
    for rows in pages:
        target.insert(table, columns, rows)


def _postgres_rows(database: Database, table: str, columns: list[str]) -> Iterator[list[Any]]:
    database.query(f"DECLARE copied CURSOR FOR SELECT {', '.join(columns)} FROM {table}")
    while rows := database.query(f"FETCH {PAGE} FROM copied"):
        yield rows
    database.query("CLOSE copied")


def _sqlite_rows(database: Database, table: str, columns: list[str]) -> Iterator[list[Any]]:
    sql = f"SELECT {', '.join(columns)}, rowid FROM {table} WHERE rowid > $1 ORDER BY rowid LIMIT {PAGE}"
    after = 0
    while rows := database.query(sql, after):
        yield [row[:-1] for row in rows]
        after = rows[-1][-1]
