"""The model for actions finds planted signals, and none in noise."""

import numpy as np
import polars as pl
import pytest

import dayzero as dz


def click(rec, user, *items, **more):
    for item in items:
        rec.observe({"user": user, "item": item, **more})


def score(rec, user, item):
    return rec.rank(user, [item])["score"][0]


def test_the_sequel_leads_after_one_click(shop):
    for item in range(0, 100, 7):
        click(shop, f"new{item}", f"i{item}")
    leaders = [shop.recommend(f"new{item}", 1)["item"][0] for item in range(0, 100, 7)]
    assert np.mean([leader == f"i{item + 4}" for leader, item in zip(leaders, range(0, 100, 7), strict=True)]) > 0.85


def test_a_new_item_has_neighbours_after_a_few_clicks(shop):
    shop.add_items([{"item": "linked", "genre": "music"}, {"item": "apart", "genre": "music"}])
    for number in range(6):
        click(shop, f"a{number}", "i3", "linked")
        click(shop, f"b{number}", "i103", "apart")
    click(shop, "reader", "i3")
    assert score(shop, "reader", "linked") > 3 * score(shop, "reader", "apart")
    assert "linked" in shop.recommend("reader", 3)["item"]


def test_an_item_with_no_events_is_found_by_its_content(make_log):
    """Each story is read once, by a reader of its topic, so nothing but content can tell who will read it."""
    random = np.random.default_rng(0)
    topics = random.integers(8, size=2000)
    events = make_log([(f"u{topic}-{random.integers(5)}", f"i{n}", 60 * n + 300) for n, topic in enumerate(topics)])
    published = events["time"] - pl.Series(random.integers(1, 1800, len(events)) * 10**6).cast(pl.Duration("us"))
    items = events.select("item", published=published, topic=pl.Series(topics).cast(pl.String) + "x")
    rec = dz.fit(events, items=items)
    rec.add_items({"item": [f"new{n}" for n in range(8)], "topic": [f"{n}x" for n in range(8)]})
    for topic in range(8):
        assert rec.rank(f"u{topic}-0", [f"new{n}" for n in range(8)])["item"][0] == f"new{topic}"


def test_nothing_is_found_in_noise(make_log):
    random = np.random.default_rng(0)
    rows = [(f"u{random.integers(300)}", f"i{random.integers(200)}", 60 * step) for step in range(4000)]
    events = make_log(rows)
    rec = dz.fit(events[:3400])
    future = events[3400:]
    others = future.with_columns(pl.col("item").shuffle(seed=1))
    chosen, other = (rec.predict(pairs, events=future)["prediction"].log().mean() for pairs in (future, others))
    assert abs(chosen - other) < 0.1


def test_staples_lead_with_repeats_and_stay_away_without(make_log):
    random = np.random.default_rng(0)
    staples = {user: random.choice(150, 4, replace=False) for user in range(60)}
    rows = [
        (f"u{user}", f"i{item}", week * 604_800 + user)
        for week in range(12)
        for user in staples
        for item in (*staples[user][random.random(4) < 0.8], random.integers(150))
    ]
    rec = dz.fit(make_log(rows))
    for user in range(10):
        own = {f"i{item}" for item in staples[user]}
        assert set(rec.recommend(f"u{user}", 4, repeats=True)["item"]) == own
        assert not own & set(rec.recommend(f"u{user}", 100)["item"])


def test_a_higher_weight_on_purchases_raises_purchase_recall(make_log):
    """Items below 20 are viewed most, and those from 20 to 39 are bought."""
    random = np.random.default_rng(0)
    rows = []
    for step in range(6000):
        bought = random.random() < 0.1
        item = random.integers(20, 40) if bought else random.integers(20 if random.random() < 0.8 else 100)
        rows.append((f"u{random.integers(2000)}", f"i{item}", 60 * step, "purchase" if bought else "view"))
    events = make_log(rows, "type")

    def purchase_recall(**weights):
        rec = dz.fit(events[:5000], weights=weights)
        purchases = events[5000:].filter(type="purchase")["user", "item"].rows()
        return np.mean([item in rec.recommend(user)["item"] for user, item in purchases])

    assert purchase_recall() < 0.1
    assert purchase_recall(purchase=30) > 0.4


def test_a_purchase_says_more_than_a_view(make_log):
    """Each user views one item and buys another, in either order, and then views the bought one's accessory."""
    random = np.random.default_rng(0)
    rows = []
    for user in range(1500):
        viewed, bought = random.choice(40, 2, replace=False)
        steps = [(viewed, "view"), (bought, "purchase")][:: random.choice([1, -1])]
        for step, (item, kind) in enumerate([*steps, (100 + bought, "view")]):
            rows.append((f"u{user}", f"i{item}", 600 * user + step, kind))
    rec = dz.fit(make_log(rows, "type"))
    click(rec, "shopper", "i1", type="purchase")
    click(rec, "shopper", "i2", type="view")
    assert score(rec, "shopper", "i101") > 2 * score(rec, "shopper", "i102")


def test_users_features_and_contexts_give_a_stranger_a_start(make_log):
    random = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"i{user % 2 + 2 * (page := random.integers(2)) + 4 * random.integers(10)}", user, f"p{page}")
        for user in range(3000)
    ]
    users = {"user": [f"u{user}" for user in range(3000)], "country": ["PT", "JP"] * 1500}
    rec = dz.fit(make_log(rows, "page"), users=users, context="page")
    rec.add_users({"user": "newcomer", "country": "JP"})
    found = rec.recommend("newcomer", 10, context={"page": "p1"})["item"]
    assert {int(item[1:]) % 4 for item in found} == {3}


def test_a_disliked_item_never_returns_and_its_kind_sinks(shop):
    click(shop, "ana", "i0", "i1")
    before = {item: score(shop, "ana", item) for item in ("i40", "i41")}
    click(shop, "ana", "i20", type="hide")
    assert score(shop, "ana", "i40") < 0.2 * before["i40"]
    assert score(shop, "ana", "i41") > 0.5 * before["i41"]
    click(shop, "ana", *(f"i{item}" for item in range(60, 200)))  # pushes the dislike out of the history
    assert "i20" not in shop.recommend("ana", 200, repeats=True)["item"]
    assert "i0" in shop.recommend("ana", 200, repeats=True)["item"]


def test_an_ignored_item_sinks_for_that_user_alone(shop):
    click(shop, "ana", "i0")
    click(shop, "bo", "i0")
    assert shop.recommend("ana", 1)["item"][0] == "i4"
    shop.observe([{"user": "ana", "item": "i4", "label": 0}] * 100)
    assert "i4" not in shop.recommend("ana", 3)["item"]
    assert "i4" in shop.recommend("ana", 200)["item"]
    assert shop.recommend("bo", 1)["item"][0] == "i4"


def test_a_log_with_nothing_to_aim_for_is_refused(shop_tables):
    with pytest.raises(dz.InputError, match="weight"):
        dz.fit(shop_tables[0].with_columns(type=pl.lit("view")), weights={"view": 0})


def test_reasons_state_facts(shop, shop_tables):
    click(shop, "ana", "i8")
    reasons = shop.explain("ana", "i12")
    assert reasons.row(0)[:2] == ("chosen by users who also chose", "i8")
    assert reasons["effect"][0] > 1
    assert reasons["reason"].str.starts_with(f"chosen {len(shop_tables[0].filter(item='i12'))} times").any()
