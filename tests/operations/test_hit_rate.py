"""A model of actions is watched by how often its lists hold what users do next."""

import math

import pytest

import dayzero as dz
from dayzero.store import hit_rate
from tests.live.clients import client_of, metric


@pytest.fixture(scope="module")
def shop_file(shop_tables, tmp_path_factory):
    events, items = shop_tables
    path = tmp_path_factory.mktemp("shop") / "shop.dz"
    dz.fit(events, items=items, epochs=1).save(path)
    return path


def test_the_rate_is_that_of_the_lists_before_each_action(shop_file, tmp_path, monkeypatch):
    monkeypatch.setattr(hit_rate, "TIME_SHARE", math.inf)
    with client_of(shop_file, tmp_path / "shop.db") as client:
        rec = client.service.current
        assert math.isnan(metric(client, "live_hit_rate"))
        for user in range(12):
            items = rec.recommend(f"u{user}", 200)["item"]
            rec.record({"user": f"u{user}", "item": items[0 if user % 4 else -1]})
        rec.record({"user": "u11", "item": items[0]})  # a repeat
        rec.record({"user": "u11", "item": "unlisted"})
        assert metric(client, "live_hit_rate_samples") == 12
        assert metric(client, "live_hit_rate") == 0.75
        assert "log_loss" not in client.get("/metrics").text


def test_popularity_follows_the_latest_actions(shop_file, shop_tables, tmp_path, monkeypatch):
    monkeypatch.setattr(hit_rate, "TIME_SHARE", math.inf)
    events, _ = shop_tables
    rarest = events["item"].value_counts().sort("count")["item"][0]
    with dz.load(shop_file, store=tmp_path / "shop.db") as rec:
        for user in range(5):
            rec.record({"user": f"new{user}", "item": rarest})
        assert rec.status().drift["popular_hit_rate"] == 0.8


def test_it_keeps_to_its_share_of_the_time(shop_file, tmp_path, monkeypatch):
    monkeypatch.setattr(hit_rate, "TIME_SHARE", 1e-9)
    with dz.load(shop_file, store=tmp_path / "shop.db") as rec:
        for user in range(5):
            rec.record({"user": f"new{user}", "item": "i1"})
        assert rec.status().drift["hit_rate_samples"] == 1
        assert rec.status().events == 5
