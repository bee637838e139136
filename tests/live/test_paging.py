"""Endless scroll: lists that log themselves, and leave out what was just shown."""

import json
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

import dayzero as dz
from dayzero.store import paging
from dayzero.store.log import Store
from tests.live.clients import client_of


def rows_of(store, sql):
    with Store(store) as opened:
        return opened.reader.query(sql)


def page(rec, user="ana", **options):
    return rec.recommend(user, 5, show=True, **options)["item"].to_list()


def test_ten_pages_on_two_replicas_are_the_long_list(replica):
    replicas = [replica(), replica()]
    at = "2100-01-01"
    whole = replicas[0].recommend("ana", 51, at=at)["item"].to_list()
    pages = [page(replicas[number % 2], at=at, exclude=whole[:1]) for number in range(10)]
    assert [item for each in pages for item in each] == whole[1:]
    assert replicas[1].recommend("ana", 51, at=at)["item"].to_list() == whole
    assert page(replicas[1], "bo", at=at) == whole[:5]


def test_pages_that_are_asked_for_at_once_share_no_item(replica):
    with ThreadPoolExecutor(4) as pool:
        pages = list(pool.map(page, [replica(), replica()] * 5))
    assert len({item for each in pages for item in each}) == 50


@pytest.mark.parametrize("kind", ["actions", "ratings"])
def test_a_page_is_held_back_for_a_while_whatever_becomes_of_its_impressions(kind, feed, tmp_path, monkeypatch):
    if kind == "actions":
        rec = dz.fit(feed.past.filter(label=1).drop("label"), items=feed.items)
    else:
        rec = dz.fit(feed.past.with_columns(rating=1 + 4 * pl.col("label")).drop("label"), model="bias")
    rec.save(tmp_path / "m.dz")
    store = tmp_path / "log.db"
    with dz.load(tmp_path / "m.dz", store=store) as durable:
        candidates = ["a1", "a2", "a3", "unknown"]
        first = durable.rank("ana", iter(candidates), k=3, show=True)
        assert ("impression" in first.columns) == (kind == "actions")
        if kind == "actions":
            durable.record([{"id": row["impression"], "user": "ana", "item": row["item"]} for row in first.to_dicts()])
        assert rows_of(store, "SELECT id FROM dayzero_open") == []
        second = durable.rank("ana", candidates, k=3, show=True)
        assert sorted([*first["item"], *second["item"]]) == candidates
        assert durable.rank("ana", candidates, show=True).is_empty()

        monkeypatch.setattr(paging, "HELD_FOR", 0)
        assert set(first["item"]) <= set(durable.rank("ana", candidates, show=True)["item"])
        durable.forget("ana")
        assert rows_of(store, "SELECT item FROM dayzero_shown") == []


@pytest.mark.parametrize("top", [0, 1])
def test_a_reply_is_logged_with_its_positions_model_and_experiment(top, feed, tmp_path):
    events = feed.past.with_columns(Position=top + pl.int_range(pl.len()) % 5, device=pl.lit("phone"))
    dz.fit(events, items=feed.items, context=["Position", "device"], model="base", epochs=1).save(tmp_path / "m.dz")
    store = tmp_path / "log.db"
    with client_of(tmp_path / "m.dz", store) as client:
        query = {"user": "ana", "show": True, "experiment": "b", "context": {"Position": top, "device": "tv"}}
        rules = {"max_per": {"author": 1}, "diversity": 0.2, "boost": [[{"author": {"not": "desk-1"}}, 1.5]]}
        reply = client.post("/v1/recommend", json=query | rules | {"k": 3, "titles": True}).json()
        logged = {row[0]: row[1:] for row in rows_of(store, "SELECT id, item, data, placement FROM dayzero_open")}
        assert len(logged) == 3
        for position, result in enumerate(reply["results"], top):
            item, context, placement = logged[result["impression"]]
            assert item == result["item"]
            assert {name.lower(): value for name, value in json.loads(context).items()} == {
                "position": str(position),
                "device": "tv",
            }
            assert json.loads(placement).items() >= {
                ("position", position),
                ("model", reply["model"]),
                ("experiment", "b"),
            }

        ranked = client.post("/v1/rank", json=query | rules | {"items": [item, "new"]}).json()["results"]
        assert [(each["item"], "impression" in each) for each in ranked] == [("new", True)]
        refused = client.post("/v1/recommend", json=query | {"show": False})
        assert (refused.status_code, "needs show" in refused.text) == (422, True)
        refused = client.post("/v1/recommend", json={"show": True})
        assert (refused.status_code, "needs a user" in refused.text) == (422, True)


def test_a_range_holds_for_an_item_that_another_replica_added(replica):
    one = replica()
    other = replica()
    one.add_items({"item": "long", "minutes": "1,200.5", "published": "2001-02-03T04:05"})
    other.sync()
    for where in ({"minutes": {"min": 1200.5}}, {"published": {"min": "2001-02-03", "max": "2001-02-04"}}):
        assert other.recommend("ana", where=where)["item"].to_list() == ["long"]


def test_rules_over_http_have_limits_and_hints(model, tmp_path):
    with client_of(model, tmp_path / "log.db") as client:

        def ask(**fields):
            return client.post("/v1/recommend", json={"user": "ana", **fields})

        (hint,) = ask(filter={"where": {"published": {"max": "1990-01-01"}}}).json()["hints"]
        assert hint.startswith("No item meets the rule on published. Its values run from 20")
        too_much = [
            {"boost": [[{}, 2]] * 17},
            {"boost": [[{"author": {"not": ["a"] * 9000}}, 2]]},
            {"max_per": {f"c{n}": 1 for n in range(9)}},
            {"diversity": 2},
            {"show": True, "experiment": "e" * 300},
        ]
        assert {ask(**fields).status_code for fields in too_much} == {422}
