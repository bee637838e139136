import numpy as np
import polars as pl
import pytest

import dayzero as dz


@pytest.mark.parametrize("model", ["auto", "lwa"])
def test_a_large_catalogue_keeps_the_exact_best_and_new_items(model):
    feed = dz.simulate(20_000, users=50)
    rec = dz.fit(feed.events, items=feed.items, model=model, epochs=2)
    cold = dz.simulate(10, items=60_000, seed=3).items.with_columns(item="c" + pl.col("item"))
    rec.add_items(cold)
    rec.remove_items(feed.items["item"])
    kept = []
    for user in ("u1", "u2", "u3", "u4", "stranger"):
        found, exact = rec.recommend(user), rec.rank(user, cold["item"])
        assert found["score"].to_numpy() == pytest.approx(rec.rank(user, found["item"])["score"].to_numpy(), abs=1e-6)
        kept.append((found["score"] >= exact["score"][9] - 1e-6).mean())
    assert np.mean(kept) >= 0.9

    best = rec.recommend("u1", k=1)["item"][0]
    rec.remove_items([best])
    rec.add_items(cold.filter(item=best).with_columns(item=pl.lit("brand-new")))
    found = rec.recommend("u1", k=50)["item"]
    assert "brand-new" in found
    assert best not in found
