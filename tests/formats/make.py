"""Write the files that stand for a format version. Run it once when a version is added; never rewrite old ones."""

import json
from pathlib import Path

import numpy as np
import polars as pl

import dayzero as dz
from dayzero.base import model_file

folder, feed = Path(__file__).parent / f"v{model_file.FORMAT}", dz.simulate(300, users=6, items=12)
folder.mkdir()
ratings = feed.events.with_columns(rating=1 + (5 * feed.truth).floor()).drop("label")
small = {"items": feed.items, "width": 4, "hidden": 4, "history": 4, "memory_slots": 512, "epochs": 1}
models = {name: dz.fit(feed.events, model=name, **small) for name in ("auto", "nlba")}
models["ratings"] = dz.fit(ratings, items=feed.items, rank=2, hidden=4, sweeps=10, passes=2)
for name, model in models.items():
    model.save(folder / f"{name}.dz")
with dz.load(folder / "auto.dz", store=folder / "store.db") as models["store"]:
    models["store"].add_items({"item": "a1", "title": "A new title"})
    models["store"].observe(feed.events[:40].drop("time"))
    models["store"].forget("u2")
    models["store"].observe(feed.events[40:60].drop("time").filter(pl.col("user") != "u2"))
expected = {
    name: np.round(model.rank("u1", feed.items["item"], at="2040-01-01").sort("item")["score"].to_list(), 6).tolist()
    for name, model in models.items()
}
(folder / "scores.json").write_text(json.dumps(expected) + "\n")
