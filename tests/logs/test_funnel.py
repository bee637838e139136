import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import dayzero as dz
from dayzero.data import spool
from dayzero.data.dataset import read_dataset
from dayzero.data.funnel import impression_of, join_steps
from dayzero.data.options import DataOptions
from dayzero.runtime.temporary import TempFolder

DAY = 86_400
BY_RULE = {"positive": "event in cart,purchase"}


def read(log, temp=None, **options):
    return read_dataset(log, None, None, DataOptions(**options), temp)


def test_a_like_joins_the_latest_view_and_later_steps_add_nothing():
    steps = [
        ("a", 0, "view", "home"),
        ("a", 60, "view", "reload"),
        ("a", DAY, "view", "search"),
        ("a", 9 * DAY, "cart", "basket"),
        ("a", 10 * DAY, "purchase", "checkout"),
        ("a", 20 * DAY, "view", "mail"),
        ("b", 5, "cart", "basket"),
        ("b", 6, "purchase", "checkout"),
        ("c", 7, "cart", "basket"),
        ("c", 7, "view", "home"),
    ]
    log = pl.DataFrame(steps, ["item", "time", "event", "page"], orient="row").with_columns(user=pl.lit("ana"))
    events = read(log, funnel=True, context="page", **BY_RULE).events
    rows = events.frame
    assert rows.select("item", pl.col("time", "known_at") // 10**6, "value", "context:page").rows() == [
        ("a", 0, 0, 0, "home"),
        ("a", DAY, 9 * DAY, 1, "search"),
        ("a", 20 * DAY, 20 * DAY, 0, "mail"),
        ("b", 5, 5, 1, "basket"),
        ("c", 7, 7, 1, "home"),
    ]
    assert_frame_equal(join_steps(events).frame, rows)


def test_the_rule_agrees_with_a_slow_reading():
    random = np.random.default_rng(0)
    pair, time, liked = random.integers(20, size=300), random.permutation(300), random.random(300) < 0.4
    latest, expected = {}, {}
    for row in np.argsort(time):
        if not liked[row] or pair[row] not in latest:
            latest[pair[row]] = row
        expected[row] = latest[pair[row]]
    assert impression_of(pair, time, liked).tolist() == [expected[row] for row in range(300)]


@pytest.mark.parametrize(
    ("gap", "most_views", "by_hand"), [(40, 1, False), (7200, 3, True), (3 * DAY, 2, False)], ids=str
)
def test_coin_flips_cannot_be_predicted_and_are_calibrated(gap, most_views, by_hand, funnel_log):
    log, options = funnel_log(12_000, gap, most_views), BY_RULE
    if by_hand:
        log, options = log.with_columns(label=pl.col("event") != "view").drop("event"), {}
    report = dz.evaluate(log, epochs=1, **options)
    auroc, calibration = (report.metrics["auto"][name] for name in ("auroc", "calibration"))
    assert auroc.value == pytest.approx(0.5, abs=0.05)
    assert report.predictions["prediction"].mean() == pytest.approx(0.2, rel=0.1)
    assert calibration.value == pytest.approx(1, abs=0.2)  # the test rows' own rate is noisy


def test_a_real_taste_is_still_learned(funnel_log):
    log = funnel_log(chance=lambda user, item: 0.4 if item % 2 else 0.05)
    scores = dz.fit(log, epochs=1, **BY_RULE).rank("stranger", range(150))
    by_parity = scores.group_by(pl.col("item").cast(int) % 2).agg(pl.mean("score")).sort("item")["score"]
    assert by_parity[0] < 0.15 < 0.3 < by_parity[1]
    assert by_parity.mean() == pytest.approx(0.225, rel=0.1)


def test_impressions_that_await_their_likes_are_counted_but_not_learned_from(funnel_log):
    log = funnel_log(gap=3 * DAY)
    rec = dz.fit(log, epochs=1, **BY_RULE)
    user, item = log.filter(event="view").select("user", "item").row(-1)
    assert str(item) not in rec.recommend(user, 200)["item"]
    assert rec.describe()["events"] == len(log.filter(event="view"))


def test_types_show_a_funnel_that_the_odds_would_hide(funnel_log):
    """There are many views, and half of the carts have none."""
    has_cart = (pl.col("event") == "cart").any().over("user", "item")
    log = funnel_log(1000, most_views=8).filter(~(has_cart & (pl.col("event") == "view") & (pl.col("item") < 75)))
    by_hand = log.with_columns(label=pl.col("event") != "view")
    assert len(read(log, **BY_RULE).events) == len(read(by_hand).events) == log.select("user", "item").n_unique()


def test_true_repeated_impressions_stay_apart(feed):
    in_words = feed.events.with_columns(action=pl.col("label").replace_strict({0: "not clicked", 1: "clicked"}))
    assert len(read(in_words.drop("label"), positive="action==clicked").events) == len(feed.events)
    assert feed.events.select("user", "item").is_duplicated().mean() > 0.3
    assert len(read(feed.events).events) == len(feed.events)


def test_the_user_has_the_last_word(funnel_log, feed):
    log = funnel_log(500)
    assert len(read(log, funnel=False, **BY_RULE).events) == len(log)
    assert len(read(feed.events, funnel=True).events) < len(feed.events)


def test_neither_the_order_of_rows_nor_the_disk_changes_the_join(funnel_log, monkeypatch, tmp_path):
    log = funnel_log(1500, most_views=3)
    expected = read(log, **BY_RULE).events.in_order().frame.drop("row")
    log.sample(fraction=1, shuffle=True, seed=0).write_parquet(tmp_path / "log.parquet")
    monkeypatch.setattr(spool, "PART_ROWS", 300)
    with TempFolder() as temp:
        events = read(tmp_path / "log.parquet", temp, **BY_RULE).events
        assert isinstance(events.rows, spool.Spool)
        assert_frame_equal(events.in_order().frame.drop("row"), expected)


def test_later_events_are_joined_as_the_log_was(funnel_log, tmp_path):
    log = funnel_log(2000)
    cut = log["time"][1500]
    rec = dz.fit(log, model="popular", until=cut, **BY_RULE)
    rec.catch_up(log)
    whole = dz.fit(log, model="popular", **BY_RULE)
    for user in range(20):
        assert sorted(rec.history(user).rows()) == sorted(whole.history(user).rows())


@pytest.mark.parametrize(("gap", "most_views"), [(40, 3), (3 * DAY, 1)], ids=str)
def test_steps_are_joined_where_the_liked_items_have_no_view_rows(gap, most_views, funnel_log):
    """Left apart, each cart would give its purchase away."""
    has_cart = (pl.col("event") == "cart").any().over("user", "item")
    log = funnel_log(1000, gap, most_views).filter(~(has_cart & (pl.col("event") == "view")))
    by_hand = log.with_columns(label=pl.col("event") != "view").drop("event")
    assert len(read(by_hand).events) == log.select("user", "item").n_unique()


def test_rows_that_were_written_twice_are_no_funnel(feed):
    once = feed.events.unique(["user", "item"], maintain_order=True)
    assert not read(pl.concat([once, once.gather_every(10)])).options.funnel


def test_repeated_impressions_stay_apart_even_if_no_user_ever_changes_their_mind(feed):
    steady = feed.events.with_columns(pl.first("label").over("user", "item"))
    assert len(read(steady).events) == len(steady)
