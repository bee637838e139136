"""Models against planted signals."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import dayzero as dz
from dayzero.evaluation.metrics import Resampler

USERS, ITEMS, EVENTS = 60, 600, 9000


def two_camps(seed=0):
    """Half the users like side 1, and half side 0. Items keep arriving, and the last fifth are all new."""
    random = np.random.default_rng(seed)
    user, item = random.integers(USERS, size=EVENTS), np.arange(EVENTS) * ITEMS // EVENTS
    side = random.integers(2, size=ITEMS)
    label = random.random(EVENTS) < np.where(user % 2 == side[item], 0.9, 0.1)
    return pl.DataFrame({"user": user, "item": item, "time": item * 3600, "label": label}), side, random


def column(kind, side, random):
    noise = random.integers(50, size=len(side))
    return {
        "text": [f"the story of {('cats', 'dogs')[s]} part {n}" for s, n in zip(side, noise, strict=True)],
        "chinese": [f"今天的{('足球比赛', '股票市场')[s]}新闻{n}" for s, n in zip(side, noise, strict=True)],
        "category": [("red", "blue")[s] for s in side],
        "tags": [f"t{n}|{('cats', 'dogs')[s]}" for s, n in zip(side, noise, strict=True)],
        "number": side * 100 + noise + 0.5,
        "time": [datetime(2020 + s, 1, 1) + timedelta(days=int(n)) for s, n in zip(side, noise, strict=True)],
        "vector": (random.normal(size=(len(side), 40)) * 0.3 + side[:, None]).tolist(),
    }[kind]


def auroc(report, model="auto", metric="auroc"):
    return report.metrics[model][metric].value


@pytest.mark.parametrize("kind", ["text", "chinese", "category", "tags", "number", "time", "vector"])
def test_every_kind_of_item_column_carries_taste_to_new_items(kind):
    events, side, random = two_camps()
    report = dz.evaluate(events, items={"item": range(ITEMS), "x": column(kind, side, random)}, epochs=2)
    assert report.data["features"]["item"] == {"x": kind.replace("chinese", "text")}
    assert auroc(report, metric="cold_auroc") > 0.86  # 0.9 is the best possible
    assert auroc(report, "popular") == 0.5


def test_the_papers_models_learn_from_history_and_base_cannot():
    events, side, random = two_camps()
    learners = ["lwa", "lwa-star", "nlba", "mf", "mf-deep", "trees"]
    items = {"item": range(ITEMS), "x": column("text", side, random)}
    report = dz.evaluate(events, items=items, models=[*learners, "base"])
    assert {model: auroc(report, model) > 0.86 for model in learners} == dict.fromkeys(learners, True)
    assert auroc(report, "base") < 0.56
    assert report.metrics["nlba"]["gain_over_base"].low > 40


@pytest.mark.parametrize("kind", ["text", "category", "tags", "number", "time", "vector"])
@pytest.mark.parametrize("where", ["users", "context"])
def test_user_and_context_columns_count(kind, where):
    random, rows = np.random.default_rng(0), 3000
    side = random.integers(2, size=rows)
    label, x = random.random(rows) < 0.1 + 0.8 * side, column(kind, side, random)
    events = pl.DataFrame(
        {"user": range(rows), "item": random.integers(9, size=rows), "time": range(rows), "label": label}
    )
    extra = {"users": {"user": range(rows), "x": x}} if where == "users" else {"context": ["x"]}
    report = dz.evaluate(events.with_columns(x=pl.Series(x)), models=["auto", "nlba"], epochs=2, **extra)
    assert min(auroc(report), auroc(report, "nlba")) > 0.85


def test_opposite_histories_give_opposite_orders_at_once():
    events, side, random = two_camps()
    rec = dz.fit(events, items={"item": range(ITEMS), "x": column("category", side, random)}, epochs=2)
    rec.add_items({"item": ["r", "b"], "x": ["red", "blue"]})
    for user in (0, 1):
        rec.observe([{"user": f"new{user}", "item": n, "label": side[n] == user} for n in range(8)])
    assert [rec.rank(user, ["r", "b"])["item"].to_list() for user in ("new0", "new1")] == [["r", "b"], ["b", "r"]]


def test_an_item_with_no_features_warms_up_from_who_liked_it():
    events, _, _ = two_camps()
    rec = dz.fit(events.with_columns(time=pl.int_range(pl.len())))
    rec.observe([{"user": user, "item": "new", "label": user % 2} for user in range(6)])
    assert rec.rank(11, ["new"])["score"][0] > 0.7 > 0.3 > rec.rank(10, ["new"])["score"][0]


@pytest.mark.parametrize("keep_skips", [1, 0.1])
def test_probabilities_are_calibrated_when_likes_are_rare(keep_skips):
    feed = dz.simulate(150_000, users=300, items=600, bias=-5.8)
    assert 0.007 < feed.events["label"].mean() < 0.014
    predicted = dz.evaluate(feed.events, items=feed.items, keep_skips=keep_skips).predictions["prediction"]
    truth = feed.truth.tail(len(predicted))
    for rows in np.array_split(predicted.arg_sort(), 3):
        assert predicted[rows].mean() == pytest.approx(truth[rows].mean(), rel=0.3)
    assert predicted.mean() == pytest.approx(truth.mean(), rel=0.15)


def test_auto_beats_the_baselines_on_a_feed_and_not_the_truth():
    feed = dz.simulate(30_000, users=150, items=600)
    report = dz.evaluate(feed.events, items=feed.items, models=["auto", "nlba", "trees"])
    test = feed.events.with_columns(feed.truth).tail(len(report.predictions))
    best = Resampler(test["user"]).auroc(test["label"].to_numpy(), test["truth"].to_numpy())[0]
    assert max(auroc(report, model) for model in ("nlba", "trees", "popular", "user-rate")) < auroc(report) < best


def test_noise_and_unique_columns_do_no_harm():
    feed, random = dz.simulate(30_000, users=150, items=600), np.random.default_rng(0)
    noisy = feed.items.with_columns(noise=random.normal(size=600), code="c" + pl.col("item"), constant=1)
    plain, other = (auroc(dz.evaluate(feed.events, items=items)) for items in (feed.items, noisy))
    assert other == pytest.approx(plain, abs=0.005)


def test_likes_alone_teach_a_taste():
    events, side, random = two_camps()
    likes = events.filter("label").drop("label").with_columns(time=pl.int_range(pl.len()))
    rec = dz.fit(
        likes, items={"item": range(ITEMS), "x": column("category", side, random)}, model="lwa", likes_only=True
    )
    rec.add_items({"item": ["r", "b"], "x": ["red", "blue"]})
    best = [rec.rank(user, ["r", "b"])["item"][0] for user in range(USERS)]
    assert best == ["r", "b"] * (USERS // 2)


def test_likes_only_finds_nothing_in_random_likes():
    """If the counts gave the sampled negatives away, the validation loss would collapse."""
    random = np.random.default_rng(0)
    likes = {"user": random.integers(1000, size=6000), "item": random.integers(200, size=6000), "time": range(6000)}
    losses = dz.fit(likes, model="base", likes_only=True, negatives=8, epochs=2).describe()["validation_loss"]
    assert min(losses) > 0.95 * -(np.log(1 / 9) + 8 * np.log(8 / 9)) / 9


def test_divergence_is_a_clear_stop(feed):
    with pytest.raises(dz.TrainingError, match=r"diverged.*learning_rate"):
        dz.fit(feed.events, items=feed.items, model="nlba", learning_rate=500)


def test_training_stops_early_on_noise(feed):
    noise = feed.events.with_columns(pl.col("label").shuffle(0))
    assert len(dz.fit(noise, items=feed.items, epochs=100).describe()["validation_loss"]) < 10


def test_position_does_not_pass_for_quality():
    """The later half of the items are twice as good, but nine times in ten they are shown low."""
    random = np.random.default_rng(0)
    rows = 6000
    item = random.integers(120, size=rows)
    is_good = item >= 60
    habit = np.where(is_good, random.integers(6, 11, rows), random.integers(1, 4, rows))
    position = np.where(random.random(rows) < 0.9, habit, random.integers(1, 11, rows))
    label = random.random(rows) < 0.45 * (1 + is_good) * position**-0.75
    assert label[is_good].mean() < label[~is_good].mean()

    events = {"user": random.integers(100, size=rows), "item": item, "time": range(rows), "label": label}
    rec = dz.fit(events | {"position": position}, context=["position"])
    lists = [rec.recommend(user, context={"position": 1}) for user in range(20)]
    assert (pl.concat(lists)["item"].cast(int) >= 60).mean() >= 0.9


def test_a_context_of_rare_values_does_not_give_away_the_labels():
    """Were each visit given a weight from its own three rows, the validation loss would fall far below a coin's."""
    random = np.random.default_rng(0)
    row = np.arange(3000)
    events = {"user": row % 50, "item": row % 31, "time": row, "label": random.random(3000) < 0.5, "visit_id": row // 3}
    losses = dz.fit(events, context=["visit_id"], epochs=1).describe()["validation_loss"]
    assert min(losses) > 0.98 * np.log(2)


def test_a_model_that_cannot_weigh_actions_refuses_weights(feed):
    actions = feed.events.select("user", "item", "time", type=pl.col("label").replace_strict({0: "hide", 1: "buy"}))
    with pytest.raises(dz.InputError, match="cannot use --weight"):
        dz.fit(actions, model="lwa", weights={"hide": -1})
