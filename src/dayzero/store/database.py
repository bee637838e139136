"""One connection to a database, behind the few calls that a store needs. It reconnects by itself."""

import contextlib
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from dayzero.errors import StoreError

WAIT_SECONDS = 10
"""How long a write waits for other writers."""


class Database(ABC):
    """Statements are written once, with `$1` and so on for values, which both databases read."""

    name: str
    """Safe to show: it holds no password."""
    key_type: str
    bytes_type: str
    _errors: type[Exception]

    def __init__(self) -> None:
        self._connection: Any = None
        self._lock = threading.RLock()
        self._busy_since: float | None = None

    @abstractmethod
    def among(self, value: int) -> str:
        """The SQL that follows an expression to test whether it is in the list given as this value."""

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None: ...

    @abstractmethod
    def scrub(self, wait: float) -> bool:
        """Overwrite what the database's files still hold of deleted rows. False if others are in the way."""

    @abstractmethod
    def _connect(self) -> Any: ...

    @abstractmethod
    def _begin(self, wait: float) -> None:
        """Start a transaction, once no other that writes is under way."""

    @abstractmethod
    def _execute(self, connection: Any, sql: str, values: Sequence[Any]) -> Any:
        """Returns the cursor."""

    def query(self, sql: str, *values: Any) -> list[Any]:
        with self._connected() as connection:
            cursor = self._execute(connection, sql, values)
            return list(cursor.fetchall()) if cursor.description else []

    @contextlib.contextmanager
    def transaction(self, wait: float) -> Iterator[None]:
        """Only one at a time runs on a store, so records are numbered in commit order."""
        with self._turn(wait) as wait_left:
            self._begin(wait_left)
            try:
                yield
                self.query("COMMIT")
            except BaseException:
                self.close()
                raise

    def busy_for(self) -> float:
        """How many seconds the statement under way has taken."""
        since = self._busy_since
        return 0 if since is None else time.monotonic() - since

    def close(self) -> None:
        """Which also rolls back."""
        with self._lock:
            connection = self._connection
            self._connection = None
            if connection:
                connection.close()

    def _unavailable(self, reason: str) -> StoreError:
        return StoreError(f"The store {self.name} is unavailable: {reason}")

    @contextlib.contextmanager
    def _turn(self, wait: float) -> Iterator[float]:
        """Wait for this process's other writers. Gives the seconds that are left."""
        deadline = time.monotonic() + wait
        if not self._lock.acquire(timeout=wait):
            raise self._unavailable("other writes are holding it up.")
        try:
            yield max(deadline - time.monotonic(), 0.01)
        finally:
            self._lock.release()

    @contextlib.contextmanager
    def _connected(self) -> Iterator[Any]:
        with self._lock:
            self._busy_since = time.monotonic()
            try:
                self._connection = self._connection or self._connect()
                yield self._connection
            except self._errors as error:
                self.close()
                raise self._unavailable(str(error).splitlines()[0]) from None
            finally:
                self._busy_since = None
