"""A store's tables. A new store is made in format 1 and then migrated, so each change is written once."""

import json
import uuid

from dayzero.base.tasks import Task
from dayzero.errors import InputError
from dayzero.store.database import Database
from dayzero.store.records import content_hash

STRETCH = 8192
"""The index on users is kept by stretches of the log, so a batch dirties a few pages and not one for each user."""

_FORMAT_1 = """
CREATE TABLE dayzero (format INTEGER, id TEXT, task TEXT, last BIGINT);
CREATE TABLE dayzero_log (
    kind TEXT NOT NULL, who TEXT, item TEXT, time BIGINT, known_at BIGINT, value DOUBLE PRECISION, data TEXT,
    id TEXT, impression TEXT, refers BIGINT, number {key} PRIMARY KEY);
CREATE UNIQUE INDEX dayzero_log_id ON dayzero_log (id) WHERE id IS NOT NULL;
CREATE UNIQUE INDEX dayzero_log_impression ON dayzero_log (impression) WHERE impression IS NOT NULL;
CREATE INDEX dayzero_log_who ON dayzero_log ((number / {stretch}), who);
CREATE INDEX dayzero_log_lapse ON dayzero_log (who, item) WHERE kind = 'lapse';
CREATE TABLE dayzero_open (
    id TEXT PRIMARY KEY, who TEXT NOT NULL, item TEXT NOT NULL, time BIGINT NOT NULL, data TEXT,
    closes BIGINT NOT NULL);
CREATE INDEX dayzero_open_who ON dayzero_open (who);
CREATE INDEX dayzero_open_closes ON dayzero_open (closes);
CREATE TABLE dayzero_models (model TEXT PRIMARY KEY, attached BIGINT NOT NULL);
CREATE TABLE dayzero_snapshots (model TEXT NOT NULL, position BIGINT NOT NULL, part INTEGER NOT NULL, bytes {bytes})
"""

_FORMAT_2 = """
ALTER TABLE dayzero_log ADD COLUMN type TEXT;
ALTER TABLE dayzero_log ADD COLUMN stamp BIGINT;
ALTER TABLE dayzero_log ADD COLUMN placement TEXT;
ALTER TABLE dayzero_open ADD COLUMN placement TEXT;
CREATE INDEX dayzero_log_forget ON dayzero_log (who) WHERE kind = 'forget';
ALTER TABLE dayzero_open ADD COLUMN position BIGINT;
UPDATE dayzero_open SET position = (SELECT last FROM dayzero);
UPDATE dayzero SET last = NULL;
ALTER TABLE dayzero ADD COLUMN pruned_before BIGINT;
ALTER TABLE dayzero ADD COLUMN pruned_events BIGINT NOT NULL DEFAULT 0;
ALTER TABLE dayzero ADD COLUMN recipe TEXT;
ALTER TABLE dayzero ADD COLUMN lease_holder TEXT;
ALTER TABLE dayzero ADD COLUMN leased_until BIGINT NOT NULL DEFAULT 0;
ALTER TABLE dayzero_models ADD COLUMN kind TEXT;
ALTER TABLE dayzero_models ADD COLUMN events BIGINT;
ALTER TABLE dayzero_models ADD COLUMN newest BIGINT;
ALTER TABLE dayzero_models ADD COLUMN seen BIGINT NOT NULL DEFAULT 0;
ALTER TABLE dayzero_models ADD COLUMN ballast {bytes};
ALTER TABLE dayzero_snapshots ADD COLUMN draft BIGINT NOT NULL DEFAULT 0;
CREATE INDEX dayzero_snapshots_draft ON dayzero_snapshots (model, position, draft, part);
CREATE TABLE dayzero_shown (who TEXT NOT NULL, item TEXT NOT NULL, time BIGINT NOT NULL);
CREATE INDEX dayzero_shown_who ON dayzero_shown (who);
CREATE INDEX dayzero_shown_time ON dayzero_shown (time);
CREATE TABLE dayzero_imported (role TEXT, name TEXT, content TEXT NOT NULL, PRIMARY KEY (role, name))
"""


def create(database: Database, task: Task) -> None:
    _run(database, _FORMAT_1)
    database.query("INSERT INTO dayzero VALUES (1, $1, $2, 0)", uuid.uuid4().hex, task)


def check_readable(store: str, found: int) -> None:
    if found > FORMAT:
        raise InputError(f"{store} has format {found}, and this dayzero reads up to {FORMAT}. Upgrade dayzero.")


def upgrade(database: Database, up_to: int | None = None) -> None:
    """Within a transaction, so that it happens whole or not at all."""
    ((found,),) = database.query("SELECT format FROM dayzero")
    for version in range(found, up_to or FORMAT):
        _MIGRATIONS[version](database)
        database.query("UPDATE dayzero SET format = $1", version + 1)


def _from_format_1(database: Database) -> None:
    _run(database, _FORMAT_2)
    database.insert("dayzero_imported", ("role", "name", "content"), _seeded_entities(database))


def _seeded_entities(database: Database) -> list[tuple[str, str, str]]:
    """Format 1 did not mark imported items and users. An import that seeded the store left them at its very start."""
    first_other = database.query(
        "SELECT kind, number FROM dayzero_log WHERE kind NOT IN ('item', 'user') ORDER BY number LIMIT 1"
    )
    if not first_other or first_other[0][0] != "imported":
        return []
    rows = database.query(
        "SELECT kind, coalesce(who, item), time, data FROM dayzero_log WHERE number < $1 "
        "AND known_at = (SELECT known_at FROM dayzero_log ORDER BY number LIMIT 1)",
        first_other[0][1],
    )
    return [(role, name, content_hash(published, _without_nulls(data))) for role, name, published, data in rows]


def _without_nulls(data: str | None) -> str | None:
    if data is None:
        return None
    cells = {name: cell for name, cell in json.loads(data).items() if cell is not None}
    return json.dumps(cells, separators=(",", ":"), ensure_ascii=False)


def _run(database: Database, script: str) -> None:
    for statement in script.format(key=database.key_type, bytes=database.bytes_type, stretch=STRETCH).split(";"):
        database.query(statement)


_MIGRATIONS = {1: _from_format_1}
FORMAT = max(_MIGRATIONS) + 1
