"""The store itself: numbered records in commit order, open impressions, and snapshots of State."""

import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

from dayzero.base.files import PathLike
from dayzero.base.tasks import Task
from dayzero.errors import InputError
from dayzero.store.database import PostgreSQL, connect
from dayzero.store.records import Record

FORMAT = 1
_PAGE = 20_000
_SNAPSHOT_PART = 2**24  # bytes; both databases limit the size of one value
# The index on users is kept by stretches of the log, so a batch dirties a few pages and not one for each user.
_STRETCH = 8192
_SCHEMA = """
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
CREATE TABLE dayzero_snapshots (model TEXT NOT NULL, position BIGINT NOT NULL, part INTEGER NOT NULL, bytes BLOB)
"""


class Store:
    def __init__(self, location: PathLike, task: Task | None = None) -> None:
        """With a task, a store that does not exist is made."""
        self.database = database = connect(location)
        self.name, self.query, self.writing = database.name, database.query, database.writing
        if task is None and not isinstance(database, PostgreSQL) and not Path(location).is_file():
            raise InputError(f"There is no store at {self.name}. `dayzero import` or `dayzero serve` makes one.")
        with self.writing():
            self.query("CREATE TABLE IF NOT EXISTS dayzero (format INTEGER, id TEXT, task TEXT, last BIGINT)")
            if not self.query("SELECT format FROM dayzero"):
                self._create(task)
            if (found := self.query("SELECT format FROM dayzero")[0][0]) > FORMAT:
                raise InputError(
                    f"{self.name} has format {found}, and this dayzero reads up to {FORMAT}. Upgrade dayzero."
                )
            ((self.id, self.task),) = self.query("SELECT id, task FROM dayzero")
            if task not in (None, self.task):
                raise InputError(f"{self.name} holds a log for {self.task}, not for {task}.")

    def _create(self, task: Task | None) -> None:
        if task is None:
            raise InputError(f"{self.name} holds no dayzero store. `dayzero import` or `dayzero serve` makes one.")
        # In SQLite only INTEGER makes the key the row id, which saves an index.
        key = "BIGINT" if isinstance(self.database, PostgreSQL) else "INTEGER"
        for statement in _SCHEMA.format(key=key, stretch=_STRETCH).split(";"):
            self.query(statement)
        self.query("INSERT INTO dayzero VALUES (?, ?, ?, 0)", FORMAT, uuid.uuid4().hex, task)

    def last(self) -> int:
        return int(self.query("SELECT last FROM dayzero")[0][0])

    def append(self, records: Sequence[Record]) -> int:
        """Within `writing`. Returns the first new number."""
        first = self.last() + 1
        if records:
            rows = ((*record[:-1], number) for number, record in enumerate(records, first))
            self.database.insert("dayzero_log", rows, len(Record._fields))
            self.query("UPDATE dayzero SET last = ?", first + len(records) - 1)
        return first

    def select(self, where: str, *values: object) -> list[Record]:
        return list(map(Record._make, self.query(f"SELECT * FROM dayzero_log WHERE {where}", *values)))

    def pages(self, after: int) -> Iterator[list[Record]]:
        while page := self.select("number > ? ORDER BY number LIMIT ?", after, _PAGE):
            yield page
            after = page[-1].number

    def unheard(self, records: Sequence[Record], *places: str) -> list[Record]:
        """Without those whose id came earlier in the batch, or is in one of these "table.column" places."""
        ids = [record.id for record in records if record.id is not None]
        known: set[str | None] = set()
        for table, column in (place.split(".") for place in places if ids):
            found = self.query(
                f"SELECT {column} FROM dayzero_{table} WHERE {column} IS NOT NULL AND {column} IN ?", ids
            )
            known.update(each for (each,) in found)
        fresh = []
        for record in records:
            if record.id is None or record.id not in known:
                known.add(record.id)
                fresh.append(record)
        return fresh

    def erase(self, user: str, now: int) -> int:
        """Within `writing`: delete all that is about a user, and say so in the log. Returns that record's number."""
        where, stretches = f"number / {_STRETCH} IN ? AND who = ?", list(range(self.last() // _STRETCH + 1))
        numbers = [number for (number,) in self.query(f"SELECT number FROM dayzero_log WHERE {where}", stretches, user)]
        self.query(f"DELETE FROM dayzero_log WHERE {where}", stretches, user)
        self.query("DELETE FROM dayzero_open WHERE who = ?", user)
        self.query("DELETE FROM dayzero_snapshots")
        return self.append([Record("forget", user, known_at=now, refers=max(numbers, default=0))])

    def attach(self, model: str) -> int:
        """The last number in the log when this model was first used with it."""
        with self.writing():
            self.query("INSERT INTO dayzero_models VALUES (?, ?) ON CONFLICT DO NOTHING", model, self.last())
            return int(self.query("SELECT attached FROM dayzero_models WHERE model = ?", model)[0][0])

    def keep_snapshot(self, model: str, position: int, content: bytes) -> None:
        """Within `writing`. It replaces the model's last one, and those of models unused since before that."""
        if self.query("SELECT 1 FROM dayzero_log WHERE number > ? AND kind = 'forget'", position):
            return  # it holds a user who has been forgotten since
        ((previous,),) = self.query("SELECT max(position) FROM dayzero_snapshots WHERE model = ?", model)
        if position > (previous or 0):
            self.query("DELETE FROM dayzero_snapshots WHERE model = ? OR position < ?", model, previous or 0)
            for part, start in enumerate(range(0, len(content), _SNAPSHOT_PART)):
                values = model, position, part, content[start : start + _SNAPSHOT_PART]
                self.query("INSERT INTO dayzero_snapshots VALUES (?, ?, ?, ?)", *values)

    def snapshot(self, model: str, after: int) -> bytes:
        """The model's snapshot if it has one past this position, else nothing."""
        sql = "SELECT bytes FROM dayzero_snapshots WHERE model = ? AND position > ? ORDER BY part"
        return b"".join(part for (part,) in self.query(sql, model, after))
