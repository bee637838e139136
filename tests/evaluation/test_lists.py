"""The report on a log of actions, against a slow replay through the public interface."""

import json
import math
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import dayzero as dz
from dayzero.data import spool
from dayzero.evaluation import lists

START = datetime(2024, 1, 1)
CUT = START + timedelta(hours=240)
QUICK = {"likes_only": True, "test_from": CUT, "models": ["popular"]}


def actions(size=900, users=120, items=60, seed=0):
    """Three actions an hour, so times tie. Users go on arriving, and items have a heavy tail."""
    random = np.random.default_rng(seed)
    user = random.integers(np.linspace(5, users, size).astype(int))
    item = (items * random.random(size) ** 2).astype(int)
    times = [START + timedelta(hours=row // 3) for row in range(size)]
    return pl.DataFrame({"user": user, "item": item, "time": times}).cast({"user": str, "item": str})


def catalogue():
    """Items 3 and 7 are not listed, and every fifth is published during the test."""
    ids = [item for item in range(60) if item not in (3, 7)]
    published = [CUT + timedelta(hours=item) if item % 5 == 0 else START for item in ids]
    return pl.DataFrame({"item": ids, "published": published, "shelf": [f"s{item % 4}" for item in ids]})


def slow_replay(events, items, model, repeats=False, **options):
    """Each test action with its place in the list that came before it, and the counts before it."""
    rec = dz.fit(events, items=items, model=model, until=CUT, likes_only=True, **options)
    rows = []
    for (time,), now in events.filter(pl.col("time") >= CUT).group_by("time", maintain_order=True):
        past = events.filter(pl.col("time") < time)
        for action in now.iter_rows(named=True):
            own = past.filter(user=action["user"])["item"].to_list()
            if repeats or action["item"] not in own:
                only = {"repeats": True} if repeats else {}
                listed = rec.recommend(action["user"], 10, at=time, **only)["item"].to_list()
                gain = sum(1 / math.log2(at + 2) for at, item in enumerate(listed) if item == action["item"])
                counts = {"by_user": len(own), "by_item": len(past.filter(item=action["item"]))}
                rows.append(action | counts | {"listed": listed, "gain": float(gain), "hit": gain > 0})
        rec.observe(now.sort("user", "item"))
    return pl.DataFrame(rows)


@pytest.mark.parametrize("model", ["auto", "popular"])
def test_the_figures_are_those_of_the_lists_that_recommend_returns(model):
    events, items = actions(), catalogue()
    report = dz.evaluate(events, items=items, **QUICK | {"models": [model]}, epochs=1)
    slow = slow_replay(events, items, model, epochs=1)
    new_users = slow.filter(pl.col("by_user") < 5)
    expected = {
        "recall@10": slow["hit"].mean(),
        "ndcg@10": slow["gain"].mean(),
        "cold_recall@10": slow.filter(pl.col("by_item") < 5)["hit"].mean(),
        "new_user_recall@10": new_users["hit"].mean(),
        "new_user_ndcg@10": new_users["gain"].mean(),
        "coverage": slow["listed"].explode().n_unique() / len(items),
    }
    with_repeats = slow_replay(events, items, model, repeats=True, epochs=1)
    expected["recall@10_with_repeats"] = with_repeats["hit"].mean()
    expected["ndcg@10_with_repeats"] = with_repeats["gain"].mean()
    assert {name: each.value for name, each in report.metrics[model].items()} == pytest.approx(expected)
    assert 0 < expected["ndcg@10"] < expected["recall@10"] < 1
    assert f"each of {len(slow)} actions" in report.protocol

    unlisted = len(events.filter(pl.col("time") >= CUT, pl.col("item").is_in(["3", "7"])))
    assert report.data["test_events_on_unlisted_items"] == unlisted > 0
    assert f"{unlisted} test events are on items that the item table lacks" in report.protocol
    assert report.baselines == ["popular", "recent-popular", "co-visitation"]
    json.dumps(report.to_dict(), allow_nan=False)


def test_co_visitation_finds_a_chain_that_popularity_cannot():
    random = np.random.default_rng(0)
    rows = [
        (user, (first + step) % 200, START + timedelta(hours=user, minutes=step))
        for user, first in enumerate(random.integers(200, size=300).tolist())
        for step in range(8)
    ]
    report = dz.evaluate(pl.DataFrame(rows, ["user", "item", "time"], orient="row"), **QUICK)
    assert report.metrics["co-visitation"]["ndcg@10"].value > 0.75
    assert report.metrics["recent-popular"]["ndcg@10"].value < 0.15
    assert "recall@10_with_repeats" not in report.metrics["popular"]
    assert report.verdict.startswith("popular loses to the best baseline, co-visitation: Recall@10")


@pytest.mark.parametrize("lifetime", [10, 3000])
def test_the_half_life_follows_how_fast_items_fade(lifetime):
    random = np.random.default_rng(0)
    minutes = np.arange(3000) * 6
    item = 100 * (np.arange(3000) // lifetime) + random.geometric(0.4 if lifetime == 10 else 0.05, 3000)
    times = [START + timedelta(minutes=minute) for minute in minutes.tolist()]
    report = dz.evaluate({"user": range(3000), "item": item, "time": times}, **QUICK)
    hours = report.models["recent-popular"]["settings"]["half_life_seconds"] / 3600
    assert hours < 3 if lifetime == 10 else hours > 20


def test_test_rows_do_not_tune_the_baselines():
    events = actions()
    other = pl.concat([events.filter(pl.col("time") < CUT), actions(1200, seed=1).filter(pl.col("time") >= CUT)])
    first, second = (dz.evaluate(each, **QUICK) for each in (events, other))
    assert first.models == second.models
    assert first.metrics["co-visitation"]["ndcg@10"] != second.metrics["co-visitation"]["ndcg@10"]


def test_a_log_on_disk_in_any_order_gives_the_same_report(monkeypatch, tmp_path):
    expected = dz.evaluate(actions(), **QUICK)
    monkeypatch.setattr(spool, "PART_ROWS", 70)
    for number, part in enumerate(actions().sample(fraction=1, shuffle=True, seed=0).iter_slices(300)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    assert dz.evaluate(tmp_path, **QUICK).to_dict()["metrics"] == expected.to_dict()["metrics"]


def test_a_huge_log_is_queried_on_some_users(monkeypatch):
    monkeypatch.setattr(lists, "MOST_ACTIONS", 400)
    monkeypatch.setattr(lists, "MOST_QUERIES", 20)
    report = dz.evaluate(actions(), **QUICK)
    assert "each of 20 actions" in report.protocol
    assert "one user in 3" in report.protocol


def test_each_type_is_reported_and_only_positive_weights_are_targets(monkeypatch):
    monkeypatch.setattr(lists, "MOST_QUERIES", 40)
    kinds = np.random.default_rng(0).choice(["view", "buy", "scroll", "hide"], 900, p=[0.7, 0.1, 0.1, 0.1])
    events = actions().with_columns(type=kinds)
    weights = {"buy": 5, "scroll": 0, "hide": -1}
    report = dz.evaluate(events, weights=weights, **QUICK)
    by_type = {row["group"]: row for row in report.slices.filter(by="type", model="popular").to_dicts()}
    assert list(by_type) == ["buy", "view"]

    buys = slow_replay(events, None, "popular", weights=weights).filter(type="buy")
    assert by_type["buy"]["rows"] == len(buys) > 10  # all of them, although the 40 drawn hold few
    assert by_type["buy"]["value"] == pytest.approx(buys["hit"].mean())
    assert "each of 40 actions" in report.protocol
    assert "Recall@10 by type" in str(report)


def test_items_that_a_store_has_deleted_since_can_be_hit(tmp_path):
    store = tmp_path / "feed.db"
    dz.import_log(actions(), store=store, likes_only=True)
    expected = dz.evaluate(store=store, **QUICK).metrics["popular"]["recall@10"]
    dz.fit(store=store, model="popular", likes_only=True, output=tmp_path / "model.dz")
    with dz.load(tmp_path / "model.dz", store=store) as live:
        assert live.remove_items(range(30)) == 30
    assert dz.evaluate(store=store, **QUICK).metrics["popular"]["recall@10"] == expected


def test_a_log_of_nothing_but_repeats_is_judged_on_them():
    events = actions().with_columns(user=pl.col("user").cast(int) % 5)
    events = events.with_columns(item=pl.col("user") + 5 * (pl.int_range(pl.len()) % 4))
    report = dz.evaluate(events, **QUICK)
    assert math.isnan(report.metrics["popular"]["recall@10"].value)
    assert report.metrics["recent-popular"]["recall@10_with_repeats"].value == 1
    assert "Recall@10 with repeats" in report.verdict
    assert "n/a" in str(report)


def test_a_model_takes_the_settings_that_it_has():
    report = dz.evaluate(actions(), test_from=CUT, negatives=5, neighbours=16, epochs=1)
    assert report.models["auto"]["settings"]["neighbours"] == 16
    assert "neighbours" not in report.models["popular"]["settings"]
