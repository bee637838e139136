import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from rich.console import Console

import dayzero as dz
from dayzero.evaluation.metrics import Estimate
from dayzero.evaluation.tables import figure_tables
from dayzero.evaluation.verdict import verdict

MARKUP = "<script>$1 & $2</script>"


@pytest.mark.parametrize(
    ("outcome", "captions"),
    [("label", ["item's age", "user's earlier events", "Learning curves"]), ("rating", ["RMSE by item's", "members"])],
)
def test_the_page_stands_alone_and_shows_text_as_text(outcome, captions, run, feed):
    feed.events.rename({"label": outcome}).write_csv("events.csv")
    feed.items.with_columns(MARKUP + pl.col("title")).rename({"literal": "name", "minutes": MARKUP}).drop(
        "title"
    ).write_csv("items.csv")
    quick = "epochs=2" if outcome == "label" else "sweeps=10"
    assert run("evaluate", "events.csv", "--items", "items.csv", "--set", quick, "--html", "r.html").code == 0
    page = Path("r.html").read_text("utf-8")
    for caption in ("95% intervals", "Calibration", "most shown items", *captions):
        assert caption.replace("'", "&#39;") in page
    assert "<script" not in page
    assert page.count("&lt;script&gt;$1 &amp; $2") > 5
    assert not re.search(r'(src|href)="[^#]', page)
    assert page.index("the best baseline") < page.index("<table")
    assert page.count("rotate(-90") == page.count("<svg")  # each chart's upright axis has a title


@pytest.fixture(scope="module")
def report(feed):
    return dz.evaluate(feed.events, models=["popular"])


def test_a_report_shows_in_a_notebook(report):
    cell = report._repr_html_()
    assert report.verdict in cell
    assert f"{report.metrics['popular']['auroc'].value:.4f}" in cell


def test_a_terminal_gets_the_verdict_first_and_slices_on_request(report):
    text = " ".join(str(report).split())
    assert text.startswith(report.verdict)
    assert "Cold AUROC: AUROC on new items" in text
    assert "item's age" not in text
    console = Console(record=True, file=io.StringIO(), width=80)
    console.print(report.for_terminal(slices=True))
    assert "AUROC by item's age" in console.export_text()


def test_the_best_value_is_marked_in_each_direction(report):
    values = {"a": (0.6, 0.5, 1.2), "b": (0.7, 0.6, 0.7), "c": (np.nan, 0.7, 0.9)}
    names = ("auroc", "log_loss", "calibration")
    metrics = {
        model: {name: Estimate(value, 0, 1) for name, value in zip(names, own, strict=True)}
        for model, own in values.items()
    }
    overall = figure_tables(replace(report, metrics=metrics))[0]
    marks = [[cell.is_best for cell in row.cells] for row in overall.rows]
    assert marks == [[False, True, False], [True, False, False], [False, False, True]]


@pytest.mark.parametrize(
    ("metric", "lead", "words"),
    [
        ("auroc", 0.1, "beats the best baseline, high"),
        ("auroc", 0.001, "is within noise of the best baseline, high"),
        ("auroc", -0.1, "loses to the best baseline, high"),
        ("rmse", -0.1, "loses to the best baseline, low"),
        ("rmse", -0.3, "beats the best baseline, low"),
    ],
)
def test_the_verdict_follows_the_paired_interval(metric, lead, words):
    random = np.random.default_rng(0)
    shared = np.array([0, *random.normal(0, 0.3, 200)])
    own = np.array([0, *random.normal(0, 0.01, 200)])
    values = {"model": 0.7 + lead + own, "low": 0.5, "high": 0.7}
    metrics = {name: {metric: shared + value, f"cold_{metric}": shared * np.nan} for name, value in values.items()}
    found = verdict(metrics, "model", ["low", "high"])
    assert found.startswith(f"model {words}")
    assert found.endswith("too few new items to judge it on those.")
