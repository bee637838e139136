import re
from pathlib import Path

import polars as pl
import pytest

import dayzero as dz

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
        assert caption.replace("'", "&#x27;") in page
    assert "<script" not in page
    assert page.count("&lt;script&gt;$1 &amp; $2") > 5
    assert not re.search(r'(src|href)="[^#]', page)


def test_a_report_shows_in_a_notebook(feed):
    report = dz.evaluate(feed.events, models=["popular"])
    assert f"<td>{report.metrics['popular']['auroc'].value:.4f}<small>" in report._repr_html_()
