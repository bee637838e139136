"""A store in PostgreSQL. Nothing outlives a transaction on the server, so a pooler may stand in between."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from dayzero.errors import InputError, import_extra
from dayzero.store.database import WAIT_SECONDS, Database

IDLE_SECONDS = 8
"""The server ends a transaction whose client is silent this long, so a frozen replica cannot keep the write lock."""

# While one end only waits to read, TCP notices a dead link at a keepalive probe, and by default those are 75 s apart.
_DEFAULTS = {
    "connect_timeout": 3,
    "tcp_user_timeout": WAIT_SECONDS * 1000,
    "keepalives_idle": WAIT_SECONDS // 2,
    "keepalives_interval": 1,
}
_BEGIN = """
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL lock_timeout = {wait:.0f};
SET LOCAL idle_in_transaction_session_timeout = {idle:.0f};
SET LOCAL tcp_user_timeout = {idle:.0f};  -- a session whose link is cut in the middle of a message is not idle
SET LOCAL tcp_keepalives_idle = 1;
SET LOCAL tcp_keepalives_interval = 1;
SET LOCAL synchronous_commit = on;
SET LOCAL enable_seqscan = off;  -- every hot query has an index, which stale statistics must not rule out
SET LOCAL jit = off;
SELECT pg_advisory_xact_lock(hashtext('dayzero'))
"""


class PostgreSQL(Database):
    key_type = "BIGINT"
    bytes_type = "BYTEA"

    def __init__(self, url: str) -> None:
        super().__init__()
        self._psycopg = import_extra("psycopg", "postgres")
        self._errors = self._psycopg.Error
        unreadable = InputError("The store's URL cannot be read. Percent-encode special characters in its password.")
        try:
            self._parts = self._psycopg.conninfo.conninfo_to_dict(url)
        except self._errors:
            raise unreadable from None
        # An unescaped @ or / in a password spills the rest of it into the host, port or database name.
        if any("@" in str(self._parts.get(part, "")) for part in ("host", "port", "dbname")):
            raise unreadable
        self.name = f"postgresql://{self._parts.get('host', '')}/{self._parts.get('dbname', '')}"

    def among(self, value: int) -> str:
        return f"= ANY(${value})"

    def has_table(self, name: str) -> bool:
        ((found,),) = self.query("SELECT to_regclass($1) IS NOT NULL", name)
        return bool(found)

    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """In one message. With COPY, a client that froze half way would be beyond the server's time-outs."""
        objects = [{name: value for name, value in zip(columns, row, strict=True) if value is not None} for row in rows]
        names = ", ".join(columns)
        sql = f"INSERT INTO {table} ({names}) SELECT {names} FROM json_populate_recordset(NULL::{table}, $1)"
        self.query(sql, json.dumps(objects, ensure_ascii=False))

    def scrub(self, wait: float) -> bool:
        """Deleted rows go when PostgreSQL next vacuums."""
        return True

    def _connect(self) -> Any:
        return self._psycopg.connect(
            **_DEFAULTS | self._parts | {"client_encoding": "UTF8"},
            autocommit=True,
            prepare_threshold=None,
            cursor_factory=self._psycopg.RawCursor,
        )

    def _begin(self, wait: float) -> None:
        self.query(_BEGIN.format(wait=wait * 1000, idle=IDLE_SECONDS * 1000))

    def _execute(self, connection: Any, sql: str, values: Sequence[Any]) -> Any:
        return connection.execute(sql, values or None)
