"""The six invariants, for every engagement model."""

import os
import subprocess
import sys
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dayzero as dz
from dayzero.models.engagement.settings import MODELS

every_model = pytest.mark.parametrize("model", MODELS)


def scores(ranking):
    return ranking.sort("item")["score"].to_numpy()


@every_model
@pytest.mark.parametrize("change", ["flip", "remove", "add"])
def test_no_future(model, change, feed, fitted):
    events = feed.future.with_columns(pl.col("time").dt.truncate("6h") + timedelta(hours=6))  # many ties
    moment = events["time"][400]
    before, after = events.filter(pl.col("time") < moment), events.filter(pl.col("time") >= moment)
    changed = {
        "flip": after.with_columns(label=1 - pl.col("label")),
        "remove": after.clear(),
        "add": pl.concat([after, after.with_columns(user=pl.col("user").reverse() + "x"), after]),
    }[change]
    rec = fitted(model)
    true, other = (rec.predict(events, events=pl.concat([before, rest]))["prediction"] for rest in (after, changed))
    so_far = events["time"] <= moment
    assert_allclose(true.filter(so_far), other.filter(so_far), atol=1e-6)
    assert not np.allclose(true, other, atol=1e-4)


@every_model
def test_nothing_fitted_sees_a_test_row(model, feed, fitted):
    unmet = ~pl.col("item").is_in(feed.past["item"].implode())
    items = feed.items.with_columns(title=pl.when(unmet).then(pl.lit("other words")).otherwise("title"))
    events = pl.concat([feed.past, feed.future.with_columns(label=1 - pl.col("label"))[::2]])
    other = dz.fit(events, items=items, model=model, until=feed.cut, epochs=1)
    pairs = feed.past.drop("time")
    assert_array_equal(other.predict(pairs)["prediction"], fitted(model).predict(pairs)["prediction"])


@every_model
def test_one_score(model, feed, fitted, tmp_path):
    report = dz.evaluate(feed.events, items=feed.items, models=[model], test_from=feed.cut, epochs=1)
    expected = report.predictions["prediction"]
    fitted(model).save(tmp_path / "m.dz")
    rec = dz.load(tmp_path / "m.dz")
    assert_allclose(rec.predict(feed.future, events=feed.events)["prediction"], expected, atol=1e-5)
    for start in range(0, 800, 100):
        user, item, time, _ = feed.future.row(start)
        assert rec.rank(user, [item], at=time)["score"][0] == pytest.approx(expected[start], abs=1e-5)
        assert rec.predict(feed.future[start])["prediction"][0] == pytest.approx(expected[start], abs=1e-5)
        rec.observe(feed.future[start : start + 100])
        if start == 300:
            rec.save(tmp_path / "m.dz")
            rec = dz.load(tmp_path / "m.dz")


@every_model
def test_cold_means_cold(model, feed, fitted):
    rec, twin = fitted(model), feed.items.filter(~pl.col("item").is_in(feed.past["item"].implode()))[-1]
    rec.add_items(twin.with_columns(item=pl.lit("first")))
    rec.observe(feed.future.filter(pl.col("item") != twin["item"][0]))
    rec.add_items(twin.with_columns(item=pl.lit("second")))
    for user in ("u1", "u2", "stranger"):
        assert np.ptp(scores(rec.rank(user, [twin["item"][0], "first", "second"]))) < 1e-6


@every_model
def test_independent_candidates(model, feed, fitted):
    rec, items = fitted(model), sorted(feed.items["item"])
    together = scores(rec.rank("u3", items))
    assert_allclose([rec.rank("u3", [item])["score"][0] for item in items[::20]], together[::20], atol=1e-5)
    assert_allclose(scores(rec.rank("u3", items[::-3])), together[::-3][::-1], atol=1e-5)


@every_model
def test_row_order_changes_nothing(model, feed):
    events = feed.past.with_columns(pl.col("time").dt.truncate("1d"))
    tables = [(events, feed.items), [t.sample(fraction=1, shuffle=True, seed=1) for t in (events, feed.items)]]
    first, second = (dz.fit(e, items=i, model=model, epochs=0.3).predict(feed.future) for e, i in tables)
    assert_array_equal(first["prediction"], second["prediction"])


def test_same_model_in_another_process(feed, fitted, tmp_path):
    feed.past.write_parquet(tmp_path / "e.parquet")
    feed.items.write_parquet(tmp_path / "i.parquet")
    script = f"""
import dayzero as dz
for name in {MODELS}:
    dz.fit("e.parquet", items="i.parquet", model=name, epochs=1).save(name + ".dz")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": "7"}, check=True)
    for model in MODELS:
        there, here = dz.load(tmp_path / f"{model}.dz"), fitted(model)
        assert_array_equal(there.predict(feed.future)["prediction"], here.predict(feed.future)["prediction"])


@every_model
def test_always_finite(model, fitted):
    rec = fitted(model)
    odd = [
        {"item": "nulls", "title": None, "author": None, "minutes": None},
        {"item": "unknowns", "title": "新闻 zzz", "author": "nobody", "minutes": 1e30},
        {"item": "infinite", "title": "", "author": "", "minutes": float("-inf")},
    ]
    rec.add_items(odd)
    rec.add_items([{"item": "bare"}])
    for user, label in (("fan", 1), ("grump", 0)):
        rec.observe([{"user": user, "item": f"a{n % 50}", "label": label} for n in range(3000)])
    for user in ("fan", "grump", "stranger", "u1"):
        for at in (None, "2400-01-01"):
            found = scores(rec.rank(user, ["nulls", "unknowns", "infinite", "bare", "unlisted", "a1"], at=at))
            assert ((found >= 0) & (found <= 1)).all()


@every_model
def test_batches_of_observe_change_nothing(model, feed, fitted):
    events = feed.future.with_columns(time=pl.lit(feed.cut))
    whole, parts = fitted(model), fitted(model)
    whole.observe(events)
    for part in events.iter_slices(97):
        parts.observe(part)
    pairs = feed.events.drop("time")
    assert_array_equal(whole.predict(pairs)["prediction"], parts.predict(pairs)["prediction"])


def test_label_delay_hides_an_outcome_until_it_is_known(feed):
    options = {"items": feed.items, "label_delay": "2d", "epochs": 1}
    true = dz.evaluate(feed.events, test_from=feed.cut, **options).predictions
    moment = feed.cut - timedelta(days=1)  # so the flip reaches rows before the cut, too
    flipped = feed.events.with_columns(label=pl.col("label") ^ (pl.col("time") >= moment).cast(pl.Int8))
    other = dz.evaluate(flipped, test_from=feed.cut, **options).predictions
    hidden = true["time"] <= moment + timedelta(days=2)
    assert hidden.sum() > 20
    assert_allclose(true["prediction"].filter(hidden), other["prediction"].filter(hidden), atol=1e-6)
    assert not np.allclose(true["prediction"], other["prediction"], atol=1e-3)
    again = dz.fit(feed.events, until=feed.cut, **options).predict(feed.future, events=feed.events)
    assert_allclose(again["prediction"], true["prediction"], atol=1e-5)
