"""An acknowledged write is on disk and applied, whatever happens to the store."""

import contextlib
import sqlite3
from pathlib import Path

import pytest

import dayzero as dz
from dayzero.store import follower, upkeep
from dayzero.store.log import Store
from tests.live.servers import wait_for
from tests.live.store.support import like, log_of, sql, sqlite_only


def items_of(rec, user="x"):
    return sorted(rec.history(user)["item"])


def copy_database(source, target):
    with contextlib.closing(sqlite3.connect(source)) as old, contextlib.closing(sqlite3.connect(target)) as new:
        old.backup(new)


@pytest.mark.parametrize("lost", ["the file", "the -wal file", "replaced"])
@sqlite_only
def test_no_write_is_acknowledged_once_the_file_is_gone(lost, replica, store, tmp_path):
    rec = replica()
    rec.observe(like("x", "a1"))
    copy_database(store, backup := tmp_path / "backup.db")
    rec.observe(like("x", "a2"))
    if lost == "replaced":
        backup.replace(store)
    else:
        Path(store if lost == "the file" else f"{store}-wal").unlink()
    for _ in range(2):
        with pytest.raises(dz.StoreError, match="deleted, moved or replaced"):
            rec.observe(like("x", "a3"))
    assert not rec.status().store_up
    assert items_of(rec) == ["a1", "a2"]
    rec.close()
    if lost != "the file":
        assert items_of(replica()) == (["a1"] if lost == "replaced" else ["a1", "a2"])


def test_replicas_rebuild_when_the_log_goes_back_and_numbers_are_reused(replica, store, refit, feed, monkeypatch):
    monkeypatch.setattr(upkeep, "POLL_SECONDS", 3600)
    rec = replica()
    idle = replica()
    rec.observe(like("x", "a1"))
    rec.observe([like("x", "a2"), like("x", "a3")])
    idle.sync()
    rec.snapshot()
    fitted_on_lost_records = refit(feed.past, store=store)
    sql(store, "DELETE FROM dayzero_log WHERE number > 1")  # as a standby that was behind

    rec.observe(like("x", "a4"))
    assert items_of(rec) == ["a1", "a4"]
    rec.forget("u3")
    rec.observe(like("y", "a5"))
    idle.sync()
    for each in (rec, idle, replica()):
        assert items_of(each) == ["a1", "a4"]
        assert not each.knows("u3")
    served = replica(fitted_on_lost_records)
    assert served.knows("y")
    assert not served.knows("u3")


@sqlite_only
def test_a_backup_may_be_restored_under_a_replica(replica, store, tmp_path):
    rec = replica()
    rec.observe(like("x", "a1"))
    copy_database(store, backup := tmp_path / "backup.db")
    rec.observe(like("x", "a2"))
    copy_database(backup, store)
    wait_for(lambda: items_of(rec) == ["a1"])
    rec.observe(like("x", "a3"))
    assert items_of(rec) == items_of(replica()) == ["a1", "a3"]


def test_a_store_whose_writes_are_blocked_is_down_with_no_traffic(replica, store, monkeypatch):
    monkeypatch.setattr(upkeep, "HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(follower, "SLOW_SECONDS", 0.1)
    rec = replica()
    with Store(store) as other, other.writing():
        wait_for(lambda: not rec.status().store_up)
        assert len(rec.recommend("u1")) == 10
    wait_for(lambda: rec.status().store_up)


def test_snapshots_do_not_pile_up(replica, store, feed, refit):
    in_service = replica()
    in_service.observe(like("x", "a1"))
    in_service.snapshot()
    for cycle in range(3):
        with dz.load(refit(feed.past[cycle:]), store=store) as rec:
            rec.observe(like("x", "a2"))
    assert len(sql(store, "SELECT DISTINCT model, position FROM dayzero_snapshots")) == 2
    assert replica().status().snapshot_position == 1


@sqlite_only
def test_a_damaged_snapshot_is_passed_over_and_replaced(replica, store, model):
    with dz.load(model, store=store) as rec:
        rec.observe(like("x", "a1"))
    sql(store, "UPDATE dayzero_snapshots SET bytes = substr(bytes, 1, 5000)")
    with dz.load(model, store=store) as rec:
        assert items_of(rec) == ["a1"]
        assert rec.status().snapshot_position == 0
    assert replica().status().snapshot_position == len(log_of(store)) == 1


@sqlite_only
def test_commits_reach_the_drive_on_macos_too(store):
    Store(store, "engagement").close()
    assert sql(store, "PRAGMA fullfsync") == [(1,)]
