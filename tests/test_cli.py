import contextlib
import io
import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from numpy.testing import assert_allclose

import dayzero as dz

DATA = ("events.csv", "--items", "items.csv", "--set", "epochs=1")


@pytest.fixture
def files(feed, run):
    feed.events.write_csv("events.csv")
    feed.items.write_csv("items.csv")
    feed.future.write_parquet("future.parquet")


def imported_by(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "dayzero", *arguments], capture_output=True, check=True
    )
    return {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}


def test_help_imports_nothing_heavy():
    modules = imported_by("--help")
    assert "typer" in modules
    assert not modules & {"torch", "numba", "polars"}


def test_serving_does_not_import_torch(fitted, tmp_path):
    fitted().save(tmp_path / "m.dz")
    modules = imported_by("recommend", tmp_path / "m.dz", "--user", "u1")
    assert "numba" in modules
    assert "torch" not in modules


def test_fit_then_predict_reproduces_evaluate(run, files, feed):
    result = run("evaluate", *DATA, "--test-from", feed.cut, "--predictions", "p.parquet", "--json")
    assert list(json.loads(result.out)["metrics"]) == ["auto", "popular", "user-rate"]
    assert "title (text)" in result.err
    assert run("fit", *DATA, "--until", feed.cut, "-o", "m.dz").code == 0
    assert run("predict", "m.dz", "future.parquet", "--events", "events.csv", "-o", "q.jsonl").code == 0
    first, second = pl.read_parquet("p.parquet"), pl.read_ndjson("q.jsonl")
    assert first.drop("prediction").equals(feed.future.drop("label"))
    assert_allclose(first["prediction"], second["prediction"], atol=1e-5)


def test_recommending_for_everyone_shows_progress(run, fitted, monkeypatch):
    reports, model = [], fitted()
    monkeypatch.setattr(
        "dayzero.runtime.progress.progress_bar", lambda: contextlib.nullcontext(lambda *at: reports.append(at))
    )
    model.save("m.dz")
    run("recommend", "m.dz", "-k", 200, "-o", "all.parquet")
    users = pl.read_parquet("all.parquet")["user"].n_unique()
    assert len(reports) > 1
    assert reports[-1] == ("Recommending", users, users)


def test_recommend_and_inspect(run, files, fitted):
    fitted().save("m.dz")
    Path("new.csv").write_text('item,title\n"=HYPERLINK(1)",Inside the new lunar base\n')
    Path("later.csv").write_text("user,item,label\nzed,a1,1\n")
    printed = run("recommend", "m.dz", "--user", "zed", "-k", 500, "--items", "new.csv", "--events", "later.csv").out
    items = set(pl.read_csv(io.StringIO(printed))["item"])
    assert len(items) == 200
    assert "'=HYPERLINK(1)" in items
    assert "a1" not in items
    run("recommend", "m.dz", "-k", 2, "-o", "all.parquet")
    assert pl.read_parquet("all.parquet").shape == (80, 4)
    assert json.loads(run("inspect", "m.dz", "--json").out)["events"] == 3200
    assert "3,200" in run("inspect", "m.dz").out


def test_demo(run):
    result = run("demo", "--events", 8000)
    assert result.code == 0
    for words in ("simulated", "best possible", "Related to", "logged-out visitor", "published this second"):
        assert words in result.out
    assert result.out.count("\n") <= 32
    newest = datetime.fromisoformat(dz.load("dayzero-demo/feed.dz").describe()["newest_event"]).replace(tzinfo=UTC)
    assert abs(datetime.now(UTC) - newest) < timedelta(days=1)
    assert run("recommend", "dayzero-demo/feed.dz", "--user", "u1").out.count("\n") == 11
    Path("events.csv").write_text("mine")
    assert run("demo", "--folder", ".").code == 2
    assert Path("events.csv").read_text() == "mine"


