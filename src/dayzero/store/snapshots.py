"""Snapshots of State in the store, so that a restart replays only later records.

A snapshot is a model file in parts. Each part is a short transaction, so other writers are not held up, and part 0
comes last, so a snapshot that has it is whole.
"""

import contextlib
import itertools
import logging
import secrets
from pathlib import Path

from dayzero.base import model_file
from dayzero.base.files import scratch_folder
from dayzero.base.units import MINUTE
from dayzero.bundle import ModelBundle
from dayzero.data.times import clock
from dayzero.errors import ModelFileError, StoreError
from dayzero.store import log
from dayzero.store.database import Database
from dayzero.store.log import Store

logger = logging.getLogger(__name__)
_PART_BYTES = 2**22
_UNUSED_AFTER = MINUTE


def latest_position(database: Database, model: str) -> int:
    """Where the model's snapshot stands, or 0 if it has none."""
    ((position,),) = database.query("SELECT max(position) FROM dayzero_snapshots WHERE model = $1 AND part = 0", model)
    return position or 0


def keep(store: Store, model: str, position: int, path: Path) -> None:
    """It replaces the model's last snapshot, and those of the models that are no longer in use."""
    with store.writing() as database:
        in_use = "SELECT model FROM dayzero_models WHERE seen > $2"
        sql = f"DELETE FROM dayzero_snapshots WHERE model <> $1 AND model NOT IN ({in_use})"
        database.query(sql, model, clock() - _UNUSED_AFTER)

    draft = secrets.randbits(62)
    with path.open("rb") as file:
        for part, start in reversed(list(enumerate(range(0, path.stat().st_size, _PART_BYTES)))):
            file.seek(start)
            values = model, position, draft, part, file.read(_PART_BYTES)
            with store.writing() as database:
                if _is_outdated(database, model, position):
                    database.query("DELETE FROM dayzero_snapshots WHERE model = $1 AND draft = $2", model, draft)
                    return
                if part == 0:
                    older = "model = $1 AND position <= $2 AND draft <> $3"
                    database.query(f"DELETE FROM dayzero_snapshots WHERE {older}", model, position, draft)
                columns = "model, position, draft, part, bytes"
                database.query(f"INSERT INTO dayzero_snapshots ({columns}) VALUES ($1, $2, $3, $4, $5)", *values)


def _is_outdated(database: Database, model: str, position: int) -> bool:
    """Whether it may hold a user who has been forgotten since, or another replica has kept a snapshot as good."""
    forgotten = database.query("SELECT 1 FROM dayzero_log WHERE number > $1 AND kind = 'forget' LIMIT 1", position)
    return bool(forgotten) or latest_position(database, model) >= position


def restore(store: Store, model: str, after: int) -> ModelBundle | None:
    """The model's snapshot, if it has a sound one past this position."""
    where = "model = $1 AND position > $2 AND part = 0 ORDER BY position DESC LIMIT 1"
    found = store.reader.query(f"SELECT model, position, draft FROM dayzero_snapshots WHERE {where}", model, after)
    if not found:
        return None
    snapshot = "model = $1 AND position = $2 AND draft = $3"
    with scratch_folder() as folder:
        path = folder / "snapshot"
        with path.open("wb") as file:
            sql = f"SELECT bytes FROM dayzero_snapshots WHERE {snapshot} AND part = $4"
            for part in itertools.count():
                if not (rows := store.reader.query(sql, *found[0], part)):
                    break
                file.write(rows[0][0])
        with contextlib.suppress(ModelFileError):
            bundle = ModelBundle.unpack(*model_file.read(path).contents)
            if log.holds(store.reader, bundle.position, bundle.stamp):
                return bundle
    logger.warning(f"A snapshot in {store.name} cannot be used, so the log is replayed instead.")
    with contextlib.suppress(StoreError), store.writing() as database:
        database.query(f"DELETE FROM dayzero_snapshots WHERE {snapshot}", *found[0])
    return None


def drop(database: Database, spared_model: str | None) -> None:
    """Delete every snapshot, or all but one model's."""
    database.query("DELETE FROM dayzero_snapshots WHERE model <> $1", spared_model or "")
