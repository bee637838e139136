"""Look into a file that may be a store, without changing it."""

import contextlib
import sqlite3
from pathlib import Path
from typing import NamedTuple


class StoreSummary(NamedTuple):
    id: str
    models: set[str]
    """The fingerprints of the model files that have been served with it."""
    forgotten: set[str]


def peek(path: Path) -> StoreSummary | None:
    """None for anything but an SQLite store that can be read. Every format has the columns that this reads."""
    try:
        # Not mode=ro, which would leave a -wal and a -shm file behind.
        with contextlib.closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", uri=True)) as connection:
            connection.execute("PRAGMA query_only = ON")
            ((store,),) = connection.execute("SELECT id FROM dayzero")
            models = connection.execute("SELECT model FROM dayzero_models").fetchall()
            forgotten = connection.execute("SELECT who FROM dayzero_log WHERE kind = 'forget'").fetchall()
    except sqlite3.Error:
        return None
    return StoreSummary(store, {model for (model,) in models}, {user for (user,) in forgotten})
