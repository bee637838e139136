"""A backup is whole and private, and what is restored from it serves as the store did."""

import contextlib
import itertools
import stat
import threading

import pytest

import dayzero as dz
from dayzero.store import backups
from dayzero.store.log import open_database
from tests.live.servers import wait_for
from tests.live.store.support import counted, like, log_of, scores, sql, sqlite_only


def test_a_backup_under_writes_holds_all_that_was_acknowledged(replica, store, tmp_path, monkeypatch):
    """Each step opens an impression and closes the one before, so a copy of two moments would lose or double one."""
    monkeypatch.setattr(backups, "PAGE", 3)
    rec = replica()
    acknowledged = []
    stop = threading.Event()

    def write():
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            rec.show({"id": f"s{number}", "user": f"user{number}", "item": "a1"})
            acknowledged.append(f"s{number}")
            rec.record(like(f"user{number - 1}", "a1", id=f"s{number - 1}"))

    writer = threading.Thread(target=write)
    writer.start()
    try:
        wait_for(lambda: len(acknowledged) > 10)
        before = len(acknowledged)
        dz.backup(store, backup := tmp_path / "copy.backup")
    finally:
        stop.set()
        writer.join()

    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert [path.name for path in tmp_path.glob("*copy*")] == ["copy.backup"]
    closed = [record.impression for record in log_of(backup) if record.impression]
    held = closed + [name for (name,) in sql(backup, "SELECT id FROM dayzero_open")]
    assert len(held) >= before
    assert sorted(held) == sorted(acknowledged[: len(held)])


@pytest.mark.parametrize("target", ["sqlite", "postgres"])
def test_a_restored_store_serves_as_before(replica, store, model, target, request, run):
    rec = replica()
    rec.add_items({"item": "fresh", "title": "Déjà vu"})
    rec.record([like("ana", "fresh", id="e1"), like("bo", "a2", id="e2")])
    rec.forget("bo")
    rec.show({"id": "s1", "user": "ana", "item": "a3"}, experiment="control")
    assert run("backup", store, "-o", "monday.backup").code == 0

    restored = "restored.db" if target == "sqlite" else request.getfixturevalue("postgres").new_database()
    assert run("restore", "monday.backup", "--store", restored).code == 0
    assert log_of(restored) == log_of(store)
    assert sql(restored, "SELECT id FROM dayzero") == sql(store, "SELECT id FROM dayzero")
    with dz.load(model, store=restored) as again:
        assert scores(again, "ana") == pytest.approx(scores(replica(), "ana"), abs=1e-5)
        before = counted(again)
        assert again.record([like("ana", "fresh", id="e1"), like("bo", "a2", id="e2"), like("ana", "a3")]) == (1, 2)
        assert counted(again) == before + 1
    assert dz.live_report(restored).experiments[0].clicks == 1

    refused = run("restore", "monday.backup", "--store", restored)
    assert refused.code == 2
    assert len(log_of(restored)) == len(log_of(store)) + 1


def test_a_store_of_an_older_format_is_copied_as_it_is(old_store, postgres, tmp_path):
    dz.backup(old_store, backup := tmp_path / "old.backup")
    with contextlib.closing(open_database(old_store, create=False)) as database:
        assert database.query("SELECT format FROM dayzero") == [(1,)]
    contents = backup.read_bytes()
    dz.restore(backup, store=(restored := postgres.new_database()))
    assert backup.read_bytes() == contents
    assert log_of(restored) == log_of(old_store)


@sqlite_only
def test_a_failed_backup_changes_no_file(replica, store, model, tmp_path):
    replica().record(like("ana", "a1"))
    dz.backup(store, backup := tmp_path / "copy.backup")
    contents = backup.read_bytes()
    for source, output, problem in [
        (store, store, "also an input"),
        (backup, store, "is in use"),
        (tmp_path / "missing.db", backup, "no store at"),
        (model, backup, "not a database"),
        ("mysql://ana:secret@localhost/feed", backup, "A store is the path"),
    ]:
        with pytest.raises(dz.DayzeroError, match=problem):
            dz.backup(source, output)
    assert backup.read_bytes() == contents
    assert len(log_of(store)) == 1
