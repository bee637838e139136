import json
from pathlib import Path

import polars as pl

import dayzero as dz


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
