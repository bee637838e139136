"""A catalogue that churns, and what may be recommended from it."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import dayzero as dz


def test_filters(feed):
    items = feed.items.with_columns(
        tags=pl.when(pl.int_range(200) % 2 == 0).then(pl.lit("even|all")).otherwise(pl.lit("all"))
    )
    rec = dz.fit(feed.past, items=items, model="lwa", epochs=0.1)
    rec.add_items({"item": "many", "tags": [f"t{n:02}" for n in range(40)]})

    def found(**only):
        return set(rec.recommend("stranger", 999, **only)["item"])

    assert found(where={"tags": "Even"}) == set(items[::2]["item"])
    assert found(where={"tags": ["even", "x"], "author": "desk-1"}) == set(items[::2].filter(author="desk-1")["item"])
    assert found(where={"tags": "t39"}) == {"many"}
    recent = items.filter(pl.col("published") >= feed.cut - pl.duration(days=3))
    assert found(max_age="3d", at=feed.cut, exclude=["many"]) == set(recent["item"])
    assert rec.expire("3d", at=feed.cut) == 200 - len(recent)
    assert found() == {*recent["item"], "many"}


def test_exploring_changes_the_order_and_marks_it_but_never_a_score(feed, fitted):
    rec, shown = fitted(), feed.past["item"].value_counts()
    plain, found = rec.recommend("u1", 40), rec.recommend("u1", 40, explore=0.4)
    moved = found.filter("explored")
    assert 0 < len(moved) < 40 == found["item"].n_unique()
    assert not set(moved["item"]) & set(shown.filter(pl.col("count") >= 5)["item"])
    assert_frame_equal(found.filter(~pl.col("explored")).drop("explored"), plain.head(40 - len(moved)))
    assert_frame_equal(moved.drop("explored").sort("item"), rec.rank("u1", moved["item"]).sort("item"), abs_tol=1e-6)


def test_memory_levels_off_under_endless_turnover(fitted, tmp_path):
    rec, sizes, random = fitted(), [], np.random.default_rng(0)
    for wave in range(30):
        names = [f"w{wave}-{n}" for n in range(600)]
        rec.add_items({"item": names, "title": ["Inside the new night train"] * 600})
        rec.observe({"user": random.integers(5, size=300), "item": names[:300], "label": random.integers(2, size=300)})
        rec.remove_items(f"w{wave - 1}-{n}" for n in range(600))
        sizes.append((len(rec._bundle.catalogue.items), len(rec._bundle.catalogue.seen._links)))
    assert (np.max(sizes[15:], axis=0) < 1.1 * np.max(sizes[:15], axis=0)).all()
    rec.observe({"user": "late", "item": "w3-1", "label": 1})
    assert "w3-1" not in rec.recommend("stranger", 9999)["item"]
    rec.save(tmp_path / "m.dz")
    for each in (rec, fresh := dz.load(tmp_path / "m.dz")):  # reused rows hold nothing of their last item
        each.add_items({"item": ["twin"], "title": ["Inside the new night train"]})
        assert np.ptp(each.rank(0, ["twin", "w29-599"])["score"].to_numpy()) < 1e-6
        assert "twin" in each.recommend(0, 9999)["item"]
    assert fresh.history(0)["item"].str.starts_with("w2").all()


def test_an_event_from_the_far_future_is_refused(fitted):
    with pytest.raises(dz.InputError, match=r"row 1: time .* is in the future"):
        fitted().observe({"user": "u1", "item": "a1", "label": 1, "time": "2205-01-01"})
