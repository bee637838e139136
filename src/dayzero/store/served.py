"""The models that have been served with a store."""

import os
from typing import NamedTuple

from dayzero.base.tasks import LogKind
from dayzero.store import log
from dayzero.store.database import Database

_BALLAST_BYTES = 2**20
_REFUSED = "refused:"  # before a fingerprint, so that the row is never taken for that of a served model


class ServedModel(NamedTuple):
    model: str
    """The fingerprint of its file."""
    attached: int
    """The last number in the log when it was first used here."""
    kind: LogKind
    events: int
    """How many it was fitted on."""
    newest: int
    """When the last of them was known."""


def attached_at(database: Database, model: str) -> int:
    rows = database.query("SELECT attached FROM dayzero_models WHERE model = $1", model)
    return rows[0][0] if rows else log.last_number(database)


def mark_seen(database: Database, served: ServedModel, now: int, heavy: bool = False) -> None:
    """Say that a model is in use, or with a time of 0 that it is not. A `heavy` write also needs room on the disk."""
    database.query(
        "INSERT INTO dayzero_models (model, attached, kind, events, newest, seen, ballast) "
        "VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (model) DO UPDATE "
        "SET kind = excluded.kind, events = excluded.events, newest = excluded.newest, seen = excluded.seen, "
        "ballast = excluded.ballast",
        *served,
        now,
        os.urandom(_BALLAST_BYTES) if heavy else None,
    )


def mark_refused(database: Database, model: str) -> None:
    sql = "INSERT INTO dayzero_models (model, attached) VALUES ($1, 0) ON CONFLICT (model) DO NOTHING"
    database.query(sql, _REFUSED + model)


def was_refused(database: Database, model: str) -> bool:
    return bool(database.query("SELECT 1 FROM dayzero_models WHERE model = $1", _REFUSED + model))


def clear_refusal(database: Database, model: str) -> None:
    database.query("DELETE FROM dayzero_models WHERE model = $1", _REFUSED + model)


def latest(database: Database) -> ServedModel | None:
    """The model that came last."""
    columns = ", ".join(ServedModel._fields)
    rows = database.query(
        f"SELECT {columns} FROM dayzero_models WHERE events IS NOT NULL ORDER BY attached DESC, events DESC LIMIT 1"
    )
    return ServedModel._make(rows[0]) if rows else None
