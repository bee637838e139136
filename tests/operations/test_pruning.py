"""Old events leave the store, and nothing then counts twice or comes back."""

import polars as pl
import pytest

import dayzero as dz
from dayzero.store import retention
from tests.live.store.support import ago, counted, like, log_of, sql, sqlite_only, training_rows


@pytest.fixture
def history():
    """One event a day for 100 days."""
    rows = [
        {"user": f"u{day % 7}", "item": f"a{day % 11}", "label": day % 2, "time": ago(days=day, hours=12)}
        for day in range(100)
    ]
    return pl.DataFrame(rows).reverse()


def refit(path, *events, **options):
    dz.fit(*events, model="popular", **options).save(path)
    return path


def test_each_event_still_counts_once(history, store, replica, tmp_path, run, monkeypatch, caplog):
    monkeypatch.setattr(retention, "_AT_ONCE", 7)
    dz.import_log(history[:30], store=store)
    early = refit(tmp_path / "early.dz", store=store)  # it resumes at a record that will be dropped
    rec = replica(early)
    dz.import_log(history, store=store)
    old = like("ana", "a1", id="old", time=ago(days=50))
    rec.record([old, like("ana", "a2")])
    rec.snapshot()
    assert counted(rec) == 102

    assert run("prune", store, "--older-than", "40d", "--dry-run").out == "Would drop 61 events.\n"
    assert len(log_of(store)) == 102
    assert run("prune", store, "--older-than", "40d").out == "Dropped 61 events.\n"
    assert len(training_rows(store)) == 41

    assert dz.import_log(history, store=store)["events"] == 0
    assert rec.record([old, like("ana", "a3")]) == (1, 1)
    assert counted(rec) == counted(replica(early)) == 103
    assert counted(replica(refit(tmp_path / "recent.dz", store=store))) == 42
    assert counted(replica(refit(tmp_path / "whole.dz", history, store=store))) == 102
    sql(store, "DELETE FROM dayzero_snapshots")
    assert counted(replica(early)) == 30 + 42
    assert "rebuilt" not in caplog.text


@sqlite_only
def test_forgetting_holds_before_and_after(history, store, replica, tmp_path):
    dz.import_log(history, store=store)
    model = refit(tmp_path / "first.dz", store=store)
    rec = replica(model)
    rec.forget("u1")
    rec.add_items({"item": "fresh"})
    assert dz.prune(store, older_than="30d")
    rec.forget("u2")
    dz.import_log(history, store=store)
    for restarted in (replica(model), dz.fit(history, store=store, model="popular")):
        assert [user for user in ("u1", "u2", "u3") if restarted.knows(user)] == ["u3"]


@sqlite_only
def test_the_last_record_stays_and_so_does_a_skip_whose_correction_does(replica, store):
    rec = replica()
    rec.record([like("ana", f"a{n}", time=ago(days=50)) for n in range(4)])
    sql(store, "UPDATE dayzero_log SET kind = 'lapse', refers = 2 WHERE number = 1")
    sql(store, "UPDATE dayzero_log SET kind = 'correction', known_at = known_at + 15 * 86400e6 WHERE number = 2")
    assert dz.prune(store, older_than="40d") == 1
    assert [record.number for record in log_of(store)] == [1, 2, 4]


@sqlite_only
def test_what_could_count_twice_is_refused(history, store):
    dz.import_log(history, store=store)
    with pytest.raises(dz.InputError, match="at least 30d"):
        dz.prune(store, older_than="7d")
    dz.prune(store, older_than="40d")
    with pytest.raises(dz.InputError, match="has no times"):
        dz.import_log(history.select("user", "item"), store=store)


@sqlite_only
def test_ratings_with_no_times_have_no_age(store):
    dz.import_log([{"user": f"u{n}", "item": "a1", "rating": n} for n in range(1, 6)], store=store)
    assert dz.prune(store, older_than="30d") == 0
