"""Ratings through the Recommender, `evaluate` and the command line."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dayzero as dz

QUICK = {"sweeps": 20, "passes": 4}


@pytest.fixture(scope="module")
def films():
    """Half the users love westerns and half hate them."""
    random = np.random.default_rng(0)
    user, item = np.divmod(random.permutation(100 * 120)[:4000], 120)
    rating = np.clip(
        np.round(2 * (3 + np.where(user % 2 == item % 2, 1, -1) + random.normal(0, 0.5, 4000))) / 2, 0.5, 5
    )
    events = pl.DataFrame({"user": user, "item": item, "time": np.arange(4000) * 3600 + 10**9, "rating": rating})
    return events, pl.DataFrame({"item": range(120), "genres": ["Western", "Musical"] * 60})


@pytest.fixture
def rec(films):
    return dz.fit(films[0], items=films[1], **QUICK)


def test_a_new_film_and_a_new_user_count_at_once(rec, tmp_path):
    rec.add_items({"item": ["w", "m"], "genres": ["Western", "Musical"]})
    assert rec.rank(0, ["m", "w"])["item"].to_list() == ["w", "m"] == rec.rank(1, ["m", "w"])["item"].to_list()[::-1]
    rec.observe([{"user": "new", "item": n, "rating": 4.5 if n % 2 else 1.5} for n in range(8)])
    rec.save(tmp_path / "m.dz")
    found = dz.load(tmp_path / "m.dz").recommend("new", 20)
    assert found.equals(rec.recommend("new", 20))
    assert all(item == "m" or (int(item) % 2 and int(item) > 8) for item in found["item"])
    assert rec.explain("new", "m")["effect"].sum() == pytest.approx(rec.rank("new", ["m"])["score"][0], abs=1e-5)


def test_the_distribution_has_the_prediction_as_its_mean(rec):
    found = rec.predict({"user": [0, 1, "who"], "item": [0, "what", 3]}, distribution=True)
    levels = np.arange(0.5, 5.1, 0.5)
    shares = found.select(f"p_{level:g}" for level in levels).to_numpy()
    assert_allclose(shares.sum(axis=1), 1, atol=1e-5)
    assert_allclose(shares @ levels, found["prediction"], atol=1e-3)


def test_bad_ratings_are_refused_whole(rec, films):
    for bad, words in ((9, "outside the scale"), (None, "not a rating"), (float("inf"), "not a rating")):
        with pytest.raises(dz.InputError, match=f"row 2: rating .* {words}"):
            rec.observe({"user": ["x", "x"], "item": [1, 2], "rating": [4.0, bad]})
    assert rec.history("x").is_empty()


@pytest.mark.parametrize("timed", [True, False])
def test_the_latest_rating_counts_with_or_without_times(timed, films):
    rec = dz.fit(films[0] if timed else films[0].drop("time"), model="factors", **QUICK)
    for rating in (5, 1, 3):
        rec.observe({"user": "x", "item": 1, "rating": rating})
    assert rec.history("x")["rating"].to_list() == [3]


def test_predict_interleaves_ratings(rec):
    events = pl.DataFrame({"user": "x", "item": range(6), "time": np.arange(6) + 11 * 10**8, "rating": [5.0, 1] * 3})
    replayed = rec.predict(events, events=events)["prediction"]
    for number, event in enumerate(events.iter_slices(1)):
        assert rec.predict(event)["prediction"][0] == pytest.approx(replayed[number], abs=1e-5)
        rec.observe(event)


def test_no_held_out_rating_affects_a_prediction(films):
    events, items = films
    first = dz.evaluate(events, items=items, **QUICK)
    assert "Held out the latest tenth" in first.protocol
    assert first.metrics["auto"]["rmse"].value < min(0.58, first.metrics["bias"]["rmse"].value)  # the noise is 0.52
    held = pl.col("time").is_in(first.predictions["time"].dt.epoch("s").implode())
    assert events.filter(pl.col("time").rank(descending=True).over("user") <= pl.len().over("user") // 10).equals(
        events.filter(held)
    )
    changed = events.with_columns(rating=pl.when(held).then(0.5).otherwise("rating")).reverse()
    assert_array_equal(
        dz.evaluate(changed, items=items, **QUICK).predictions["prediction"][::-1], first.predictions["prediction"]
    )


@pytest.mark.parametrize("contest", ["false", "true"])
def test_the_command_line(contest, run, films):
    train, test = films[0][:3600], films[0][3600:].with_columns(pl.col("user").replace(3, 999))
    train.write_csv("train.csv")
    test.write_csv("test.csv")
    quick = ("--set", "sweeps=20", "--set", "passes=4", "--set", f"contest={contest}")
    report = json.loads(
        run("evaluate", "train.csv", "--test", "test.csv", *quick, "--predictions", "p.parquet", "--json").out
    )
    errors = pl.read_parquet("p.parquet")["prediction"] - test["rating"]
    assert report["metrics"]["auto"]["mae"]["value"] == pytest.approx(errors.abs().mean(), abs=1e-5)
    assert report["metrics"]["auto"]["rmse"]["value"] == pytest.approx((errors**2).mean() ** 0.5, abs=1e-5)
    run("fit", "train.csv", *quick, "-o", "m.dz")
    assert "probe_rmse" in run("inspect", "m.dz").out
    run("predict", "m.dz", "test.csv", "-o", "q.parquet")
    same = np.allclose(
        pl.read_parquet("q.parquet")["prediction"], pl.read_parquet("p.parquet")["prediction"], atol=1e-5
    )
    assert same == (contest == "false")
