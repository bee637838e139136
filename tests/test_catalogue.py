"""A catalogue that churns, and what may be recommended from it."""

import copy
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import dayzero as dz
from dayzero.base.arrays import pack_texts, unpack_texts
from dayzero.catalogue.ids import Ids
from dayzero.catalogue.seen import Seen
from dayzero.data.events import read_events
from dayzero.data.options import DataOptions
from dayzero.data.tables import read_table

LONG_AGO = datetime(2020, 3, 1, tzinfo=UTC)


def offered(rec, user="stranger", **options):
    return set(rec.recommend(user, 9999, **options)["item"])


def shop(items=None, end=LONG_AGO, **options):
    """A rating model, which fits in a moment, of the items i0 to i3. Its log stops at `end`."""
    ratings = [
        {"user": f"u{n // 4}", "item": f"i{n % 4}", "rating": 1 + n % 5, "time": end - timedelta(hours=n)}
        for n in range(40)
    ]
    return dz.fit(ratings, items=items, model="bias", **options)


def table(**columns):
    """Single values are repeated down their column."""
    return pl.DataFrame(columns)


def reloaded(rec, folder):
    rec.save(folder / "m.dz")
    return dz.load(folder / "m.dz")


def test_filters(feed):
    even = pl.int_range(200) % 2 == 0
    items = feed.items.with_columns(tags=pl.when(even).then(pl.lit("even|all")).otherwise(pl.lit("all")))
    rec = dz.fit(feed.past, items=items, model="lwa", epochs=0.1)
    rec.add_items({"item": "many", "tags": [f"t{n:03}" for n in range(400)]})
    end = items["published"].max() + timedelta(days=1)

    assert offered(rec, at=end, where={"tags": "Even"}) == set(items[::2]["item"])
    both = {"tags": ["x", "even", "y"], "author": "desk-1"}
    assert offered(rec, at=end, where=both) == set(items[::2].filter(author="desk-1")["item"])
    assert offered(rec, where={"tags": "t399"}) == {"many"}
    assert offered(rec, where={"tags": []}) == set()
    recent = items.filter(pl.col("published") >= end - timedelta(days=3))
    assert offered(rec, max_age="3d", at=end, exclude=["many"]) == set(recent["item"])
    rec.remove_items(["many"])
    assert rec.expire("3d", at=end) == 200 - len(recent)
    assert offered(rec, at=end) == set(recent["item"])


def test_tags_follow_an_item_through_many_changes(tmp_path):
    truth = {f"i{n}": ["a"] for n in range(4)}
    rec = shop({"item": list(truth), "tags": list(truth.values())})
    random = np.random.default_rng(0)
    for _ in range(30):
        item = f"i{random.integers(8)}"
        truth[item] = random.choice(list("abcdef"), random.integers(1, 5), replace=False).tolist()
        rec.add_items([{"item": item, "tags": truth[item]}])
    for each in (rec, reloaded(rec, tmp_path)):
        for wanted in ("a", "bc", "def", "abcde"):
            expected = {item for item, tags in truth.items() if set(tags) & set(wanted)}
            assert offered(each, where={"tags": list(wanted)}) == expected


def test_a_value_that_no_item_has_gives_an_empty_list_and_one_hint(caplog, tmp_path):
    rec = reloaded(shop({"item": ["i0", "i1"], "genres": ["Comedy|Drama", "Horror"]}), tmp_path)
    caplog.clear()
    assert offered(rec, where={"genres": "drama"}) == {"i0"}
    assert not caplog.messages
    assert offered(rec, where={"genres": "Dramma"}) == offered(rec, where={"genres": "Dramma"}) == set()
    (hint,) = caplog.messages
    assert hint.startswith('No item has genres = "dramma". Its values include "drama", ')


def test_with_an_item_table_only_listed_or_added_items_are_offered(tmp_path):
    rec = reloaded(shop({"item": ["i0", "i1", "new"]}), tmp_path)
    rec.observe(table(user="ana", item=["undefined", "i2", "i0"], rating=5))
    assert offered(rec) == {"i0", "i1", "new"}
    assert rec._shared.bundle.catalogue.unlisted_events == 2
    assert set(rec.history("ana")["item"]) == {"undefined", "i2", "i0"}
    rec.add_items({"item": "i2"})
    assert offered(rec) == {"i0", "i1", "i2", "new"}
    assert offered(rec, "ana") == {"i1", "new"}


