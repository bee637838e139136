import json

import numpy as np
import polars as pl
import pytest

import dayzero as dz
from dayzero.data.dataset import read_dataset
from dayzero.data.options import DataOptions

QUICK = ("--model", "popular", "-o", "m.dz")


def read(log, **options):
    return read_dataset(log, None, None, DataOptions(**options))


def test_a_log_with_no_label_is_one_of_typed_actions(run, funnel_log):
    log = funnel_log(500).with_columns(event=pl.col("event").replace("cart", " Cart"))
    log.write_csv("log.csv")
    result = run("fit", "log.csv", "--weight", "CART=3", *QUICK)
    assert "log of actions" in result.err
    assert f"cart {len(log.filter(event=' Cart'))} (weight 3)" in result.err
    description = json.loads(run("inspect", "m.dz", "--json").out)
    assert list(description["types"]) == ["view", "cart", "purchase"]
    assert description["options"] == {"likes_only": True, "weights": {"cart": 3}}
    assert dz.load("m.dz").observe([{"user": 1, "item": 2, "type": "share"}, {"user": 1, "item": 3}]) == 2


def test_a_misspelled_weight_gets_a_hint_that_works(run, funnel_log, pasted):
    funnel_log(500).write_csv("log.csv")
    error = run("fit", "log.csv", "--weight", "purchse=5", *QUICK).err
    assert "It has: view, cart, purchase" in error
    assert run("fit", "log.csv", *pasted(error, "--weight"), *QUICK).code == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"weights": {"share": 2}}, 'no action of type "share"'),
        ({"weights": {"carts": -1}}, "--weight cart=-1"),
        ({"weights": {"view": 0, "cart": 0, "purchase": -1}}, "nothing to aim for"),
        ({"weights": {"view": 1, "View": 2}}, "given twice"),
        ({"weights": {"view": 1}, "kinds": {"event": "ignore"}}, "needs types"),
        ({"weights": {"view": 1}, "positive": "event!=view"}, "holds impressions"),
        ({"columns": {"type": "kind"}}, 'no column "kind"'),
    ],
)
def test_weights_must_fit_the_log(options, words, funnel_log):
    with pytest.raises(dz.InputError, match=words):
        dz.fit(funnel_log(300), **options)


def test_a_dislike_may_be_of_a_type_that_has_yet_to_happen(funnel_log):
    assert read(funnel_log(300), weights={"hide": -1}).options.weights == {"hide": -1}


def test_a_log_with_a_label_keeps_its_meaning(feed):
    data = read(feed.events.with_columns(type=pl.lit("story"), impression=pl.lit("a1|a2")))
    assert (data.kind, len(data.events), data.events.has_types) == ("impressions", len(feed.events), False)


@pytest.mark.parametrize(
    ("name", "cells", "option", "kind"),
    [
        ("tapped it", [0, 1], "--column", "impressions"),
        ("bought", ["yes", "no"], "--column", "impressions"),
        ("vote", [-1, 0, 1], "--positive", "impressions"),
        ("event", ["impression", "impression", "add to cart"], "--positive", "impressions"),
        ("outcome", ["bored", "bored", "it's good, really", "wow"], "--positive", "impressions"),
        ("grade", list(range(50, 100)), "--positive", "impressions"),
        ("score", [1, 2, 3, 4, 5], "--column", "ratings"),
    ],
)
def test_a_column_that_could_be_the_outcome_is_asked_about(name, cells, option, kind, run, clicks, pasted):
    clicks.with_columns(pl.Series(name, np.resize(cells, len(clicks)))).write_csv("log.csv")
    error = run("fit", "log.csv", *QUICK).err
    assert f"{name} could be one" in error
    model = "bias" if kind == "ratings" else "popular"
    assert run("fit", "log.csv", *pasted(error, option), "--model", model, "-o", "m.dz").code == 0
    assert dz.load("m.dz").describe()["log"] == kind
    assert run("fit", "log.csv", "--likes-only", *QUICK).code == 0


def test_ordinary_columns_raise_no_question(clicks):
    cells = {"device": ["phone", "desktop"], "quantity": [1, 2, 3], "price": [0.5, 1.0], "impressions": [3, 7]}
    data = read(clicks.with_columns(pl.Series(name, np.resize(each, len(clicks))) for name, each in cells.items()))
    assert (data.kind, data.skips) == ("actions", None)


@pytest.fixture
def with_lists(clicks):
    """Each click was chosen from three items, and every third was then watched."""
    shown = pl.format("{}|{}|{}", pl.col("item") + 1, "item", pl.col("item") + 2)
    chosen = clicks.with_columns(EVENT_TYPE=pl.lit("click"), IMPRESSION=shown)
    watched = clicks[::3].with_columns(pl.col("time") + 30, EVENT_TYPE=pl.lit("watch"))
    return pl.concat([chosen, watched], how="diagonal")


def test_a_list_of_impressions_gives_the_skips_of_actions(with_lists, clicks):
    data = read(with_lists)
    assert (len(data.events), len(data.skips)) == (1200, 1800)
    user, item, _ = clicks.row(0)
    assert data.skips.frame[:2].select("user", "item", "value").rows() == [
        (str(user), str(item + 1), 0),
        (str(user), str(item + 2), 0),
    ]
    rec = dz.fit(with_lists, model="popular")
    assert rec.describe()["skips"] == 1800
    assert str(item + 1) in rec.recommend(user, 200)["item"]


def test_a_list_of_impressions_gives_labels_with_positive(with_lists):
    data = read(with_lists, positive="type in click,watch")
    assert data.kind == "impressions"
    assert data.events.frame["value"].value_counts(sort=True).rows() == [(0, 1800), (1, 900)]


def test_skips_after_the_cut_are_not_counted(with_lists, clicks):
    assert dz.fit(with_lists, model="popular", until=clicks["time"][300]).describe()["skips"] == 600


def test_the_summary_gives_the_share_of_repeats(run, clicks):
    once = clicks.unique(["user", "item"])[:600]
    pl.concat([once, once[:200].with_columns(pl.col("time") + 60)]).write_csv("log.csv")
    assert "25% of the events repeat" in run("fit", "log.csv", *QUICK).err


def test_a_live_row_that_gives_no_outcome_is_an_action(funnel_log):
    rec = dz.fit(funnel_log(500), positive="event!=view", likes_only=True, model="popular")
    rec.observe([{"user": "ana", "item": 1}])
    rec.observe([{"user": "ana", "item": 2}, {"user": "ana", "item": 3, "label": 0}])
    rec.observe([{"user": "ana", "item": 4}, {"user": "ana", "item": 5, "event": "view"}])
    assert {"1", "2", "3", "4", "5"} & set(rec.recommend("ana", 200)["item"]) == {"3", "5"}


def test_staples_come_back_only_with_repeats(run, clicks):
    staple = pl.when(pl.int_range(pl.len()) % 2 == 0).then(pl.col("user") + 500).otherwise("item")
    clicks.with_columns(item=staple).write_csv("log.csv")
    run("fit", "log.csv", "-o", "m.dz")
    assert "7,1,507," in run("recommend", "m.dz", "--user", 7, "--repeats").out
    assert ",507," not in run("recommend", "m.dz", "--user", 7).out
