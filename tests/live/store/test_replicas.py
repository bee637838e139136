"""Replicas of one store agree with each other, and with a model that has no store."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import dayzero as dz
from dayzero.api.sources import read_sources
from dayzero.base import model_file
from dayzero.bundle import ModelBundle
from dayzero.data.options import DataOptions
from dayzero.store.log import Store
from tests.live.servers import wait_for
from tests.live.store.support import (
    ITEMS,
    ago,
    counted,
    like,
    log_of,
    offered,
    scores,
    sql,
    sqlite_only,
    wait_for_lapses,
)


def test_a_store_changes_no_score_and_survives_a_restart(replica, fitted, feed):
    durable, plain = replica(), fitted()
    new = [{"item": "n1", "title": "Inside the new night train", "minutes": "4,5", "published": "2026-02-20"}]
    for rec in (durable, plain):
        rec.add_items(new)
        rec.observe(feed.future[:300])
        assert rec.remove_items(["a7", "a7", "absent"]) == 1
        rec.observe(feed.future[300:])
    from_the_log = replica()
    assert from_the_log.status().snapshot_position == 0
    durable.close()
    from_a_snapshot = replica()
    assert from_a_snapshot.status().snapshot_position == 802
    for rec in (durable, from_the_log, from_a_snapshot):
        assert_allclose(scores(rec, items=[*ITEMS, "n1"]), scores(plain, items=[*ITEMS, "n1"]), atol=1e-6)
        assert offered(rec, "u1") == offered(plain, "u1", at=ago())


@sqlite_only
def test_every_kind_of_feature_comes_through_the_log_unchanged(store, feed, tmp_path):
    def columns(rows, seed):
        random = np.random.default_rng(seed)
        return pl.DataFrame(
            {
                "words": [f'a "story" of 猫 number {n}' for n in random.integers(5, size=rows)],
                "flag": random.random(rows) < 0.5,
                "tags": [["x, y", "z"][:n] for n in random.integers(3, size=rows)],
                "size": pl.Series(random.normal(size=rows), dtype=pl.Float32),
                "when": random.integers(10**9, 2 * 10**9, rows).astype("datetime64[s]").astype("datetime64[ms]"),
                "vector": random.normal(size=(rows, 3)).tolist(),
            }
        )

    def tables(events, seed):
        items = columns(200, seed).with_columns(item=pl.Series(ITEMS))
        users = columns(40, seed).with_columns(user="u" + pl.int_range(40).cast(pl.String))
        return events.hstack(columns(len(events), seed)), items, users

    past, items, users = tables(feed.past, 0)
    plain = dz.fit(past, items=items, users=users, context=columns(1, 0).columns, epochs=0.5)
    plain.save(tmp_path / "m.dz")
    future, items, users = tables(feed.future, 1)
    with dz.load(tmp_path / "m.dz", store=store) as durable:
        for rec in (plain, durable):
            rec.add_items(items)
            rec.add_users(users)
            rec.observe(future)
        pairs = future.drop("time")
        assert_allclose(durable.predict(pairs)["prediction"], plain.predict(pairs)["prediction"], atol=1e-5)


def test_an_id_counts_once_and_a_batch_is_all_or_nothing(replica, store):
    rec = replica()
    assert rec.record([like("x", "a1", id="e1"), like("x", "a2", id="e1"), like("x", "a3")]) == (2, 1)
    assert replica().record([like("x", "a1", id="e1"), like("x", "a4", id=7)]) == (1, 1)
    for bad in (like("x", "a6", label=3), like("x", "a6", time="2099-01-01"), like("x" * 300, "a6")):
        with pytest.raises(dz.InputError):
            rec.record([like("x", "a5"), bad])
    assert [record.item for record in log_of(store)] == ["a1", "a3", "a4"]


def test_concurrent_replicas_agree(replica, feed):
    replicas = [replica(), replica()]
    batches = list(feed.future.with_columns(id=pl.int_range(pl.len())).iter_slices(20))
    with ThreadPoolExecutor(4) as pool:  # each batch goes to both
        assert sum(pool.map(lambda job: job[0].observe(job[1]), [(r, b) for b in batches for r in replicas])) == 800
    replicas[0].observe(like("u1", "a1"))
    wait_for(lambda: replicas[1].status().position == 801)
    assert_allclose(*map(scores, replicas), atol=1e-7)


@sqlite_only
def test_import_then_fit_gives_the_model_of_the_files(store, feed, fitted, replica):
    assert dz.import_log(feed.past, items=feed.items, store=store)["events"] == 3200
    assert dz.import_log(feed.past, store=store)["events"] == 0
    expected = scores(fitted())
    assert_allclose(scores(dz.fit(store=store, epochs=1)), expected, atol=1e-6)
    assert_allclose(scores(dz.fit(feed.past, items=feed.items, store=store, epochs=1)), expected, atol=1e-6)
    assert_allclose(scores(replica()), expected, atol=1e-6)  # the imported events are not counted again
    assert len(dz.evaluate(feed.future, store=store, models=["popular"]).predictions) == 800


@sqlite_only
def test_a_new_model_folds_each_later_event_once(replica, store, feed, tmp_path):
    rec = replica()
    rec.observe(feed.future[:500])
    rec.add_items([{"item": "n1", "title": "A new story", "tags": ["a,b", "c"]}, {"item": "n2", "tags": "c|d"}])
    rec.remove_items(["a1"])
    new = dz.fit(feed.past, items=feed.items, store=store, epochs=0.2)
    new.save(tmp_path / "new.dz")
    new.observe(feed.future[500:])
    rec.observe(feed.future[500:])
    served = replica(tmp_path / "new.dz")
    assert_allclose(scores(served), scores(new), atol=1e-6)
    assert {"n1", "a1"} & offered(served) == {"n1"}


@sqlite_only
def test_a_record_that_a_new_model_cannot_read_does_not_stop_the_log(replica, feed, tmp_path, fitted):
    dz.fit(feed.past, model="lwa", epochs=0.1).save(tmp_path / "bare.dz")
    replica(tmp_path / "bare.dz").add_items(
        {"item": ["bad", "good"], "minutes": ["long", "3"], "title": ["b b", "g g"]}
    )
    assert replica().titles(["bad", "good"]) == ["b b", "g g"]


@sqlite_only
def test_an_old_model_ranks_sensibly_at_todays_clock(replica, fitted, feed):
    then, now = scores(fitted(), at=None), scores(replica(), at="2036-01-01")
    assert pl.select(pl.corr(pl.Series(then), pl.Series(now))).item() > 0.7
    assert abs(then.mean() - now.mean()) < 0.15


def test_a_store_of_another_task_or_a_newer_format_is_refused(store, model):
    Store(store, "ratings").close()
    with pytest.raises(dz.InputError, match="for ratings, not for engagement"):
        dz.load(model, store=store)
    sql(store, "UPDATE dayzero SET format = 99")
    with pytest.raises(dz.InputError, match=r"format 99.*Upgrade"):
        dz.load(model, store=store)


def test_ratings_are_durable_too(store, tmp_path, feed):
    ratings = feed.past.with_columns(rating=1 + 4 * pl.col("label")).drop("label")
    dz.fit(ratings, model="factors", sweeps=10).save(path := Path(tmp_path, "r.dz"))
    with dz.load(path, store=store) as rec:
        before = scores(rec, "new").mean()
        rec.observe([{"user": "new", "item": item, "rating": 5} for item in ITEMS[:9]])
        with pytest.raises(dz.InputError, match="outside the scale"):
            rec.observe({"user": "new", "item": "a1", "rating": 6})
    with dz.load(path, store=store) as again:
        assert scores(again, "new").mean() > before + 0.2
        assert_allclose(scores(again, "new"), scores(rec, "new"), atol=1e-6)


@sqlite_only
def test_types_are_stored_and_ignored_impressions_are_neither_seen_nor_counted(replica, store, feed, refit):
    clicks = feed.past.filter(label=1).select("user", "item", "time", type=pl.lit("view"))
    dz.import_log(clicks, store=store)
    rec = replica(refit(store=store), label_window="0s")
    rec.record([{"user": "x", "item": "a1", "type": kind, "id": "visit"} for kind in ("view", "Purchase", "view")])
    rec.show({"user": "x", "item": "a2"})
    wait_for_lapses(store, rec)
    assert offered(rec) - offered(rec, "x") == {"a1"}
    assert counted(rec) == len(clicks) + 2
    data = read_sources(None, None, None, store, DataOptions())
    assert data.events.frame.filter(user="x")["type"].to_list() == ["view", "purchase"]
    assert data.skips.frame["user", "item"].rows() == [("x", "a2")]


@pytest.mark.parametrize("slow_step", ["write_draft", "reserve"])
@sqlite_only
def test_queries_go_on_while_a_snapshot_is_written_or_tables_grow(slow_step, replica, monkeypatch):
    rec = replica()
    rec.observe(like("x", "a1"))
    answered = []

    def ask_from_another_thread():
        with rec.without_waiting() as is_free:
            return is_free and len(rec.recommend("x", 3))

    owner = model_file if slow_step == "write_draft" else ModelBundle
    step = getattr(owner, slow_step)

    def watched(*arguments, **options):
        with ThreadPoolExecutor(1) as pool:
            answered.append(pool.submit(ask_from_another_thread).result())
        return step(*arguments, **options)

    monkeypatch.setattr(owner, slow_step, watched)
    rec.snapshot()
    rec.observe(like("y", "a1"))
    assert set(answered) == {3}
