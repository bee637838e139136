"""Write the files that stand for a format version. Run it once when a version is added; never rewrite old ones."""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl

import dayzero as dz
from dayzero.base.migrations import FORMAT

feed = dz.simulate(300, users=6, items=12)
ratings = feed.events.with_columns(rating=1 + (5 * feed.truth).floor()).drop("label")
clicks = feed.events.filter(label=1).drop("label")
SMALL_NETWORK = {"width": 4, "hidden": 4, "history": 4, "memory_slots": 512, "epochs": 1}


def scores(rec):
    ranked = rec.rank("u1", feed.items["item"], at="2040-01-01")
    return np.round(ranked.sort("item")["score"].to_list(), 6).tolist()


def write_models(folder):
    models = {
        "auto": dz.fit(feed.events, items=feed.items, **SMALL_NETWORK),
        "nlba": dz.fit(feed.events, items=feed.items, model="nlba", **SMALL_NETWORK),
        "likes-only": dz.fit(clicks, items=feed.items, hidden=4, history=8, neighbours=16),
        "ratings": dz.fit(ratings, items=feed.items, rank=2, hidden=4, sweeps=10, passes=2),
    }
    for name, model in models.items():
        model.save(folder / f"{name}.dz")
    return {name: scores(model) for name, model in models.items()}


def write_store(folder):
    """With a snapshot, records before and after it, and an open impression."""
    dz.import_log(feed.events, items=feed.items, store=folder / "store.db")
    timeless = feed.events.drop("time")
    rec = dz.load(folder / "auto.dz", store=folder / "store.db", label_window="30000d")
    rec.add_items({"item": "a1", "title": "A new title"})
    rec.remove_items(["a5"])
    rec.observe(timeless[:40])
    rec.forget("u2")
    rec.snapshot()
    rec.observe(timeless[40:60].filter(pl.col("user") != "u2"))
    rec.show({"user": "u1", "item": "a7", "id": "still-open"})
    rec.close(snapshot=False)
    return scores(rec)


if __name__ == "__main__":
    target = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / f"v{FORMAT}"
    target.mkdir()
    expected = write_models(target) | {"store": write_store(target)}
    (target / "scores.json").write_text(json.dumps(expected) + "\n")
