"""Time each verb through Python, the command line and HTTP, on simulated data of two sizes. Wall time, all cores."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import httpx
import polars as pl

import dayzero as dz
from benchmarks.common import median_seconds, print_table
from tests.live.servers import Server

CASES = {
    "Feed, 5k": ("label", 5000),
    "Feed, 1M": ("label", 10**6),
    "Ratings, 5k": ("rating", 5000),
    "Ratings, 100k": ("rating", 10**5),
}
CALLS = 30
COMPILED_UP_TO = 5000
"""The first fit, with its compiling, is timed on logs of at most this many events."""


def once(work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def often(work) -> float:
    return median_seconds(work, zip(range(1, CALLS + 1), strict=True))


def command(*arguments: object, **variables: str) -> float:
    line = [sys.executable, "-m", "dayzero", *map(str, arguments)]
    return once(lambda: subprocess.run(line, check=True, capture_output=True, env=os.environ | variables))


def measure(outcome: str, size: int, folder: Path) -> Iterator[tuple[str, float]]:
    feed = dz.simulate(size, seed=11)
    events = feed.events
    if outcome == "rating":
        events = events.drop("label").with_columns(rating=1 + (5 * feed.truth).floor())
    log = folder / "events.csv"
    items = folder / "items.csv"
    pairs = folder / "pairs.csv"
    model = folder / "m.dz"
    events.write_csv(log)
    feed.items.write_csv(items)
    events["user", "item"][:5000].write_csv(pairs)
    candidates = list(itertools.islice(itertools.cycle(feed.items["item"]), 500))
    batch = events.select(pl.exclude("time"))[:1000]

    def event(n: int) -> dict:
        return {"user": f"u{n}", "item": f"a{n}", outcome: batch[outcome][n]}

    def item(n: int) -> dict:
        return {"item": f"new{n}", "title": "Inside the new night train", "author": "desk-1", "minutes": n}

    if size <= COMPILED_UP_TO:
        yield (
            "CLI `fit`, first ever, with compiling",
            command("fit", log, "--items", items, "-o", model, NUMBA_CACHE_DIR=str(folder)),
        )
        command("fit", log, "--items", items, "-o", model)
        dz.fit(log, items=items)
    yield "CLI `fit`", command("fit", log, "--items", items, "-o", model)
    yield "CLI `evaluate`", command("evaluate", log, "--items", items)
    yield "CLI `predict`, 5,000 pairs", command("predict", model, pairs)
    yield "CLI `recommend`, one user", command("recommend", model, "--user", "u1")
    yield "CLI `explain`", command("explain", model, "--user", "u1", "--item", "a1")
    yield "CLI `inspect`", command("inspect", model)
    yield "CLI `import`", command("import", log, "--items", items, "--store", folder / "imported.db")

    yield "Python `fit`", once(lambda: dz.fit(log, items=items))
    yield "Python `load`", once(lambda: dz.load(model))
    rec = dz.load(model)
    yield "Python `rank`, 500", often(lambda n: rec.rank(f"u{n}", candidates))
    yield "Python `recommend`", often(lambda n: rec.recommend(f"u{n}"))
    yield "Python `explain`", often(lambda n: rec.explain(f"u{n}", "a1"))
    yield "Python `predict`, 5,000 pairs", often(lambda n: rec.predict(pairs))
    yield "Python `add_items`, one", often(lambda n: rec.add_items(item(n)))
    yield "Python `observe`, one", often(lambda n: rec.observe(event(n)))
    yield "Python `observe`, 1,000", often(lambda n: rec.observe(batch))
    yield "Python `remove_items`, one", often(lambda n: rec.remove_items([f"new{n}"]))
    yield "Python `forget`", often(lambda n: rec.forget(f"u{n}"))
    yield "Python `save`", once(lambda: rec.save(folder / "again.dz"))

    started = time.perf_counter()
    with Server(model) as server, httpx.Client(base_url=f"{server.url}/v1", timeout=60) as client:
        yield "HTTP start", time.perf_counter() - started

        def post(route: str, **body: object) -> None:
            client.post(route, json=body).raise_for_status()

        rows = batch.to_dicts()
        yield "HTTP rank, 500", often(lambda n: post("rank", user=f"u{n}", items=candidates))
        yield "HTTP recommend", often(lambda n: post("recommend", user=f"u{n}"))
        yield "HTTP explain", often(lambda n: post("explain", user=f"u{n}", item="a1"))
        yield "HTTP items, one", often(lambda n: post("items", items=[item(n)]))
        yield "HTTP events, one", often(lambda n: post("events", events=[event(n)]))
        yield "HTTP events, 1,000", often(lambda n: post("events", events=rows))
        yield "HTTP forget", once(lambda: client.delete("users/u1").raise_for_status())


def shown(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


if __name__ == "__main__":
    columns = []
    for case in CASES.values():
        with tempfile.TemporaryDirectory() as name:
            columns.append(dict(measure(*case, Path(name))))
    rows = ([verb, *(shown(column.get(verb)) for column in columns)] for verb in columns[0])
    print_table("Interfaces", ["", *CASES], rows)
