"""Saved models, replayed on what none of them has learned."""

import json

import polars as pl
import pytest

import dayzero as dz


def cut_of(events, share):
    return events["time"][int(len(events) * share)]


def test_the_figures_are_those_of_evaluate_from_files_or_a_store(log):
    cut = cut_of(log.events, 0.8)
    for name in ("a.dz", "b.dz"):
        dz.fit(log.events, model=log.model, until=cut, output=name)
    dz.import_log(log.events, store="feed.db")
    expected = dz.evaluate(log.events, models=[log.model], test_from=cut).metrics[log.model]

    only_later = log.events.filter(pl.col("time") >= cut)
    for source in ({"events": log.events}, {"events": only_later}, {"store": "feed.db"}):
        report = dz.compare(["a.dz", "b.dz"], **source)
        for name, estimate in expected.items():
            assert report.metrics["b.dz"][name] == pytest.approx(estimate, abs=1e-5, nan_ok=True), name
        assert report.metrics["b.dz"]["lead"] == (0, 0, 0)
        assert report.verdict.startswith("b.dz is within noise of a.dz")


def test_an_older_model_catches_up_and_is_tested_only_past_the_newer(feed):
    dz.fit(feed.events, model="user-rate", until=cut_of(feed.events, 0.4), output="old.dz")
    dz.fit(feed.events, model="user-rate", until=feed.cut, output="new.dz")
    report = dz.compare(["old.dz", "new.dz"], events=feed.events)
    assert report.predictions["time"].to_list() == feed.future["time"].to_list()
    assert report.predictions["prediction"].to_numpy() == pytest.approx(
        dz.load("old.dz").predict(feed.future, events=feed.events)["prediction"].to_numpy(), abs=1e-5
    )


def test_a_worse_model_loses_on_the_command_line(feed, run):
    dz.fit(feed.past, model="user-rate", output="good.dz")
    dz.fit(feed.past.with_columns(label=1 - pl.col("label")), model="user-rate", output="bad.dz")
    feed.future.write_parquet("later.parquet")
    result = run("compare", "good.dz", "bad.dz", "--events", "later.parquet", "--json")
    report = json.loads(result.out)
    assert report["verdict"].startswith("bad.dz loses to good.dz: AUROC")
    assert report["metrics"]["bad.dz"]["lead"]["high"] < 0
    assert "bad.dz loses" in run("compare", "good.dz", "bad.dz", "--events", "later.parquet").out


def test_ratings_without_times_are_tested_on_pairs_that_no_model_has(logs):
    ratings = logs["ratings"].events.select("user", "item", "rating").unique(["user", "item"], maintain_order=True)
    dz.fit(ratings[:1000], model="bias", output="a.dz")
    dz.fit(ratings[500:1500], model="bias", output="b.dz")
    report = dz.compare(["a.dz", "b.dz"], events=ratings)
    assert report.predictions.select("user", "item").equals(ratings[1500:].select("user", "item"))


def test_what_cannot_be_compared_is_refused(feed, logs):
    for name in ("a.dz", "b.dz"):
        dz.fit(feed.events, model="popular", output=name)
    dz.fit(logs["actions"].events, model="popular", output="clicks.dz")
    for models, source, problem in [
        (["a.dz", "a.dz"], feed.events, "two or more"),
        (["a.dz", "b.dz"], None, "Give a log"),
        (["a.dz", "b.dz"], feed.events, "no events after"),
        (["a.dz", "b.dz"], logs["ratings"].events, "holds ratings"),
        (["a.dz", "clicks.dz"], feed.events, "cannot be compared"),
    ]:
        with pytest.raises(dz.InputError, match=problem):
            dz.compare(models, events=source)
