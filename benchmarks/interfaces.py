"""Time each verb through Python, the command line and HTTP, on simulated data of two sizes. Wall time, all cores."""

import argparse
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
    "Impressions, 5k": ("impressions", 5000),
    "Impressions, 1M": ("impressions", 10**6),
    "Actions, 5k": ("actions", 5000),
    "Actions, 300k": ("actions", 300_000),
    "Ratings, 5k": ("ratings", 5000),
    "Ratings, 100k": ("ratings", 10**5),
}
CALLS = 30
COMPILED_UP_TO = 5000
"""The first fit, with its compiling, is timed on logs of at most this many events."""
Timings = Iterator[tuple[str, float]]


def once(work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def often(work) -> float:
    return median_seconds(work, zip(range(1, CALLS + 1), strict=True))


def command(*arguments: object, **variables: str) -> float:
    line = [sys.executable, "-m", "dayzero", *map(str, arguments)]
    return once(lambda: subprocess.run(line, check=True, capture_output=True, env=os.environ | variables))


def simulated(kind: str, size: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Events and items."""
    if kind == "actions":
        feed = dz.simulate(4 * size, seed=11)
        return feed.events.filter(label=1).drop("label").tail(size), feed.items
    feed = dz.simulate(size, seed=11)
    if kind == "ratings":
        return feed.events.drop("label").with_columns(rating=1 + (5 * feed.truth).floor()), feed.items
    return feed.events, feed.items


class Case:
    """A log's files. Its last tenth comes after the model, for `compare` and `retrain` to judge by."""

    def __init__(self, kind: str, size: int, folder: Path) -> None:
        events, items = simulated(kind, size)
        self.size = size
        self.folder = folder
        self.log = folder / "events.csv"
        self.later = folder / "later.csv"
        self.items = folder / "items.csv"
        self.pairs = folder / "pairs.csv"
        self.model = folder / "m.dz"
        events[: -len(events) // 10].write_csv(self.log)
        events[-len(events) // 10 :].write_csv(self.later)
        items.write_csv(self.items)
        events["user", "item"][:5000].write_csv(self.pairs)
        self.candidates = list(itertools.islice(itertools.cycle(items["item"]), 500))
        self.batch = events.drop("time")[:1000]
        self.rows = self.batch.to_dicts()

    def item(self, number: int) -> dict:
        title = "Inside the new night train"
        return {"item": f"new{number}", "title": title, "author": "desk-1", "minutes": number}


def through_the_command_line(case: Case) -> Timings:
    data = case.log, "--items", case.items
    model = case.model
    store = case.folder / "imported.db"
    if case.size <= COMPILED_UP_TO:
        yield "`fit`, first ever, with compiling", command("fit", *data, "-o", model, NUMBA_CACHE_DIR=str(case.folder))
        dz.fit(case.log, items=case.items)
    yield "`fit`", command("fit", *data, "-o", model)
    yield "`evaluate`", command("evaluate", *data)
    yield "`predict`, 5,000 pairs", command("predict", model, case.pairs)
    yield "`recommend`, one user", command("recommend", model, "--user", "u1")
    yield "`recommend`, every user", command("recommend", model, "-o", case.folder / "lists.parquet")
    yield "`similar`, one item", command("similar", model, "--item", "a1")
    yield "`audience`", command("audience", model, "--item", "a1")
    yield "`explain`", command("explain", model, "--user", "u1", "--item", "a1")
    yield "`inspect`", command("inspect", model)
    yield "`import`", command("import", *data, "--store", store)

    other = case.folder / "other.dz"
    dz.load(model).save(other)
    dz.import_log(case.later, store=store)
    yield "`compare`", command("compare", model, other, "--events", case.later)
    yield "`retrain`", command("retrain", other, "--store", store)
    yield "`report`", command("report", store)
    yield "`backup`", command("backup", store, "-o", case.folder / "backup")
    yield "`restore`", command("restore", case.folder / "backup", "--store", case.folder / "restored.db")
    yield "`prune`, of nearly all", command("prune", store, "--older-than", "30d")


def through_python(case: Case) -> Timings:
    yield "`load`", once(lambda: dz.load(case.model))
    rec = dz.load(case.model)
    yield "`rank`, 500", often(lambda n: rec.rank(f"u{n}", case.candidates))
    yield "`recommend`", often(lambda n: rec.recommend(f"u{n}"))
    yield "`recommend`, a visitor", often(lambda n: rec.recommend(None, history=case.candidates[n : n + 5]))
    yield "`similar`", often(lambda n: rec.similar(f"a{n}"))
    yield "`audience`", often(lambda n: rec.audience(f"a{n}"))
    yield "`explain`", often(lambda n: rec.explain(f"u{n}", "a1"))
    yield "`predict`, 5,000 pairs", often(lambda n: rec.predict(case.pairs))
    yield "`add_items`, one", often(lambda n: rec.add_items(case.item(n)))
    yield "`observe`, one", often(lambda n: rec.observe(case.rows[n]))
    yield "`observe`, 1,000", often(lambda n: rec.observe(case.batch))
    yield "`remove_items`, one", often(lambda n: rec.remove_items([f"new{n}"]))
    yield "`forget`", often(lambda n: rec.forget(f"u{n}"))
    yield "`save`", once(lambda: rec.save(case.folder / "again.dz"))


def through_http(case: Case) -> Timings:
    started = time.perf_counter()
    server = Server(case.model, "--store", case.folder / "served.db")
    with server, httpx.Client(base_url=f"{server.url}/v1", timeout=60) as client:
        yield "start", time.perf_counter() - started

        def post(route: str, **body: object) -> None:
            client.post(route, json=body).raise_for_status()

        yield "rank, 500", often(lambda n: post("rank", user=f"u{n}", items=case.candidates))
        yield "recommend", often(lambda n: post("recommend", user=f"u{n}"))
        yield "recommend with `show`", often(lambda n: post("recommend", user=f"u{n}", show=True))
        yield "similar", often(lambda n: post("similar", item=f"a{n}"))
        yield "audience", often(lambda n: post("audience", item=f"a{n}"))
        yield "explain", often(lambda n: post("explain", user=f"u{n}", item="a1"))
        yield "items, one", often(lambda n: post("items", items=[case.item(n)]))
        yield "events, one", often(lambda n: post("events", events=[case.rows[n]]))
        yield "events, 1,000", often(lambda n: post("events", events=case.rows))
        yield "a page of items", often(lambda n: client.get("items").raise_for_status())
        yield "forget", often(lambda n: client.delete(f"users/u{n}").raise_for_status())


INTERFACES = {"CLI": through_the_command_line, "Python": through_python, "HTTP": through_http}


def measure(kind: str, size: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        case = Case(kind, size, Path(folder))
        return {f"{name} {verb}": seconds for name, run in INTERFACES.items() for verb, seconds in run(case)}


def shown(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1e3:.2g} ms" if seconds < 0.01 else f"{seconds * 1e3:.0f} ms"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"some of: {'; '.join(CASES)}")
    names = parser.parse_args().cases or list(CASES)
    columns = [measure(*CASES[name]) for name in names]
    rows = ([verb, *(shown(column.get(verb)) for column in columns)] for verb in columns[0])
    print_table("Interfaces", ["", *names], rows)
