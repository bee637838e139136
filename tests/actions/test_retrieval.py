"""Retrieval keeps the best items, and fills the list under any filter."""

import numpy as np
import polars as pl
import pytest


@pytest.fixture
def large(shop):
    names = [f"c{number}" for number in range(5000)]
    genres = ["rare" if number % 500 == 0 else "common" if number % 2 else "usual" for number in range(5000)]
    shop.add_items({"item": names, "genre": genres})
    return shop


def test_the_candidates_hold_the_best_of_the_whole_catalogue(large, shop_tables):
    events, items = shop_tables
    catalogue = [*items["item"], *(f"c{number}" for number in range(5000))]
    kept = []
    for user in events["user"].unique(maintain_order=True)[-20:]:
        seen = events.filter(user=user)["item"].implode()
        exact = large.rank(user, catalogue).filter(~pl.col("item").is_in(seen))
        kept.append((large.recommend(user)["score"] >= exact["score"][9] - 1e-6).mean())
    assert np.mean(kept) > 0.9


@pytest.mark.parametrize(("genre", "k", "size"), [("rare", 20, 10), ("common", 20, 20), ("common", 2000, 2000)])
def test_a_narrow_filter_still_fills_the_list(large, genre, k, size):
    found = large.recommend("u1", k, where={"genre": genre})
    assert found["item"].n_unique() == size
    assert found["item"].str.starts_with("c").all()


def test_a_long_history_still_gets_a_full_list(large):
    large.observe([{"user": "avid", "item": f"i{item}"} for item in range(200)])
    found = large.recommend("avid", 10)["item"]
    assert len(found) == 10
    assert found.str.starts_with("c").all()


def test_memory_levels_off_under_endless_turnover(shop, tmp_path):
    sizes = []
    for turn in range(6):
        names = [f"t{turn}-{number}" for number in range(1200)]
        shop.add_items({"item": names})
        shop.observe({"user": ["reader"] * len(names), "item": names})
        before = shop.rank("u1", ["i1", "i5", "i9"], at="2040-01-01")["score"]
        shop.remove_items(names)
        after = shop.rank("u1", ["i1", "i5", "i9"], at="2040-01-01")["score"]
        assert after.to_numpy() == pytest.approx(before.to_numpy())
        shop.save(tmp_path / "m.dz")
        sizes.append((tmp_path / "m.dz").stat().st_size)
        assert shop.recommend("reader", 50)["item"].str.starts_with("i").all()
    assert sizes[-1] < 1.1 * sizes[1]
