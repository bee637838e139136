"""A forgotten user is gone from the log, the snapshots, the replicas and later models."""

import contextlib
import sqlite3
import stat
import subprocess
from pathlib import Path

import polars as pl
import pytest
from numpy.testing import assert_allclose

import dayzero as dz
from dayzero.bundle import ModelBundle
from dayzero.store import replica as replica_module
from dayzero.store import snapshots
from dayzero.store.log import Store
from tests.live.servers import wait_for
from tests.live.store.support import ago, like, log_of, offered, scores, sql, sqlite_only, with_rows


def stored_bytes(store):
    """All that the tables hold, and for SQLite all that its files hold."""
    rows = [row for table in ("log", "open", "imported") for row in sql(store, f"SELECT * FROM dayzero_{table}")]
    parts = [bytes(part) for (part,) in sql(store, "SELECT bytes FROM dayzero_snapshots")]
    return b"".join([repr(rows).encode(), *parts, file_bytes(store)])


def file_bytes(store):
    """By another process, as closing a file here would release SQLite's locks on it."""
    if store.startswith("postgresql:"):
        return b""
    paths = [path for path in (store, f"{store}-wal") if Path(path).exists()]
    return subprocess.run(["cat", *paths], capture_output=True, check=True).stdout


def test_forget_reaches_the_log_the_snapshots_and_the_replicas(replica, store, feed):
    rec = replica()
    other = replica()
    rec.add_users({"user": "secret-name", "city": "Private Town"})
    rec.observe(feed.future.with_columns(pl.col("user").replace("u2", "secret-name")))
    rec.record(like("secret-name", "a1", id="telling-id"))
    rec.show({"user": "secret-name", "item": "a2", "id": "telling-too"})
    rec.snapshot()
    assert all(secret in stored_bytes(store) for secret in (b"Private Town", b"telling"))

    rec.forget("secret-name")
    rec.forget("u3")  # who is in the model file too
    assert not any(secret in stored_bytes(store) for secret in (b"Private Town", b"telling"))
    assert [record.kind for record in log_of(store) if record.who == "secret-name"] == ["forget"]
    wait_for(lambda: not other.knows("u3"))
    for each in (rec, other, replica()):
        assert not each.knows("secret-name")
        assert_allclose(scores(each, "u3"), scores(each, "stranger"))

    rec.snapshot()
    parts = b"".join(part for (part,) in sql(store, "SELECT bytes FROM dayzero_snapshots ORDER BY part"))
    assert b'"u4"' in parts
    assert b"secret-name" not in parts


@sqlite_only
def test_forget_copies_no_model_and_an_unknown_id_leaves_the_snapshot(replica, monkeypatch):
    rec = replica()
    rec.observe(like("x", "a1"))
    rec.snapshot()
    with monkeypatch.context() as patch:
        patch.setattr(ModelBundle, "pack", None)
        patch.setattr(ModelBundle, "__deepcopy__", lambda *_: pytest.fail("copied"), raising=False)
        rec.forget("never-heard-of")
        assert rec.status().snapshot_position == 1
        rec.forget("u3")
        assert rec.status().snapshot_position == 0


def test_a_snapshot_that_a_forget_overtakes_is_not_kept(replica, store, monkeypatch):
    rec = replica()
    rec.observe(like("x", "a1"))
    keep = snapshots.keep
    monkeypatch.setattr(snapshots, "keep", lambda *arguments: (rec.forget("x"), keep(*arguments)))
    rec.snapshot()
    assert not sql(store, "SELECT 1 FROM dayzero_snapshots")
    monkeypatch.undo()


@sqlite_only
def test_forget_is_not_acknowledged_while_a_reader_keeps_the_rows_on_disk(replica, store, monkeypatch):
    monkeypatch.setattr(replica_module, "SCRUB_SECONDS", 0.1)
    rec = replica()
    rec.add_users({"user": "x", "city": "Private Town"})
    with contextlib.closing(sqlite3.connect(store, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM dayzero_log").fetchall()
        with pytest.raises(dz.StoreError, match="another program is reading"):
            rec.forget("x")
        assert not rec.knows("x")
    wait_for(lambda: b"Private Town" not in file_bytes(store))


def test_a_batch_that_is_sent_again_does_not_bring_the_user_back(replica, store):
    rec = replica()
    batch = [like("x", "a1", id="e1"), like("x", "a2", time=ago(minutes=1)), like("y", "a1", id="e2")]
    shown = {"user": "x", "item": "a3", "id": "s1"}
    rec.record(batch)
    rec.show(shown)
    rec.forget("x")
    assert rec.record(batch) == (0, 3)
    assert rec.show(shown) == (0, 1)
    assert not rec.knows("x")
    assert rec.record(like("x", "a4", id="e3")) == (1, 0)


@pytest.mark.parametrize("files_were_purged", [False, True])
@sqlite_only
def test_a_user_who_comes_back_keeps_only_the_new_history(files_were_purged, replica, store, feed, refit):
    rec = replica()
    rec.forget("u3")
    rec.observe(like("u3", "a9"))
    old = feed.past.filter(pl.col("user") != "u3") if files_were_purged else feed.past
    files = with_rows(old, [like("u3", "a9", time=ago()), like("u3", "a8", time=ago())])
    for options in ({}, {"store": store}):
        served = replica(refit(files, model="lwa", epochs=0.1, **options))
        assert sorted(served.history("u3")["item"]) == ["a8", "a9"]
        assert offered(served) - offered(served, "u3") == {"a8", "a9"}
    dz.import_log(files, store=store)
    assert sorted(record.item for record in log_of(store) if record.who == "u3" and record.item) == ["a8", "a9"]


@sqlite_only
def test_a_new_store_is_private(store):
    with Store(store, "engagement"):
        files = list(Path(store).parent.glob("log.db*"))
        assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
        assert len(files) == 3
