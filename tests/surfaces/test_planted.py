"""On logs with a planted pattern, related items and audiences follow the pattern and not what is popular."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import dayzero as dz
from dayzero.cli.demo import fan
from dayzero.models.actions import related
from dayzero.ranking import audience

CAMPS = 8
ITEMS = pl.DataFrame(
    [{"item": f"{camp}-{number}", "title": f"topic{camp} story"} for camp in range(CAMPS) for number in range(15)]
    + [{"item": f"hit-{number}", "title": "hit story"} for number in range(3)]
)


@pytest.fixture(scope="module")
def rec():
    """Each user keeps to one camp's items, but for the hits, which nearly everyone has."""
    random = np.random.default_rng(0)
    rows = []
    for user in range(400):
        items = [f"{user % CAMPS}-{number}" for number in random.permutation(15)[:6]] + [f"hit-{user % 3}"]
        times = [datetime(2026, 1, 1) + timedelta(days=days) for days in random.uniform(0, 30, len(items))]
        rows += [{"user": user, "item": item, "time": time} for item, time in zip(items, times, strict=True)]
    rec = dz.fit(rows, items=ITEMS, likes_only=True)
    rec.add_items({"item": "new", "title": "topic3 story"})
    return rec


@pytest.mark.parametrize("compared_whole", [0, 1000])
@pytest.mark.parametrize("basket", ["3-0", ["3-0", "3-1", "hit-0"], "new"])
def test_related_items_are_of_the_same_camp_and_no_hits(rec, basket, compared_whole, monkeypatch):
    monkeypatch.setattr(related, "_COMPARED_WHOLE", compared_whole)
    assert all(item.startswith("3-") or item == "new" for item in rec.similar(basket, 6)["item"])


@pytest.mark.parametrize("candidates", [40, 1000])
def test_the_audience_of_a_new_item_is_its_camp(rec, candidates, monkeypatch):
    monkeypatch.setattr(audience, "_CANDIDATES", candidates)
    camps = rec.audience("new", 20)["user"].cast(int) % CAMPS
    assert (camps == 3).mean() > 0.7


@pytest.mark.parametrize("seed", range(5))
def test_the_demos_reader_has_shown_that_they_like_space(seed):
    feed = dz.simulate(seed=seed)
    reader, likes, impressions = fan(feed, "space")
    assert impressions >= 10
    assert likes / impressions > feed.events.filter(user=reader)["label"].mean() + 0.2