def test_without_an_item_table_an_event_is_enough_unless_the_item_was_removed(tmp_path):
    rec = shop()
    rec.add_items({"item": "added"})
    assert rec.remove_items(["i0", "never met"]) == 1
    rec = reloaded(rec, tmp_path)
    rec.observe(table(user="ana", item=["i0", "never met", "fresh"], rating=5))
    assert offered(rec) == {"i1", "i2", "i3", "added", "fresh"}
    rec.add_items({"item": "never met"})
    assert "never met" in offered(rec)


def test_an_item_is_offered_once_it_is_published(tmp_path):
    now = datetime.now(UTC)
    dates = {"i0": LONG_AGO - timedelta(days=9), "embargo": LONG_AGO + timedelta(days=30)}
    rec = shop({"item": list(dates), "published": list(dates.values())})
    rec.add_items({"item": ["today", "tomorrow"], "published": [now, now + timedelta(days=1)]})
    for each in (rec, reloaded(rec, tmp_path)):
        assert offered(each) == {"i0", "today"}
        assert offered(each, at=LONG_AGO + timedelta(days=29)) == {"i0"}
        assert offered(each, at=LONG_AGO + timedelta(days=30)) == {"i0", "embargo"}
        assert offered(each, at=now + timedelta(days=2)) == {"i0", "embargo", "today", "tomorrow"}
    rec.add_items({"item": "embargo", "published": now})
    assert "embargo" in offered(rec)


def test_an_item_that_came_out_after_last_nights_export_is_offered():
    now = datetime.now(UTC)
    dates = [now - timedelta(days=9), now - timedelta(hours=1), now + timedelta(hours=1)]
    rec = shop({"item": ["i0", "this morning", "later"], "published": dates}, end=now - timedelta(hours=8))
    assert offered(rec) == {"i0", "this morning"}


