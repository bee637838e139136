from types import SimpleNamespace

import polars as pl
import pytest

import dayzero as dz


@pytest.fixture(scope="session")
def logs(feed):
    """The feed as each kind of log, with the quickest model for it."""
    likes = dz.simulate(12_000, users=120, items=200, seed=1).events.filter(label=1).drop("label")
    ratings = feed.events.with_columns(rating=1 + 4 * pl.col("label")).drop("label")
    return {
        "impressions": SimpleNamespace(events=feed.events, model="popular"),
        "actions": SimpleNamespace(events=likes.tail(1000), model="popular"),
        "ratings": SimpleNamespace(events=ratings, model="bias"),
    }


@pytest.fixture(params=["impressions", "actions", "ratings"])
def log(request, logs):
    return logs[request.param]


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
