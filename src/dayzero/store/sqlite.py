"""A store in an SQLite file."""

import contextlib
import itertools
import json
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from dayzero.store.database import WAIT_SECONDS, Database

_CHECKPOINT_SECONDS = 0.1
_ROWS_AT_ONCE = 50
_SETTINGS = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;   -- sync the write-ahead log at each commit
PRAGMA fullfsync = ON;       -- on macOS, a plain sync leaves data in the drive's cache
PRAGMA secure_delete = ON;   -- overwrite what `forget` deletes
PRAGMA cache_size = -65536;  -- KiB
SELECT 1 FROM sqlite_master; -- opens the write-ahead log
"""


class SQLite(Database):
    key_type = "INTEGER"  # only this makes the key the row id, which saves an index
    bytes_type = "BLOB"
    _errors = sqlite3.Error

    def __init__(self, path: str) -> None:
        """The file must exist."""
        super().__init__()
        self.name = path
        self._path = Path(path).resolve()
        self._wal_path = Path(f"{self._path}-wal")
        self._file = _identity(self._path)
        self._wal: object = None
        self._is_lost = False
        self._wait: float = WAIT_SECONDS

    def among(self, value: int) -> str:
        return f"IN (SELECT value FROM json_each(${value}))"

    def has_table(self, name: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE name = $1", name))

    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """Many rows to a statement, as each statement opens the table and all its indexes."""
        start = f"INSERT INTO {table} ({', '.join(columns)}) VALUES "
        marks = f"({', '.join('?' * len(columns))})"
        remaining = iter(rows)
        with self._connected() as connection:
            while len(some := list(itertools.islice(remaining, _ROWS_AT_ONCE))) == _ROWS_AT_ONCE:
                connection.execute(start + ", ".join([marks] * len(some)), list(itertools.chain.from_iterable(some)))
            connection.executemany(start + marks, some)

    def scrub(self, wait: float) -> bool:
        """In short tries, as a checkpoint keeps writers out while it waits, and does not wait for another's."""
        deadline = time.monotonic() + wait
        while True:
            with self._turn(WAIT_SECONDS):
                self._wait_at_most(min(wait, _CHECKPOINT_SECONDS))
                ((blocked, _, _),) = self.query("PRAGMA wal_checkpoint(TRUNCATE)")
            if not blocked or time.monotonic() >= deadline:
                return not blocked
            time.sleep(_CHECKPOINT_SECONDS)

    @contextlib.contextmanager
    def transaction(self, wait: float) -> Iterator[None]:
        with self._turn(wait) as wait_left:
            self._check_files()
            with super().transaction(wait_left):
                yield
            self._check_files()

    def _check_files(self) -> None:
        """SQLite goes on writing to a file that was deleted or replaced, where nobody will find the rows."""
        has_wal = self._connection is None or _identity(self._wal_path) == self._wal
        if not self._is_lost and has_wal and _identity(self._path) == self._file:
            return
        self._is_lost = True
        if self._connection:
            # Empty the write-ahead log into the old file. Left full, it would be applied to the new one.
            with contextlib.suppress(sqlite3.Error):
                self._connection.executescript("PRAGMA wal_checkpoint(TRUNCATE)")
            self.close()
        raise self._unavailable("its file was deleted, moved or replaced. Restart to use the file that is there now.")

    def _connect(self) -> Any:
        self._check_files()
        existing = f"{self._path.as_uri()}?mode=rw"
        connection = sqlite3.connect(existing, WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
        connection.executescript(_SETTINGS)
        self._wal = _identity(self._wal_path)
        self._wait = WAIT_SECONDS
        return connection

    def _begin(self, wait: float) -> None:
        self._wait_at_most(wait)
        self.query("BEGIN IMMEDIATE")

    def _wait_at_most(self, seconds: float) -> None:
        """Rounded, so that it seldom changes."""
        wait = round(seconds, 1)
        if self._connection is None or wait != self._wait:
            self.query(f"PRAGMA busy_timeout = {wait * 1000:.0f}")
            self._wait = wait

    def _execute(self, connection: Any, sql: str, values: Sequence[Any]) -> Any:
        bound = {str(n): json.dumps(value) if isinstance(value, list) else value for n, value in enumerate(values, 1)}
        return connection.execute(sql, bound)


def _identity(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
