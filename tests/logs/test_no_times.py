from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import dayzero as dz
from dayzero.data import spool
from dayzero.data.dataset import read_dataset
from dayzero.data.options import DataOptions
from dayzero.runtime.temporary import TempFolder


def read(log, temp=None):
    return read_dataset(log, None, None, DataOptions(), temp)


@pytest.fixture
def pairs(clicks):
    return clicks.drop("time").unique(maintain_order=True)


def test_the_order_of_rows_stands_in_for_time(pairs):
    assert read(pairs).events.in_order().frame["row"].to_list() == list(range(1, len(pairs) + 1))


def test_users_of_a_grouped_file_are_interleaved_and_keep_their_order(pairs):
    rows = read(pairs.sort("user", maintain_order=True)).events.in_order().frame
    assert rows.select((pl.col("row").diff().over("user") > 0).all()).item()
    fifth = len(rows) // 5
    assert rows[:fifth]["user"].n_unique() == rows[-fifth:]["user"].n_unique() == 60


@pytest.mark.parametrize(
    "order",
    [
        ["item"],
        ["user", "item"],
        ["user", -pl.col("item")],
        ["user", pl.col("item").cast(str)],
        [pl.col("item").hash()],
    ],
    ids=["item", "both", "descending", "as text", "grouped"],
)
def test_a_sorted_file_says_nothing_about_time(order, pairs):
    data = read(pairs.sort(order))
    assert "random order" in data.notes[0]
    rows = data.events.in_order().frame
    assert_frame_equal(rows.select("user", "item"), read(pairs.sort("item")).events.in_order().frame["user", "item"])
    assert abs(rows.select(pl.corr("time", pl.col("item").cast(int))).item()) < 0.15


def test_a_file_on_disk_gets_the_same_order(pairs, monkeypatch, tmp_path):
    grouped = pairs.sort("user", maintain_order=True)
    grouped.write_parquet(tmp_path / "log.parquet")
    expected = read(grouped).events.in_order().frame["row"]
    monkeypatch.setattr(spool, "PART_ROWS", 100)
    with TempFolder() as temp:
        assert read(tmp_path / "log.parquet", temp).events.in_order().frame["row"].equals(expected)


def test_it_fits_evaluates_recommends_and_goes_on_live(run, pairs):
    pairs.sort("user", "item").write_csv("log.csv")
    assert run("evaluate", "log.csv").code == 0
    assert "no times" in run("fit", "log.csv", "-o", "m.dz").err
    rec = dz.load("m.dz")

    def share_to_taste():
        lists = pl.concat(rec.recommend_all(range(60), 5))
        return (lists["user"].cast(int) % 4 == lists["item"].cast(int) % 4).mean()

    assert share_to_taste() > 0.6
    first, second = rec.recommend(0, 2)["item"]
    rec.observe([{"user": 0, "item": first}])
    rec.observe([{"user": 0, "item": second, "time": datetime.now(UTC)}])
    assert not {first, second} & set(rec.recommend(0, 200)["item"])
    assert share_to_taste() > 0.6


def test_published_items_are_on_offer_and_scheduled_ones_are_not(pairs):
    now = datetime.now(UTC)
    published = [now - timedelta(days=3)] * 119 + [now + timedelta(days=30)]
    rec = dz.fit(pairs, items={"item": range(120), "published": published}, model="popular")
    assert set(rec.recommend("stranger", 200)["item"]) == set(map(str, range(119)))


@pytest.mark.parametrize("as_text", [False, True])
def test_times_under_an_unusual_name_are_asked_about(as_text, run, clicks, pasted):
    when = pl.from_epoch("time").cast(str) if as_text else pl.col("time")
    clicks.select("user", "item", when.alias("seen when")).write_csv("log.csv")
    fit = ("fit", "log.csv", "--model", "popular", "-o", "m.dz")
    error = run(*fit).err
    assert "2025-01-01" in run(*fit, *pasted(error, "--column")).err
    assert "no times" in run(*fit, *pasted(error, "--kind")).err


def test_a_cut_needs_times_and_so_do_impressions(pairs):
    with pytest.raises(dz.InputError, match="--until needs times"):
        dz.fit(pairs, until="2025-01-01")
    with pytest.raises(dz.InputError, match='no column "time"'):
        dz.fit(pairs.with_columns(label=pl.col("item") % 2))
