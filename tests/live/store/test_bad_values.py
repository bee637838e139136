"""One bad value does no lasting harm."""

from datetime import timedelta

import polars as pl
import pytest

import dayzero as dz
from tests.live.store.support import ago, like, log_of, offered, sqlite_only

pytestmark = sqlite_only


@pytest.fixture
def recent(feed):
    """The feed's events, moved so that they end an hour ago."""
    return feed.events.with_columns(pl.col("time") + (ago(hours=1) - feed.events["time"].max()))


def test_expiry_goes_by_the_clock_and_ends_with_its_setting(store, model):
    with dz.load(model, store=store, expire_after="1d") as rec:
        rec.add_items({"item": ["fresh", "stale"], "published": [None, "2020-01-01"]})
        assert offered(rec) == offered(rec, at="2099-01-01") == {"fresh"}
        assert rec.status().live_items == 1
    with dz.load(model, store=store) as rec:
        assert len(offered(rec)) == 202


def test_a_long_label_delay_does_not_move_the_present(recent, refit, replica):
    young = offered(dz.load(refit(recent)), max_age="5d")
    delayed = refit(recent, label_delay="30d")
    assert offered(dz.load(delayed), max_age="5d") == young != set()
    assert len(dz.load(delayed).rank("u1", ["a1"], at=ago())) == 1
    rec = replica(delayed, expire_after="6d")
    assert offered(rec) >= young
    assert rec.expire("1000d") == 0
    rec.observe(like("x", "a1"))
    assert rec.knows("x")


def test_a_refit_keeps_ages_and_an_item_that_comes_back_is_new(store, recent, refit, replica, monkeypatch):
    rec = replica(refit(recent), expire_after="5d")
    with monkeypatch.context() as patch:
        patch.setattr("dayzero.store.replica.clock", lambda: int(pl.Series([ago(days=9)]).dt.epoch()[0]))
        rec.add_items({"item": ["old", "deleted", "expired"]})
    rec.remove_items(["deleted"])
    rec.add_items({"item": ["deleted", "expired"]})
    rec.observe(like("x", "a1"))
    for each in (rec, replica(refit(recent, store=store))):
        assert offered(each, max_age=timedelta(days=2)) & {"old", "deleted", "expired"} == {"deleted", "expired"}


def test_an_unknown_item_that_was_deleted_stays_deleted(store, recent, refit, replica):
    rec = replica(refit(recent))
    assert rec.remove_items(["early"]) == 0
    rec.observe([like("x", "early"), like("x", "late")])
    for each in (rec, replica(refit(recent, store=store))):
        assert offered(each) & {"early", "late"} == {"late"}


def test_what_was_accepted_can_be_fitted(store, feed, refit, replica):
    dz.import_log(feed.past, store=store)
    rec = replica(refit(store=store))
    rec.add_items([{"item": f"a{n}", "price": n, "vector": [0.5, n / 9, 1.5]} for n in range(1, 99)])
    rec.add_items({"item": "a1", "price": "ask"})
    rec.add_items([{"item": "a2", "vector": [0.5]}, {"item": "no-events", "price": "1,234", "vector": [0.1, 0.2]}])
    rec.add_users({"user": "no-events", "age": 30})
    features = dz.load(refit(store=store)).describe()["features"]["item"]
    assert features == {"price": "number", "vector": "vector"}
    refit(feed.past, items=feed.items, store=store)


def test_an_attribute_name_for_each_item_costs_what_was_sent(store, feed, refit, replica):
    rec = replica()
    for batch in range(4):
        rec.add_items([{"item": f"n{batch}-{n}", f"name{batch}x{n}": "value"} for n in range(150)])
    assert max(len(record.data) for record in log_of(store)) < 30
    summary = dz.load(refit(feed.past, store=store)).describe()
    assert 150 < len(str(summary)) < 20_000
    assert len(offered(replica())) == 800