ROWS = "a,x,2024-01-01,1\nb,y,2024-01-02,0\n"


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("user,thing,time,label\n" + ROWS, [], ['no column "item"', "user, thing, time, label"]),
        ("user,item,time,tapped\n" + ROWS + "c,z,2024-01-03,0\n", [], ['"label"', "--column label=tapped"]),
        ("user,item,time,label\n" + ROWS + "c,z,31/31/2024,0\n", [], ['row 4: time "31/31/2024"', "--time-format"]),
        ("user,item,time,label\n" + ROWS + "c,z,,0\n", [], ["row 4: time (empty)"]),
        ("user,item,time,label\n" + ROWS + "c,,2024-01-03,0\n", [], ["row 4: item (empty)"]),
        ("user,item,time,label\n" + ROWS + "c,z,2024-01-03,2\n", [], ['row 4: label "2"', "0, 1, 2"]),
        ("user,item,time,label\n" + ROWS.replace(",0\n", ",1\n"), [], ["only one class", "--likes-only"]),
        ("user,item,time,label\n" + ROWS, [], ["at least 20"]),
        ("user,item,time,label\n", [], ["no rows"]),
        ("", [], ["no rows"]),
        ("user,item,time,label\n" + ROWS, ["--context", "tab"], ['no column "tab"']),
        ("user,item,time,label\n" + ROWS, ["--context", "label"], ["part of the outcome"]),
    ],
)
def test_a_bad_log_exits_with_2_and_loses_nothing(text, options, words, run):
    Path("log.csv").write_text(text)
    Path("m.dz").write_text("an older model")
    result = run("fit", "log.csv", "-o", "m.dz", *options)
    assert (result.code, result.out) == (2, "")
    for each in ("log.csv", *words):
        assert each in result.err.splitlines()[-1]
    assert Path("m.dz").read_text() == "an older model"
    assert sorted(path.name for path in Path().iterdir()) == ["log.csv", "m.dz"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fit", *DATA, "-o", "m.dz", "--set", "histroy=3"], "Try: history"),
        (["fit", *DATA, "-o", "m.dz", "--set", "history=0"], "greater than or equal to 1"),
        (["fit", *DATA, "-o", "m.dz", "--model", "nbla"], "Choose from: auto"),
        (["fit", *DATA, "-o", "m.dz", "--label-delay", "soon"], "like 30s"),
        (["fit", *DATA, "-o", "m.dz", "--until", "someday"], "is not a time"),
        (["fit", *DATA, "-o", "m.dz", "--validate-from", "2040-01-01"], "no training rows after"),
        (["fit", *DATA, "-o", "events.csv"], "also an input"),
        (["fit", *DATA, "-o", "nowhere/m.dz"], "folder is missing"),
        (["fit", "absent.csv", "-o", "m.dz"], "No such file"),
        (["evaluate", *DATA, "--test-from", "2040-01-01"], "no events from then on"),
        (["evaluate", *DATA, "--test", "future.parquet"], "must not learn from the future"),
        (["inspect", "events.csv"], "not a dayzero model"),
    ],
)
def test_a_bad_argument_exits_with_2(arguments, words, run, files):
    result = run(*arguments)
    assert result.code == 2
    assert words in result.err


def test_the_summary_counts_unlisted_items_and_names_unused_columns(run, feed):
    feed.events.with_columns(watch_time=pl.col("label") * 30).write_csv("events.csv")
    feed.items[50:].write_csv("items.csv")
    unlisted = feed.events["item"].is_in(feed.items["item"][:50].implode()).sum()
    result = run("evaluate", *DATA, "--json")
    assert f"{unlisted:,} events are on items missing" in result.err
    assert "--context: watch_time" in result.err
    assert json.loads(result.out)["metrics"]["auto"]["auroc"]["value"] < 0.85


def test_slices_are_printed_on_request(run, files):
    evaluate = ("evaluate", "events.csv", "--model", "popular")
    assert "AUROC by" not in run(*evaluate).out
    assert "AUROC by" in run(*evaluate, "--slices").out
