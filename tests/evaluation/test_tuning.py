import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import dayzero as dz
from dayzero.evaluation.tuning import Objective, search_space
from dayzero.models.specs import SPECS


def test_tune_resumes_and_fit_reads_its_result(run, feed):
    feed.events.write_parquet("e.parquet")
    feed.items.write_parquet("i.parquet")
    data = ("e.parquet", "--items", "i.parquet", "--model", "lwa")
    first, second = (run("tune", *data, "--set", "epochs=0.5", "--trials", n, "-o", "best.json") for n in (2, 3))
    assert [result.err.count("Trial ") for result in (first, second)] == [2, 1]
    best = json.loads(Path("best.json").read_text())
    assert best == json.loads(second.out)
    run("fit", *data, "--settings", "best.json", "-o", "m.dz")
    assert dz.load("m.dz").describe()["settings"].items() >= best.items()


def test_test_rows_play_no_part(run, feed):
    flipped = pl.concat([feed.past, feed.future.with_columns(label=1 - pl.col("label"))])
    messages = []
    for number, events in enumerate((feed.events, flipped)):
        events.write_parquet("e.parquet")
        messages.append(
            run(
                "tune", "e.parquet", "--set", "epochs=0.5", "--set", "history=4", "--trials", 2, "-o", f"{number}.json"
            ).err
        )
    assert "Trial 2" in messages[0]
    assert messages[0] == messages[1]


def test_a_history_that_says_nothing_shrinks_and_a_spent_budget_stops(feed, tmp_path):
    options = {"output": tmp_path / "best.json", "model": "lwa", "epochs": 0.5, "trials": 1}
    assert dz.tune(feed.events, budget="0s", **options)["history"] == 32
    assert dz.tune(feed.events, **options)["history"] == 1  # with no item features, F is the same for all


def test_the_history_shrinks_only_while_that_costs_nothing(feed, tmp_path, monkeypatch):
    tried = []

    def planted(self, model, settings):
        """Down to 8, the loss is within the noise of the resamples."""
        tried.append(history := settings["history"])
        noise = np.random.default_rng(history).normal(0, 0.01, 200)
        value = 0.8 if history == 32 else 0.795 if history >= 8 else 0.7
        return [value, *(value + noise)]

    monkeypatch.setattr(Objective, "__call__", planted)
    assert dz.tune(feed.events, output=tmp_path / "best.json", trials=1)["history"] == 8
    assert tried == [32, 16, 8, 4]


@pytest.mark.parametrize("spec", [spec for spec in SPECS if spec.is_network], ids=lambda spec: spec.key)
def test_the_search_is_around_the_defaults_of_the_settings_that_a_model_reads(spec):
    space = search_space(spec, fixed={"hidden": 8})
    assert "hidden" not in space
    assert ("history" in space) == spec.reads_history
    for key, values in space.items():
        assert spec.settings.model_fields[key].default in values
        assert len(values) > 1


def test_a_log_of_actions_is_tuned(feed, tmp_path):
    likes = feed.events.filter(label=1).drop("label")
    options = {"items": feed.items, "likes_only": True}
    best = dz.tune(likes, output=tmp_path / "best.json", trials=2, epochs=1, history=4, **options)
    assert dz.fit(likes, **options, **best).describe()["settings"].items() >= best.items()
