import numpy as np
import polars as pl
import pytest

import dayzero as dz
from dayzero.data.dataset import read_dataset
from dayzero.data.leaks import lifetime_columns
from dayzero.data.options import DataOptions
from dayzero.data.tally import Tally


def left_out(events, items, **options):
    data = read_dataset(events, items, None, DataOptions(**options))
    return set(lifetime_columns(data.items, Tally.of(data.events), data.kind))


def world(items, events):
    """Impressions of items whose true chance of a like is known."""
    random = np.random.default_rng(0)
    quality = random.uniform(0.1, 0.7, items)
    item = (items * random.random(events) ** 1.5).astype(int)
    log = {"user": np.arange(events), "item": item, "time": np.arange(events)}
    table = pl.DataFrame({"item": np.arange(items), "critic_score": quality})
    return pl.DataFrame(log | {"label": random.random(events) < quality[item]}), table


@pytest.mark.parametrize(("items", "events"), [(1000, 5000), (200, 8000), (60, 30_000)])
def test_lifetime_rates_are_left_out_and_a_perfect_critic_stays(items, events):
    log, table = world(items, events)
    likes, shown = pl.sum("label"), pl.len()
    rates = log.group_by("item").agg(
        plain=likes / shown,
        percent=(100 * likes / shown).round(),
        smoothed=(likes + 8) / (shown + 20),
        logit=((likes + 1) / (shown - likes + 1)).log(),
        bounces=1 - likes / shown,
    )
    table = table.join(log.group_by("item").agg(hearts=likes), on="item")
    found = left_out(log[: events * 4 // 5], table.join(rates, on="item"))
    assert found == {"hearts", *rates.columns} - {"item"}


def test_a_lifetime_mean_rating_is_left_out_unless_forced():
    log, table = world(200, 4000)
    noise = np.random.default_rng(1).integers(1, 4, len(log))
    log = log.with_columns(rating=2 * pl.col("label") + noise).drop("label")
    table = table.join(log.group_by("item").agg(average=pl.mean("rating").round(1)), on="item")
    assert left_out(log, table) == {"average"}
    assert left_out(log, table, positive="rating>=4") == {"average"}
    assert left_out(log, table, kinds={"average": "number"}) == set()


def test_beside_actions_a_click_rate_is_known_by_its_name(clicks):
    rate = np.random.default_rng(0).random(120)
    items = pl.DataFrame({"item": np.arange(120), "CTR": rate, "conversion_rate": rate, "tax_rate": rate})
    assert left_out(clicks, items) == {"CTR", "conversion_rate"}
    assert left_out(clicks, items, kinds={"CTR": "number"}) == {"conversion_rate"}


def test_the_summary_names_every_unused_column(run, feed):
    feed.events.with_columns(dwell=1.5).write_parquet("log.parquet")
    feed.items.with_columns(blank=None, grid=pl.lit([[1]])).write_parquet("items.parquet")
    feed.events.select(pl.col("user").unique(), secret=1).write_parquet("users.parquet")
    tables = ("log.parquet", "--items", "items.parquet", "--users", "users.parquet")
    error = run("fit", *tables, "--kind", "secret=ignore", "--model", "popular", "-o", "m.dz").err
    unused = " ".join(line for line in error.splitlines() if "Unused" in line)
    for name in ("dwell", "blank", "grid", "secret"):
        assert name in unused


def test_sold_out_and_scheduled_items_are_not_recommended(clicks):
    published = ["2024-12-01"] * 100 + ["2025-03-01"]
    items = pl.DataFrame({"item": [*map(str, range(20, 120)), "embargo"], "published": published})
    rec = dz.fit(clicks, items=items, model="popular")
    assert rec.describe()["events_on_unlisted_items"] == (clicks["item"] < 20).sum()
    assert set(rec.recommend("stranger", 200)["item"]) == set(items["item"][:100])
    assert "embargo" in rec.recommend("stranger", 200, at="2025-03-02")["item"]
