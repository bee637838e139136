"""What ranking and ingest cost over HTTP, beside an empty endpoint and bare SQLite. And a replay over HTTP."""

import itertools
import json
import sqlite3
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import polars as pl

import dayzero as dz
from benchmarks.common import print_table
from benchmarks.feeds import product
from benchmarks.feeds.tasks import Task
from benchmarks.serving.client import Client, encoded
from tests.live.servers import Postgres, Server

REQUESTS = 7000
CANDIDATES = 500
BATCH = 1000
BATCHES = 40
ROUNDS = 7
STREAM_BATCH = 20
STREAM_SECONDS = 0.1


def as_events(task: Task, rows: pl.DataFrame) -> list[dict]:
    context = [pl.struct(task.context).alias("context")] if task.context else []
    return rows.select(pl.exclude(task.context), *context).to_dicts()


def server_cpu(server: Server) -> float:
    """Seconds so far, over all its threads."""
    threads = Path(f"/proc/{server.process.pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def back_to_back(server: Server, bodies: list[bytes]) -> tuple[float, float]:
    """Server CPU seconds a request, and requests a second."""
    post = Client(server).post
    for body in bodies[:100]:
        post("rank", body)
    cpu = server_cpu(server)
    started = time.perf_counter()
    for body in bodies:
        post("rank", body)
    return (server_cpu(server) - cpu) / len(bodies), len(bodies) / (time.perf_counter() - started)


def paced(server: Server, route: str, bodies, interval: float, stop: threading.Event) -> list[float]:
    """Latencies from the moment each request was due, so a stall counts against all that it delays."""
    post = Client(server).post
    started = time.perf_counter()
    latencies = []
    for number, body in enumerate(bodies):
        due = started + number * interval
        if stop.wait(max(due - time.perf_counter(), 0)):
            break
        post(route, body)
        latencies.append(time.perf_counter() - due)
    return latencies


def ranking(task: Task, model: Path, events: list[dict]) -> list[list[str]]:
    users = task.test["user"].sample(REQUESTS, seed=0)
    bodies = [
        encoded(user=u, items=task.items["item"].sample(CANDIDATES, seed=n).to_list()) for n, u in enumerate(users)
    ]
    with (
        Server(command=("-m", "benchmarks.serving.empty")) as empty,
        Server(model, "--store", model.with_name("ranking.db")) as server,
    ):
        # Alternating rounds, so that both sides meet the same noise.
        rounds = [[back_to_back(each, bodies[at::ROUNDS]) for each in (empty, server)] for at in range(ROUNDS)]
        (floor, _), (cost, peak) = np.median(rounds, axis=0)
        stream = [encoded(events=events[at : at + STREAM_BATCH]) for at in range(0, 20_000, STREAM_BATCH)]
        stop = threading.Event()
        writer = threading.Thread(target=paced, args=(server, "events", stream, STREAM_SECONDS, stop))
        writer.start()
        runs = [paced(server, "rank", bodies[at::ROUNDS], 2 / peak, stop) for at in range(ROUNDS)]
        median, worst = np.median([np.quantile(run, [0.5, 0.99]) for run in runs], axis=0)
        stop.set()
        writer.join()
    load = f"at {peak / 2:.0f} requests/s and {STREAM_BATCH / STREAM_SECONDS:.0f} events/s"
    return [
        [
            "Server CPU to rank 500, against an empty endpoint",
            f"{cost * 1e3:.2f} ms",
            f"{floor * 1e3:.2f} ms",
            f"{cost / floor:.1f}x",
        ],
        [
            f"p99 against the median, {load}",
            f"{worst * 1e3:.2f} ms",
            f"{median * 1e3:.2f} ms",
            f"{worst / median:.1f}x",
        ],
    ]


def bare_sqlite(path: Path, past: pl.DataFrame, batches: list[list[dict]]) -> float:
    """Rows a second into a table that already holds the past, with an index on the user."""
    connection = sqlite3.connect(path)
    connection.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
        "CREATE TABLE events (user TEXT, item TEXT, time TEXT, label INTEGER); CREATE INDEX by_user ON events (user)"
    )
    with connection:
        rows = past.select("user", "item", pl.col("time").cast(pl.String), "label").rows()
        connection.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", rows)
    batches = [[(e["user"], e["item"], str(e["time"]), e["label"]) for e in batch] for batch in batches]
    started = time.perf_counter()
    for batch in batches:
        with connection:
            connection.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", batch)
    return BATCH * len(batches) / (time.perf_counter() - started)


def ingest(task: Task, model: Path, events: list[dict], postgres: Postgres) -> list[list[str]]:
    batches = [events[at * BATCH : (at + 1) * BATCH] for at in range(BATCHES)]
    past = task.events[: task.test_start]
    bare = bare_sqlite(model.with_name("bare.db"), past, batches)
    bodies = [encoded(events=batch) for batch in batches]
    rows = []
    for name, store in (("SQLite", model.with_name("ingest.db")), ("PostgreSQL", postgres.new_database())):
        dz.import_log(past, store=store, context=task.context)
        dz.load(model, store=store).close()  # leaves a snapshot, as any earlier run would have
        with Server(model, "--store", store) as server:
            post = Client(server).post
            post("events", bodies[0])
            started = time.perf_counter()
            for body in bodies[1:]:
                post("events", body)
            rate = BATCH * (BATCHES - 1) / (time.perf_counter() - started)
        rows.append(
            [f"Ingest into {name}, against bare SQLite", f"{rate:,.0f}/s", f"{bare:,.0f}/s", f"{rate / bare:.2f}x"]
        )
    return rows


def replay(task: Task, model: Path) -> float:
    """The largest difference between the test period replayed over HTTP and `evaluate`."""
    expected = dz.evaluate(**product.arguments(task), test_from=task.test_from).predictions["prediction"]
    rows = task.test.with_row_index().sort("time", "user", "item", "label")
    served = np.zeros(len(expected))
    with Server(model, "--store", model.with_name("replay.db")) as server:
        post = Client(server).post
        for at, group in itertools.groupby(as_events(task, rows), lambda event: event["time"]):
            for event in (tied := list(group)):
                body = encoded(user=event["user"], items=[event["item"]], at=at, context=event.get("context"))
                served[event.pop("index")] = json.loads(post("rank", body))["results"][0]["score"]
            post("events", encoded(events=tied))
    return float(np.abs(served - expected.to_numpy()).max())


if __name__ == "__main__":
    for task in product.chosen_tasks(__doc__, ["kuairand", "unvotes", "movielens"]):
        with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
            dz.fit(**product.arguments(task), until=task.test_from).save(model := Path(folder, "feed.dz"))
            if len(task.test) < BATCH * BATCHES:
                print(
                    f"\n{task.name}, replayed over HTTP, differs from `evaluate` by at most {replay(task, model):.1e}"
                )
                continue
            events = as_events(task, task.test.with_row_index("id"))
            rows = ranking(task, model, events) + ingest(task, model, events, postgres)
            print_table(task.name, ["", "dayzero", "Reference", "Ratio"], rows)