def test_beside_a_log_without_times_the_clock_publishes():
    ratings = [{"user": n // 2, "item": f"i{n % 2}", "rating": 1 + n % 5} for n in range(20)]
    items = {"item": ["i0", "i1"], "published": [LONG_AGO, datetime.now(UTC) + timedelta(days=1)]}
    assert offered(dz.fit(ratings, items=items, model="bias")) == {"i0"}


def test_an_expired_item_that_is_added_again_starts_a_new_age():
    rec = shop()
    later = LONG_AGO + timedelta(days=10)
    rec.observe({"user": "ana", "item": "fresh", "rating": 3, "time": later})
    rec.add_items({"item": "i1"})  # a change to a live item, which keeps its age
    assert rec.expire("5d", at=later) == 4
    rec.add_items({"item": "i0"})
    assert rec.expire("5d", at=later) == 0
    assert offered(rec) == {"i0", "fresh"}


def test_expiry_by_the_clock_hides_items_until_they_are_added_again_or_it_is_turned_off(tmp_path):
    shop().save(tmp_path / "m.dz")
    with dz.load(tmp_path / "m.dz", store=tmp_path / "m.db", expire_after="1d") as rec:
        assert offered(rec) == set()
        rec.add_items({"item": "i0"})
        assert offered(rec) == {"i0"}
        assert rec.status().live_items == 1
    with dz.load(tmp_path / "m.dz", store=tmp_path / "m.db") as rec:
        assert len(offered(rec)) == 4


def test_an_ignored_impression_in_a_log_of_actions_is_not_seen(fitted):
    catalogue = fitted()._shared.bundle.catalogue
    catalogue.options = DataOptions(likes_only=True)
    rows = read_table(table(user="ana", item=["taken", "ignored"], label=[1, 0]), "events", DataOptions())
    log = catalogue.log(catalogue.named_log(read_events(rows, "engagement", now=1)))
    assert catalogue.seen.among(log.user[0], log.item).tolist() == [True, False]
    assert catalogue.item_metadata.events[log.item].tolist() == [1, 0]


def test_seen_agrees_with_plain_sets():
    random = np.random.default_rng(0)
    seen = Seen.empty()
    truth = [set() for _ in range(12)]
    for step in range(60):
        users = random.integers(1, 10, 50, np.int32)
        items = random.integers(1, 500, 50, np.int32)
        seen.add(users, items, 500)
        for user, item in zip(users, items, strict=True):
            truth[user].add(item)
        if step % 9 == 0:
            seen.forget(users[0])
            truth[users[0]].clear()
        asked = random.integers(0, 500, step * 5, np.int32)
        for user, had in enumerate(truth):
            assert set(seen.of(user)) == had
            assert seen.among(user, asked).tolist() == [item in had for item in asked]
    for user in range(12):
        seen.forget(user)
    assert not seen.pack()["links"].any()


def test_packing_changes_nothing(fitted):
    rec = fitted()
    rec.observe(table(user="u1", item=["a1"] * 30, label=1))
    rec.forget("u2")
    seen = rec._shared.bundle.catalogue.seen
    before = copy.deepcopy(vars(seen))
    rec._shared.bundle.catalogue.pack()
    np.testing.assert_equal(vars(seen), before)


@pytest.mark.parametrize("count", [0, 1, 25_000])
def test_texts_come_back_from_a_file_as_they_were(count):
    texts = [f'{n}\n"é\u2028' for n in range(count)]
    assert unpack_texts(pack_texts(texts)) == texts


def test_exploring_changes_the_order_and_marks_it_but_never_a_score(feed, fitted):
    rec = fitted()
    at = feed.items["published"].max()
    plain = rec.recommend("u1", 40, at=at)
    found = rec.recommend("u1", 40, at=at, explore=0.4)
    moved = found.filter("explored").drop("explored")
    stayed = found.filter(~pl.col("explored")).drop("explored")
    warm = feed.past["item"].value_counts().filter(pl.col("count") >= 5)
    assert 0 < len(moved) < 40 == found["item"].n_unique()
    assert not set(moved["item"]) & set(warm["item"])
    assert_frame_equal(stayed, plain.head(len(stayed)))
    assert_frame_equal(moved.sort("item"), rec.rank("u1", moved["item"], at=at).sort("item"), abs_tol=1e-6)


def test_memory_levels_off_under_endless_turnover(fitted, tmp_path):
    rec = fitted()
    catalogue = rec._shared.bundle.catalogue
    random = np.random.default_rng(0)
    story = {"title": "Inside the new night train", "author": "desk-1"}
    sizes = []
    for wave in range(30):
        names = [f"w{wave}-{n}" for n in range(600)]
        rec.add_items(table(item=names, **story))
        rec.observe({"user": random.integers(5, size=300), "item": names[:300], "label": random.integers(2, size=300)})
        rec.remove_items(f"w{wave - 1}-{n}" for n in range(600))
        sizes.append(
            (len(catalogue.items), len(catalogue.seen._lists.links), len(catalogue.item_metadata.facets._keys))
        )
    assert (np.max(sizes[15:], axis=0) < 1.1 * np.max(sizes[:15], axis=0)).all()
    rec.observe({"user": "late", "item": "w3-1", "label": 1})
    assert "w3-1" not in offered(rec)
    fresh = reloaded(rec, tmp_path)
    for each in (rec, fresh):  # reused rows hold nothing of their last item
        each.add_items(table(item=["twin"], **story))
        assert np.ptp(each.rank(0, ["twin", "w29-599"])["score"].to_numpy()) < 1e-6
        assert "twin" in offered(each, 0)
    assert fresh.history(0)["item"].str.starts_with("w2").all()


def test_an_event_from_the_far_future_is_refused(fitted):
    with pytest.raises(dz.InputError, match=r"row 1: time .* is in the future"):
        fitted().observe({"user": "u1", "item": "a1", "label": 1, "time": "2205-01-01"})


def test_a_context_may_be_nested_as_it_was_in_the_log(feed):
    system = pl.when(label=1).then(pl.lit("ios")).otherwise(pl.lit("web"))
    events = feed.past.with_columns(device=pl.struct(os=system))
    rec = dz.fit(events, items=feed.items, context="device.os", epochs=0.3)

    def score(context):
        return rec.rank("u1", ["a1"], context=context)["score"][0]

    assert score({"device": {"os": "ios"}}) == score({"device.os": "ios"}) != score({"device": {"os": "web"}})


_NAMES = st.text("ab\0é\xff", min_size=1, max_size=3) | st.sampled_from(["\ud800", "x" * 300])


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.lists(_NAMES, max_size=12), st.lists(_NAMES, max_size=12), st.booleans()), max_size=15))
def test_ids_agree_with_a_dict(steps):
    ids = Ids()
    expected = {}
    for added, removed, reuse in steps:
        rows, new = ids.add(added)
        assert len(new) == len(set(added) - set(expected))
        assert [expected.setdefault(name, row) for name, row in zip(added, rows, strict=True)] == rows.tolist()
        for name in sorted(set(removed) & set(expected)):
            ids.remove(expected.pop(name), reuse)
        asked = ["", *added, *removed, *expected]
        for each in (ids, Ids.unpack(ids.pack())):
            assert each.find(asked).tolist() == [expected.get(name, 0) for name in asked]
            assert each.count == len(expected) == len(set(expected.values()))
