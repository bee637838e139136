"""A store, and files beside it, are read a part at a time, with the results that memory gives."""

import polars as pl
import pytest

import dayzero as dz
from dayzero.data import spool
from dayzero.data.events import Events
from dayzero.evaluation import retraining
from tests.live.store.support import counted, log_of


@pytest.fixture
def shrink(monkeypatch):
    """Makes a few hundred rows a part, and forbids loading them all."""

    def one_part(events):
        assert isinstance(events.rows, pl.DataFrame)
        return events.rows

    def apply():
        monkeypatch.setattr(spool, "PART_ROWS", 450)
        monkeypatch.setattr(spool, "_PARTS_PER_PASS", 1)
        monkeypatch.setattr(Events, "frame", property(one_part))

    return apply


def test_import_and_fit_give_the_same(log, shrink):
    events = log.events.head(1000).with_columns(slot=pl.int_range(pl.len()) % 3)
    options = {} if "rating" in events.columns else {"context": "slot"}
    count = len(events)
    events[: count * 6 // 10].write_parquet("early.parquet")
    events[: count * 8 // 10].write_parquet("grown.parquet")
    events[count * 3 // 10 :].write_parquet("late.parquet")
    pairs = events.select("user", "item", "slot").head(200)

    def run(store):
        imported = [dz.import_log(name, store=store, **options) for name in ("early.parquet", "grown.parquet")]
        assert [each["events"] for each in imported] == [count * 6 // 10, count * 2 // 10]
        alone = dz.fit(store=store, model=log.model, **options)
        both = dz.fit("late.parquet", store=store, model=log.model, **options)
        assert counted(both) == count
        records = [record._replace(stamp=None) for record in log_of(store)]
        return records, [rec.predict(pairs)["prediction"].to_list() for rec in (alone, both)]

    records, scores = run("memory.db")
    shrink()
    spooled_records, spooled_scores = run("disk.db")
    assert spooled_records == records
    for spooled, expected in zip(spooled_scores, scores, strict=True):
        assert spooled == pytest.approx(expected, abs=1e-5)


def test_retraining_gives_the_same(feed, shrink, monkeypatch):
    monkeypatch.setattr(retraining, "is_no_worse", lambda report: True)
    dz.import_log(feed.events, store="feed.db")
    for name in ("memory.dz", "disk.dz"):
        dz.fit(feed.events[:2000], model="popular", output=name)
    expected = dz.retrain("memory.dz", store="feed.db").report.verdict
    shrink()
    monkeypatch.setattr(Events, "frame", property(lambda events: events.rows.lazy().collect()))  # the test's rows
    assert dz.retrain("disk.dz", store="feed.db").report.verdict == expected
    assert counted(dz.load("disk.dz")) == len(feed.events)
