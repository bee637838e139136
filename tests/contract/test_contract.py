"""What every model promises, on every kind of log, through the public interface."""

import os
import subprocess
import sys
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient
from numpy.testing import assert_allclose, assert_array_equal

import dayzero as dz
from dayzero.server.app import create_app
from dayzero.server.service import Service
from tests.contract.cases import CASES, CUT, ITEMS, LOGS

every_case = pytest.mark.parametrize("case", CASES, ids=str)
ALL_ITEMS = sorted(ITEMS["item"])


def scores(ranking):
    return ranking.sort("item")["score"].to_numpy()


def predictions(rec, pairs, **options):
    return rec.predict(pairs, **options)["prediction"].to_numpy()


@every_case
def test_each_case_is_the_model_and_kind_that_it_claims(case):
    described = case.fitted().describe()
    assert described["model"] == case.spec.name
    assert described["options"].get("likes_only", False) == (case.kind == "actions")


@every_case
def test_a_later_event_changes_no_earlier_score(case):
    events = case.log.future.filter(pl.col("time") < CUT + timedelta(days=3))
    moment = events["time"][len(events) // 2]
    before = events.filter(pl.col("time") < moment)
    after = events.filter(pl.col("time") >= moment)
    so_far = (events["time"] <= moment).to_numpy()
    rec = case.fitted()
    true = predictions(rec, events, events=events)

    without = predictions(rec, events, events=before)
    assert_allclose(without[so_far], true[so_far], atol=1e-6)
    assert not np.allclose(without, true, atol=1e-4), "the model ignores events, so this test proves nothing"

    by_new_users = after.with_columns(user=pl.col("user").reverse() + "x")
    changed = pl.concat([before, case.log.with_other_outcomes(after), by_new_users])
    assert_allclose(predictions(rec, events, events=changed)[so_far], true[so_far], atol=1e-6)


@every_case
def test_nothing_fitted_sees_a_later_row(case):
    log = case.log
    is_later = pl.col("published") >= CUT
    items = ITEMS.with_columns(title=pl.when(is_later).then(pl.lit("other words")).otherwise("title"))
    events = pl.concat([log.past, log.with_other_outcomes(log.future)[::2]])
    pairs = log.past.drop("time")
    assert_array_equal(predictions(case.fit(events, items), pairs), predictions(case.fitted(), pairs))


@every_case
def test_evaluate_predict_rank_and_a_reloaded_file_agree(case, tmp_path):
    # Without ties, as `observe` takes the order of tied rows for their order in time.
    future = case.log.future[::5].with_columns(pl.col("time") + pl.duration(seconds=pl.row_index()))
    events = pl.concat([case.log.past, future])
    expected = case.evaluate(events)["prediction"].to_numpy()
    rec = case.fitted()
    assert_allclose(predictions(rec, future, events=events), expected, atol=1e-5)

    for start in range(0, len(future), 15):
        rec.save(tmp_path / "m.dz")
        rec = dz.load(tmp_path / "m.dz")
        event = future.row(start, named=True)
        score = pytest.approx(expected[start], abs=1e-5)
        assert rec.rank(event["user"], [event["item"]], at=event["time"])["score"][0] == score
        assert predictions(rec, future[start])[0] == score
        rec.observe(future[start : start + 15])


@every_case
def test_rank_recommend_and_http_agree(case, tmp_path):
    rec = case.fitted()
    query = {"user": "u3", "at": f"{CUT:%Y-%m-%d}"}
    listed = rec.recommend(k=10, **query)
    items = listed["item"].to_list()
    assert len(items) == 10
    assert_allclose(scores(rec.rank(items=items, **query)), scores(listed), atol=1e-5)

    rec.save(tmp_path / "m.dz")
    app = create_app(Service(tmp_path / "m.dz", tmp_path / "log.db", {}))
    with TestClient(app, base_url="http://127.0.0.1") as client:
        for route, body in (("rank", {"items": items}), ("recommend", {"k": 10})):
            reply = client.post(f"/v1/{route}", json=query | body).raise_for_status().json()
            served = [each["score"] for each in reply["results"]]
            assert_allclose(served, listed["score"], atol=1e-5)


@every_case
def test_cold_items_with_equal_features_score_alike(case):
    rec = case.fitted()
    twin = ITEMS.filter(pl.col("published") >= CUT)[0]
    name = twin["item"][0]
    rec.add_items(twin.with_columns(item=pl.lit("first")))
    rec.observe(case.log.future.filter(pl.col("item") != name))
    rec.add_items(twin.with_columns(item=pl.lit("second")))
    for user in ("u1", "u2", "stranger"):
        assert np.ptp(scores(rec.rank(user, [name, "first", "second"]))) < 1e-6


@every_case
def test_a_score_ignores_the_other_candidates(case):
    rec = case.fitted()
    rec.observe(case.log.future)
    together = scores(rec.rank("u3", ALL_ITEMS))
    alone = [rec.rank("u3", [item])["score"][0] for item in ALL_ITEMS[::20]]
    assert_allclose(alone, together[::20], atol=1e-5)
    assert_allclose(scores(rec.rank("u3", ALL_ITEMS[::3][::-1])), together[::3], atol=1e-5)


@pytest.fixture(scope="module")
def fitted_elsewhere(tmp_path_factory, pytestconfig):
    """Two other processes fit every case. On a first run, one compiles the kernels that the other loads."""
    folder = tmp_path_factory.mktemp("models")
    program = "import sys; from tests.contract import cases; cases.save_models(*sys.argv[1:])"
    for order, hash_seed in (("given", "3"), ("shuffled", "7")):
        command = [sys.executable, "-c", program, folder, order]
        subprocess.run(command, cwd=pytestconfig.rootpath, env=os.environ | {"PYTHONHASHSEED": hash_seed}, check=True)
    return folder


@every_case
def test_shuffled_rows_in_another_process_give_the_same_model(case, fitted_elsewhere):
    here, there = (dz.load(fitted_elsewhere / f"{case}-{order}.dz") for order in ("given", "shuffled"))
    pairs = case.log.future[:100]
    shuffled = pairs.sample(fraction=1, shuffle=True, seed=2)
    assert_array_equal(predictions(there, pairs, events=shuffled), predictions(here, pairs, events=pairs))


@every_case
def test_batches_of_observe_change_nothing(case):
    events = case.log.future.with_columns(time=pl.lit(CUT))
    whole = case.fitted()
    whole.observe(events)
    in_parts = case.fitted()
    for part in events.iter_slices(67):
        in_parts.observe(part)
    pairs = case.log.events.drop("time")
    assert_array_equal(predictions(whole, pairs), predictions(in_parts, pairs))


@every_case
def test_scores_are_finite_for_unknown_missing_and_extreme_values(case):
    log = case.log
    rec = case.fitted()
    odd = [
        {"item": "nulls", "title": None, "author": None, "minutes": None},
        {"item": "unknowns", "title": "新闻 zzz", "author": "nobody", "minutes": 1e30},
        {"item": "infinite", "title": "", "author": "", "minutes": float("-inf")},
    ]
    rec.add_items(odd)
    rec.add_items([{"item": "bare"}])
    for user, outcome in (("fan", log.best), ("grump", log.worst)):
        rec.observe({"user": [user] * 1000, "item": ALL_ITEMS[:50] * 20, log.outcome: [outcome] * 1000})

    lowest, highest = log.score_range
    for user in ("fan", "grump", "stranger", "u1"):
        for at in (None, "2400-01-01"):
            found = scores(rec.rank(user, ["nulls", "unknowns", "infinite", "bare", "unlisted", "a1"], at=at))
            assert np.isfinite(found).all()
            assert lowest <= found.min() <= found.max() <= highest


@every_case
def test_queries_write_nothing(case, tmp_path):
    rec = case.fitted()
    rec.save(tmp_path / "before.dz")
    for user in ("u1", "stranger"):
        rec.rank(user, ["a1", "unlisted"], at="2030-01-01")
        rec.recommend(user, 5, explore=0.5)
        rec.explain(user, "a1")
        rec.history(user)
    rec.predict(case.log.future[:20], events=case.log.future[:20])
    rec.save(tmp_path / "after.dz")
    assert (tmp_path / "after.dz").read_bytes() == (tmp_path / "before.dz").read_bytes()


@pytest.mark.parametrize("case", [case for case in CASES if case.spec.name == "auto"], ids=str)
def test_a_delay_hides_an_outcome_until_it_is_known(case):
    events = case.log.events
    delay = timedelta(days=2)
    moment = CUT - timedelta(days=1)  # so the change reaches rows before the cut, too
    later = case.log.with_other_outcomes(events.filter(pl.col("time") >= moment))
    added = later.with_columns(user=pl.col("user") + "x")
    changed = pl.concat([events.filter(pl.col("time") < moment), later, added])

    future = case.log.future
    true = case.evaluate(events, label_delay=delay)["prediction"].to_numpy()
    other = predictions(case.fit(changed, label_delay=delay), future, events=changed)
    hidden = (future["time"] <= moment + delay).to_numpy()
    assert hidden.sum() > 20
    assert_allclose(other[hidden], true[hidden], atol=1e-5)
    assert not np.allclose(other, true, atol=1e-3)


@pytest.mark.parametrize("given", [[5, 2], [2, 5], [5, 2, 5]], ids=str)
@pytest.mark.parametrize("way", ["fit", "fit with no times", "observe", "catch_up", "store"])
def test_among_equal_times_the_rating_written_last_stands(way, given, tmp_path):
    """Here alone the order of rows is the only record of time."""
    past = LOGS["ratings"].past
    again = pl.DataFrame({"user": "ana", "item": "a1", "time": CUT, "rating": pl.Series(given, dtype=pl.Float64)})
    if way == "fit":
        rec = dz.fit(pl.concat([past, again]), model="bias")
    elif way == "fit with no times":
        rec = dz.fit(pl.concat([past, again]).drop("time"), model="bias")
    elif way == "store":
        store = tmp_path / "log.db"
        dz.import_log(past, store=store)
        dz.fit(store=store, model="bias", output=tmp_path / "m.dz")
        with dz.load(tmp_path / "m.dz", store=store) as live:
            for event in again.iter_slices(1):
                live.observe(event)
        rec = dz.fit(store=store, model="bias")
    else:
        rec = dz.fit(past, model="bias")
        getattr(rec, way)(again)
    assert rec.history("ana")["rating"].to_list() == given[-1:]


def test_among_equal_times_the_rating_known_later_stands():
    past = LOGS["ratings"].past.with_columns(known_at="time")
    known_at = [CUT + timedelta(hours=2), CUT + timedelta(hours=1)]
    again = pl.DataFrame({"user": "ana", "item": "a1", "time": CUT, "rating": [2.0, 5.0], "known_at": known_at})
    assert dz.fit(pl.concat([past, again]), model="bias").history("ana")["rating"].to_list() == [2]
