"""One connection to SQLite or PostgreSQL, behind the same few calls. It reconnects by itself."""

import contextlib
import json
import os
import re
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from dayzero.base.files import PathLike
from dayzero.errors import InputError, StoreError, import_extra

_WAIT_SECONDS = 10


class Database:
    """SQL is written for SQLite, with `?` for a value and `IN ?` for a list."""

    name: str
    """Safe to show: it holds no password."""
    _errors: type[Exception] = sqlite3.Error
    _begin = "BEGIN IMMEDIATE"

    def __init__(self, location: str) -> None:
        self._location, self.name = location, location
        self._connection: Any = None
        self._lock = threading.RLock()

    def _connect(self) -> Any:
        connection = sqlite3.connect(self._location, _WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        # FULL syncs the write-ahead log at each commit. secure_delete overwrites what `forget` deletes.
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON")
        connection.execute("PRAGMA cache_size=-65536")  # KiB
        return connection

    def _adapt(self, sql: str, values: Sequence[Any]) -> tuple[str, Sequence[Any]]:
        lists_as_json = [json.dumps(value) if isinstance(value, list) else value for value in values]
        return sql.replace("IN ?", "IN (SELECT value FROM json_each(?))"), lists_as_json

    @contextlib.contextmanager
    def _cursor(self) -> Iterator[Any]:
        with self._lock:
            try:
                self._connection = self._connection or self._connect()
                yield self._connection.cursor()
            except self._errors as error:
                self.close()  # which also rolls back
                raise StoreError(f"The store {self.name} is unavailable: {str(error).splitlines()[0]}") from None

    def query(self, sql: str, *values: Any) -> list[Any]:
        with self._cursor() as cursor:
            cursor.execute(*self._adapt(sql, values))
            return list(cursor.fetchall()) if cursor.description else []

    def insert(self, table: str, rows: Iterable[Sequence[Any]], width: int) -> None:
        with self._cursor() as cursor:
            cursor.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * width)})", rows)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction. Only one at a time runs on a store, so records are numbered in commit order."""
        with self._lock:
            self.query(self._begin)
            try:
                yield
                self.query("COMMIT")
            except BaseException:
                self.close()
                raise

    def scrub(self) -> None:
        """Drop deleted rows from the write-ahead log too."""
        self.query("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._lock:
            connection, self._connection = self._connection, None
            if connection:
                connection.close()


class PostgreSQL(Database):
    _begin = "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(hashtext('dayzero'))"

    def __init__(self, location: str) -> None:
        super().__init__(location)
        self._psycopg = import_extra("psycopg", "postgres")
        self._errors = self._psycopg.Error
        try:
            self._parts = self._psycopg.conninfo.conninfo_to_dict(location)
        except self._errors:
            self._parts = None
        # An unescaped @ or / in a password spills the rest of it into the host, port or database name.
        spilled = "".join(str((self._parts or {}).get(part, "")) for part in ("host", "port", "dbname"))
        if self._parts is None or "@" in spilled:
            raise InputError("The store's URL cannot be read. Percent-encode special characters in its password.")
        self.name = f"postgresql://{self._parts.get('host', '')}/{self._parts.get('dbname', '')}"

    def _connect(self) -> Any:
        patience = {"connect_timeout": 3, "tcp_user_timeout": _WAIT_SECONDS * 1000, "keepalives_idle": _WAIT_SECONDS}
        connection = self._psycopg.connect(**patience | self._parts, autocommit=True)
        # Every hot query has an index, which stale statistics must not talk the planner out of.
        connection.execute("SET enable_seqscan = off; SET jit = off")
        connection.execute(f"SET synchronous_commit = on; SET lock_timeout = '{_WAIT_SECONDS}s'")
        return connection

    def _adapt(self, sql: str, values: Sequence[Any]) -> tuple[str, Sequence[Any]]:
        return sql.replace("IN ?", "= ANY(?)").replace("?", "%s").replace("BLOB", "BYTEA"), values

    def insert(self, table: str, rows: Iterable[Sequence[Any]], width: int) -> None:
        with self._cursor() as cursor, cursor.copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def scrub(self) -> None:
        """Deleted rows go when PostgreSQL next vacuums."""


def connect(location: PathLike) -> Database:
    text = os.fspath(location)
    if re.match(r"postgres(ql)?://", text):
        return PostgreSQL(text)
    if "://" in text or "password=" in text or text in ("", ":memory:"):
        raise InputError("A store is the path of an SQLite file, or a URL that starts with postgresql://.")
    return Database(text)
