from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import dayzero as dz
from dayzero.data import spool
from dayzero.data.dataset import read_dataset
from dayzero.data.options import DataOptions
from dayzero.runtime.temporary import TempFolder

QUICK = ("--model", "popular", "-o", "m.dz")
ORDERS = pl.DataFrame(
    {
        "user": list("abcde"),
        "item": list("vwxyz"),
        "time": [f"2025-01-0{day}" for day in range(1, 6)],
        "Event Type": ["view", "Cart", "buy, later", None, "view"],
        "days in stock": ["3", "-1", "1.0", "10", None],
    }
)


def read(log, temp=None, **options):
    return read_dataset(log, None, None, DataOptions(**options), temp)


@pytest.mark.parametrize(
    ("keep", "users"),
    [
        ("days in stock>0", "acd"),
        ("days_in_stock in 1, 10", "cd"),
        ("days_in_stock not in 1,3", "bde"),
        ("event_type != view", "bcd"),
        ("type in cart,VIEW", "abe"),
        ("type in ('cart', 'view')", "abe"),
        ('type in "buy, later",cart', "bc"),
        ("type=='buy, later'", "c"),
        ("time>=2025-01-04", "de"),
        (["type==view", "days in stock<5"], "a"),
    ],
)
def test_rules_keep_rows(keep, users):
    events = read(ORDERS, keep=keep).events
    assert "".join(events.frame["user"]) == users
    assert sum(events.dropped.values()) == 5 - len(users)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"keep": "view"}, "not a comparison"),
        ({"keep": "type>view"}, "needs a number or a date"),
        ({"keep": "colour==red"}, 'no column "colour"'),
        ({"keep": "type==veiw"}, "Event Type holds: view, Cart"),
        ({"positive": "type==cart"}, "row 4: Event Type .empty. cannot be tested"),
    ],
)
def test_a_bad_rule_is_refused(options, words):
    with pytest.raises(dz.InputError, match=words):
        read(ORDERS, **options)


@pytest.fixture
def shop(clicks):
    """Every fifth row is a guest's, and every tenth a return by a customer."""
    row = pl.int_range(pl.len())
    return clicks.with_columns(
        user=pl.when(row % 5 > 0).then(pl.col("user").cast(float)),
        quantity=pl.when(row % 10 == 1).then(-1).otherwise(2),
    )


def test_guests_and_returns_are_left_out_and_counted(run, shop):
    shop.write_csv("log.csv")
    result = run("fit", "log.csv", "--keep", "quantity>0", *QUICK)
    for words in ("630 events", "90 rows that fail quantity>0", "180 rows with no user"):
        assert words in result.err
    rec = dz.load("m.dz")
    assert rec.observe([{"user": 1, "item": 2, "quantity": -1}]) == 0
    with pytest.raises(dz.InputError, match=r"row 2: user \(empty\)"):
        rec.observe([{"user": "a", "item": 2}, {"user": None, "item": 2}])


def test_rows_are_counted_through_all_the_parts(shop, monkeypatch, tmp_path):
    shop.fill_null(float("nan")).write_parquet(tmp_path / "log.parquet")
    monkeypatch.setattr(spool, "PART_ROWS", 100)
    with TempFolder() as temp:
        events = read(tmp_path / "log.parquet", temp, keep="quantity>0").events
        assert events.dropped == {"that fail quantity>0": 90, "with no user": 180}


@pytest.mark.parametrize(
    ("cells", "given", "option"),
    [
        (["click", "click", "watch later"], ["--column", "label=how it went"], "--positive"),
        (["a", "a", "a", "b,c", "d"], ["--column", "label=how it went"], "--positive"),
        ([0.5, 2, 4.5], ["--column", "label=how it went"], "--positive"),
        (["0", "1", ""], ["--column", "label=how it went"], "--keep"),
        (["view", "view", "cart"], ["--positive", "how it went==crat"], "--positive"),
    ],
)
def test_hints_about_labels_work_when_pasted(cells, given, option, run, clicks, pasted):
    clicks.with_columns(pl.Series("how it went", np.resize(cells, len(clicks)))).write_csv("log.csv")
    error = run("fit", "log.csv", *given, *QUICK).err
    hint = pasted(error, option, skip=given.count(option))
    assert run("fit", "log.csv", *given, *hint, *QUICK).code == 0
    assert 0.2 < dz.load("m.dz").describe()["mean_outcome"] < 0.6


def rated(clicks, counts):
    ratings = np.random.default_rng(0).permutation(np.repeat(list(counts), list(counts.values())))
    return clicks[: len(ratings)].with_columns(pl.Series("Book-Rating", ratings))


@pytest.mark.parametrize(
    ("counts", "code"),
    [
        ({0: 500, 5: 50, 6: 100, 7: 100, 9: 50}, 0),
        ({0: 200, 1: 90, 2: 90, 3: 90, 4: 90, 5: 90}, 0),
        ({-1: 5, 1: 90, 2: 90, 3: 90, 4: 90, 5: 90}, -1),
        ({1: 90, 2: 90, 3: 90, 4: 90, 5: 90, 99: 1}, 99),
    ],
)
def test_a_code_for_not_rated_is_dropped_or_affirmed(counts, code, run, clicks, pasted):
    rated(clicks, counts).write_csv("log.csv")
    fit = ("fit", "log.csv", "--model", "bias", "-o", "m.dz")
    error = run(*fit).err
    assert f"Book-Rating {code} looks like a code" in error
    total = sum(counts.values())
    assert f"from {total - counts[code]} events" in run(*fit, *pasted(error, "--keep")).err
    assert f"from {total} events" in run(*fit, *pasted(error, "--keep", skip=1)).err


@pytest.mark.parametrize(
    "counts",
    [
        {0: 2, 1: 20, 4: 50, 6: 200, 8: 300, 10: 150},
        {0: 600, 1: 150, 2: 60, 3: 20, 4: 5},
        {0: 600, 1: 200},
        {1: 300, 2: 30, 3: 50, 4: 100, 5: 400},
        {-2: 50, -1: 300, 0: 50, 1: 100, 2: 100},
    ],
)
def test_real_scales_pass(counts, clicks):
    assert len(read(rated(clicks, counts)).events) == sum(counts.values())


def test_a_constant_rating_points_to_actions(run, clicks):
    rated(clicks, {5: 900}).write_csv("log.csv")
    result = run("evaluate", "log.csv")
    assert result.code == 2
    assert "--likes-only" in result.err
    assert run("fit", "log.csv", "--likes-only", *QUICK).code == 0


def test_a_row_from_the_future_is_refused_by_name(run, clicks, pasted):
    log = clicks.with_columns(pl.from_epoch("time"))
    log[7, "time"] = datetime(2099, 1, 1)
    log.write_csv("log.csv")
    error = run("fit", "log.csv", *QUICK).err
    assert 'row 9: time "2099-01-01' in error
    assert "899 events" in run("fit", "log.csv", *pasted(error, "--keep"), *QUICK).err
    rec, now = dz.load("m.dz"), datetime.now(UTC)
    for role in ("time", "known_at"):
        with pytest.raises(dz.InputError, match=f"row 1: {role} .* in the future"):
            rec.observe([{"user": 1, "item": 2, "time": now} | {role: now + timedelta(days=2)}])
    assert rec.observe([{"user": 1, "item": 2, "time": now + timedelta(hours=14)}]) == 1
