"""A busy store that the first release wrote opens whole, in either database."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import psycopg
import pytest

import dayzero as dz
from tests.live.store.support import like, log_of, offered, scores, sql

FOLDER = Path(__file__).parents[2] / "formats" / "v1"
EXPECTED = json.loads((FOLDER / "busy-store.json").read_text())


@pytest.fixture
def old_store(store, tmp_path):
    if not store.startswith("postgresql:"):
        return str(shutil.copy(FOLDER / "busy-store.db", store))
    copy = shutil.copy(FOLDER / "busy-store.db", tmp_path)
    with contextlib.closing(sqlite3.connect(copy)) as source, psycopg.connect(store) as target:
        for kind, name, statement in source.execute("SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL"):
            target.execute(statement.replace("number INTEGER", "number BIGINT").replace("BLOB", "BYTEA"))
            if kind == "table":
                with target.cursor().copy(f"COPY {name} FROM STDIN") as rows:
                    for row in source.execute(f"SELECT * FROM {name}"):
                        rows.write_row(row)
    return store


def test_it_keeps_its_scores_its_ids_and_its_open_impressions(old_store):
    items = [f"a{n}" for n in range(1, 13)]
    with dz.load(FOLDER / "auto.dz", store=old_store) as rec:
        assert rec.status().snapshot_position == 323
        assert scores(rec, items=items, at="2040-01-01") == pytest.approx(EXPECTED["scores"], abs=1e-4)
        assert not rec.knows("u2")
        assert {"n1", "a5"} & offered(rec) == {"n1"}
        assert rec.record([like("u1", "a1", id="e1"), like("u1", "a6", id="e4")]) == (0, 2)
        rec.record([like("ana", "a7")])
    assert log_of(old_store)[-1].impression == "still-open"
    assert sql(old_store, "SELECT format FROM dayzero") == [(2,)]


def test_it_is_replayed_fitted_and_imported_into_as_before(old_store):
    fitted = dz.fit(store=old_store, model="popular").describe()
    assert {name: fitted[name] for name in EXPECTED["fitted"]} == EXPECTED["fitted"]
    sql(old_store, "DELETE FROM dayzero_snapshots")
    with dz.load(FOLDER / "auto.dz", store=old_store) as rec:
        assert dict(rec.history("ana")["item", "label"].rows()) == {"n1": 1, "a3": 1, "a4": 0}
    assert len(sql(old_store, "SELECT 1 FROM dayzero_imported WHERE role = 'item'")) == 12
