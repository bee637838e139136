"""Retraining replaces a model only with one that is no worse."""

import json
import math
import os
import threading
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest

import dayzero as dz
from dayzero.evaluation import retraining
from dayzero.evaluation.metrics import Estimate
from dayzero.server.service import Service
from dayzero.store import lease
from dayzero.store.log import Store
from dayzero.training.prepared import PreparedData
from tests.live.servers import wait_for
from tests.live.store.support import counted, sql

MODEL = Path("feed.dz")
LEVEL = Estimate(-0.001, -0.01, 0.01)
CLEARLY_BEHIND = Estimate(-0.001, -0.002, -0.0005)
UNKNOWN = Estimate(math.nan, math.nan, math.nan)


def deployed(events, model, early=None, **options):
    """A model of the first half of a log, and a store of all of it."""
    dz.import_log(events, store="feed.db")
    dz.fit(events[: len(events) // 2] if early is None else early, model=model, output=MODEL, **options)
    return MODEL.read_bytes()


def flipped(events):
    return events.with_columns(label=1 - pl.col("label"))


def test_the_new_model_has_counted_every_event_once(log, monkeypatch):
    monkeypatch.setattr(retraining, "is_no_worse", lambda report: True)
    before = deployed(log.events, log.model, seed=3)
    result = dz.retrain(MODEL, store="feed.db")
    assert result.replaced
    assert Path("feed.dz.previous").read_bytes() == before

    described = dz.load(MODEL).describe()
    assert (described["model"], described["settings"]["seed"]) == (log.model, 3)
    assert described["period"][1] <= result.report.predictions["time"].min().isoformat()
    assert described["store_position"] == len(log.events)
    dz.import_log(log.events, store="other.db")
    for store in ("feed.db", "other.db"):
        with dz.load(MODEL, store=store) as rec:
            assert counted(rec) == len(log.events)

    again = dz.retrain(MODEL, store="feed.db")
    assert (again.replaced, again.report) == (False, None)


def test_a_better_model_goes_in(feed, run):
    before = deployed(feed.events, "user-rate", early=flipped(feed.events[:3000]))
    result = json.loads(run("retrain", MODEL, "--store", "feed.db", "--json").out)
    assert result["replaced"]
    assert "retrained beats current" in result["message"]
    assert MODEL.read_bytes() != before


def test_a_worse_model_stays_out(feed, run):
    """The store's history has gone wrong."""
    before = deployed(pl.concat([flipped(feed.past), feed.future]), "user-rate", early=feed.past)
    result = run("retrain", MODEL, "--store", "feed.db")
    assert result.code == 0
    assert result.out.startswith("feed.dz stays. retrained loses to current")
    assert MODEL.read_bytes() == before
    assert not Path("feed.dz.previous").exists()


@pytest.mark.parametrize(
    ("lead", "cold_lead", "accepted"),
    [
        (LEVEL, LEVEL, True),
        (LEVEL, UNKNOWN, True),
        (UNKNOWN, UNKNOWN, False),
        (CLEARLY_BEHIND, LEVEL, False),
        (LEVEL, CLEARLY_BEHIND, False),
        (Estimate(-0.05, -0.2, 0.1), LEVEL, False),
    ],
)
def test_no_worse_means_neither_clearly_nor_much_worse(lead, cold_lead, accepted):
    metrics = {"current": {"auroc": Estimate(0.7, 0.6, 0.8)}, "retrained": {"lead": lead, "cold_lead": cold_lead}}
    assert retraining.is_no_worse(SimpleNamespace(metrics=metrics)) == accepted


def test_a_store_that_lacks_the_items_is_refused(feed):
    deployed(feed.events, "popular", items=feed.items)
    with pytest.raises(dz.InputError, match="table of items"):
        dz.retrain(MODEL, store="feed.db")
    assert dz.retrain(MODEL, store="feed.db", items=feed.items).report


def test_a_failed_run_changes_nothing(feed, monkeypatch):
    before = deployed(feed.events, "user-rate", early=flipped(feed.events[:3000]))

    def full_disk(path, *contents):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(retraining.model_file, "write_draft", full_disk)
    with pytest.raises(dz.InputError, match="No space left"):
        dz.retrain(MODEL, store="feed.db")
    assert MODEL.read_bytes() == before
    assert [path.name for path in Path().glob("*feed.dz*")] == ["feed.dz"]
    assert sql("feed.db", "SELECT leased_until FROM dayzero") == [(0,)]


def test_a_rollback_during_the_run_stands(feed, monkeypatch):
    deployed(feed.events, "user-rate", early=flipped(feed.events[:3000]))
    older = dz.fit(feed.past, model="popular")
    fit = PreparedData.fit
    monkeypatch.setattr(PreparedData, "fit", lambda *arguments: older.save(MODEL) or fit(*arguments))
    with pytest.raises(dz.InputError, match="replaced during the retraining"):
        dz.retrain(MODEL, store="feed.db")
    assert dz.load(MODEL).version == older.version


def test_runs_take_turns_and_a_dead_one_is_not_waited_for(feed, monkeypatch, caplog):
    monkeypatch.setattr(lease, "_POLL_SECONDS", 0.01)
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 3600)
    caplog.set_level("INFO", "dayzero")
    deployed(feed.events, "popular", early=feed.events)
    second = threading.Thread(target=dz.retrain, args=[MODEL], kwargs={"store": "feed.db"})
    with Store("feed.db") as store, lease.retraining_lease(store):
        second.start()
        wait_for(lambda: "Waiting for another retraining" in caplog.text)
        assert second.is_alive()
        later = lease.clock() + lease.TERM
        monkeypatch.setattr(lease, "clock", lambda: later)
        wait_for(lambda: not second.is_alive())


def test_a_server_retrains_and_swaps_by_itself(feed):
    deployed(feed.events, "user-rate", early=flipped(feed.events[:3000]))
    os.utime(MODEL, (0, 0))
    service = Service(MODEL, "feed.db", {}, retrain_every=timedelta(days=1))
    try:
        wait_for(lambda: any(service.retrainer.runs.values()), 120)
        assert service.retrainer.runs == {"done": 1, "failed": 0}
        wait_for(lambda: service.swaps["done"])
        assert counted(service.current) == len(feed.events)
    finally:
        service.close()


def test_an_interval_of_nothing_is_refused(run):
    assert "retrain_every" in run("serve", MODEL, "--retrain-every", "0").err
