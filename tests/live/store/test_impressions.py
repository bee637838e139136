"""How an impression ends."""

import polars as pl
import pytest

from tests.live.servers import wait_for
from tests.live.store.support import ago, counted, like, log_of, sqlite_only, training_rows, wait_for_lapses


def outcomes(store):
    return [(record.kind, record.item, record.value) for record in log_of(store)]


def test_an_impression_ends_once_as_a_like_or_a_skip(replica, store):
    first = replica(label_window="1h")
    second = replica(label_window="1h")
    times = {"a1": ago(minutes=1), "a2": ago(minutes=1), "a3": ago(hours=2)}
    shown = [{"user": "x", "item": item, "id": f"s-{item}", "time": time} for item, time in times.items()]
    assert first.show(shown) == (3, 0)
    assert second.show(shown) == (0, 3)
    wait_for(lambda: len(first.history("x")) == 1)
    second.observe([like("x", "a1", id="s-a1"), like("x", "a2")])
    assert dict(second.history("x")["item", "label"].rows()) == {"a1": 1, "a2": 1, "a3": 0}
    assert outcomes(store) == [("lapse", "a3", 0), ("event", "a1", 1), ("event", "a2", 1)]
    assert first.show(shown) == (0, 3)
    rows = training_rows(store)
    assert dict(rows.select("item", pl.col("time").cast(pl.Datetime)).rows()) == times
    assert (rows["known_at"] > rows["time"]).all()


@pytest.mark.parametrize("late", [{"id": "s1"}, {}])
def test_a_late_like_replaces_its_skip(late, replica, store):
    rec = replica(label_window="0s")
    rec.show({"user": "x", "item": "a1", "id": "s1"})
    wait_for_lapses(store, rec)
    assert rec.record(like("x", "a1", id="s1", label=0)) == (0, 1)
    assert rec.record(like("x", "a1", **late)) == (1, 0)
    for each in (rec, replica()):
        assert each.history("x")["item", "label"].rows() == [("a1", 1)]
        assert counted(each) == 3201
    lapse = log_of(store)[0]
    ((shown_at, known_at, value),) = training_rows(store)["time", "known_at", "value"].rows()
    assert (shown_at, value) == (lapse.time, 1)
    assert known_at > lapse.known_at


def test_a_like_that_overtakes_its_impression_leaves_no_skip(replica, store):
    rec = replica(label_window="0s")
    rec.record([like("x", "a1"), like("x", "a2", time=ago(seconds=5)), like("x", "a3", time=ago(days=1))])
    shown = [{"user": "x", "item": item, "id": item, "time": ago(seconds=9)} for item in ("a2", "a3")]
    rec.show([{"user": "x", "item": "a1"}])
    rec.show(shown)
    wait_for_lapses(store, rec)
    assert [each for each in outcomes(store) if each[0] == "lapse"] == [("lapse", "a3", 0)]
    assert rec.show(shown) == (0, 2)


@pytest.mark.parametrize("named", [{"id": "s1"}, {}])
@sqlite_only
def test_a_like_long_after_a_skip_is_a_new_event(named, replica, store):
    rec = replica()
    rec.show({"user": "x", "item": "a1", "id": "s1", "time": ago(days=90)})
    wait_for_lapses(store, rec)
    rec.record(like("x", "a1", **named))
    rows = training_rows(store).sort("time")
    assert rows["value"].to_list() == [0, 1]
    assert rows["time"].cast(pl.Datetime)[1] > ago(minutes=10)


def test_an_unlike_with_the_likes_id_is_stored_once(replica, store):
    rec = replica()
    rec.record(like("x", "a1", id="e1"))
    assert rec.record(like("x", "a1", id="e1", label=0)) == (1, 0)
    assert rec.record([like("x", "a1", id="e1"), like("x", "a1", id="e1", label=0)]) == (0, 2)
    assert outcomes(store) == [("event", "a1", 1), ("event", "a1", 0)]


@sqlite_only
def test_a_stated_skip_of_an_impression_is_put_right_too(replica, store):
    rec = replica()
    rec.show({"user": "x", "item": "a1", "id": "s1"})
    rec.record(like("x", "a1", id="s1", label=0))
    rec.record(like("x", "a1", id="s1"))
    assert rec.history("x")["label"].to_list() == training_rows(store)["value"].to_list() == [1]
