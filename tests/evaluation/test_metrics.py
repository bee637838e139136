"""The report's figures against brute force."""

import json

import numpy as np
import polars as pl
import pytest

import dayzero as dz
from dayzero.evaluation.metrics import Estimate, Resampler


def slow_auroc(label, score):
    """Scores within a millionth of each other are tied."""
    label = np.asarray(label)
    likes = np.asarray(score, float)[label == 1, None]
    skips = np.asarray(score, float)[label == 0]
    return np.mean(np.where(np.isclose(likes, skips, rtol=1e-6, atol=0), 0.5, likes > skips))


def test_a_resample_is_the_metric_of_repeated_users():
    random = np.random.default_rng(0)
    user, label, score = (random.integers(15, size=300), random.integers(2, size=300), random.integers(9, size=300))
    resampler = Resampler(pl.Series(user))
    for resample in (0, 1, 50):
        rows = np.repeat(np.arange(300), resampler.weights[user, resample])
        assert resampler.auroc(label, score)[resample] == pytest.approx(slow_auroc(label[rows], score[rows]))
        assert resampler.mean(score)[resample] == pytest.approx(score[rows].mean())


def test_rounding_does_not_break_a_tie():
    resampler = Resampler(pl.Series(["a"] * 4))
    label = np.array([1, 0, 1, 0])
    tied = np.array([0.3, 0.3, 0.5, 0.1], np.float32)
    rounded = tied.copy()
    rounded[0] = np.nextafter(tied[0], np.float32(1))
    assert resampler.auroc(label, rounded)[0] == resampler.user_auroc(label, rounded)[0] == slow_auroc(label, tied)
    rounded[0] = 0.30001
    assert resampler.auroc(label, rounded)[0] == 1


def test_intervals_cover_the_truth_when_rows_cluster_by_user():
    random, user, covered = np.random.default_rng(0), np.repeat(np.arange(80), 20), 0
    resampler = Resampler(pl.Series(user))
    for _ in range(200):
        estimate = Estimate.of(resampler.mean(random.normal(size=80)[user] + random.normal(size=len(user))))
        covered += estimate.low < 0 < estimate.high
    assert 175 <= covered <= 198


def test_the_report_agrees_with_its_predictions(feed):
    events = feed.events.with_columns(pl.col("time").dt.truncate("1h")).reverse()
    report = dz.evaluate(events, items=feed.items, models=["lwa", "base"], epochs=1)
    cut = events["time"].sort()[3200]
    earlier = pl.col("time").rank("min") - 1
    test = events.with_columns(by_item=earlier.over("item"), by_user=earlier.over("user")).filter(pl.col("time") >= cut)
    assert report.predictions.drop("prediction").equals(test.select("user", "item", "time"))
    test = test.with_columns(p=report.predictions["prediction"])
    users = [part for part in test.partition_by("user") if part["label"].n_unique() == 2]
    expected = {
        "auroc": slow_auroc(test["label"], test["p"]),
        "cold_auroc": slow_auroc(*test.filter(pl.col("by_item") < 5)["label", "p"]),
        "user_auroc": np.average([slow_auroc(*u["label", "p"]) for u in users], weights=[len(u) for u in users]),
        "log_loss": -np.log(np.where(test["label"] == 1, test["p"], 1 - test["p"])).mean(),
        "calibration": test["p"].mean() / test["label"].mean(),
    }
    ours, base = (report.metrics[model]["auroc"].value for model in ("lwa", "base"))
    expected["gain_over_base"] = 100 * (ours / base - 1)
    assert {name: each.value for name, each in report.metrics["lwa"].items()} == pytest.approx(expected, abs=1e-4)
    (long,) = report.slices.filter(model="lwa", by="user's earlier events", group="50+")["value"]
    assert long == pytest.approx(slow_auroc(*test.filter(pl.col("by_user") >= 50)["label", "p"]), abs=1e-5)
    age = pl.col("time") - pl.col("published")
    young = test.join(feed.items, on="item").filter(age < pl.duration(hours=1))
    assert report.slices.filter(model="lwa", by="item's age", group="under 1 h")["rows"].item() == len(young)
    assert report.slices["by"].n_unique() == 4
    assert "popular" in str(report)
    json.dumps(report.to_dict(), allow_nan=False)


def test_a_test_file_is_the_same_as_a_time_cut(feed):
    options = {"items": feed.items, "models": ["popular"]}
    by_file, by_time = (dz.evaluate(feed.past, test=feed.future, **options), dz.evaluate(feed.events, **options))
    assert by_file.predictions.equals(by_time.predictions)


def test_a_setting_that_no_model_has_is_refused(feed):
    with pytest.raises(dz.InputError, match='no setting "epoch"'):
        dz.evaluate(feed.events, epoch=1)
