"""The slowest `rank`, and the server's peak memory, while it does each of its heavy jobs. Linux only."""

import argparse
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

import dayzero as dz
from benchmarks.common import print_table
from benchmarks.serving.client import Client, encoded
from tests.live.servers import Server, wait_for

ITEMS = 2000
CANDIDATES = 500
BATCH = 10_000
FORGETS = 100
SNAPSHOT_EVERY = BATCH + FORGETS + 2
PAUSE_SECONDS = 0.005


def write_models(folder: Path, users: int) -> tuple[Path, Path]:
    """Two models of this many users. Weights are fitted on a small feed, as their quality costs no time here."""
    feed = dz.simulate(20_000, items=ITEMS)
    random = np.random.default_rng(0)
    paths = folder / "feed.dz", folder / "next.dz"
    recommender = dz.fit(feed.events, items=feed.items)
    visits = pl.DataFrame(
        {
            "user": [f"visitor-{n}" for n in range(users)],
            "item": feed.items["item"].sample(users, with_replacement=True, seed=0),
            "label": random.integers(2, size=users),
            "time": feed.events["time"].max() + timedelta(seconds=1),
        }
    )
    recommender.observe(visits)
    recommender.save(paths[0])
    recommender.add_items([{"item": "only in the next model"}])
    recommender.save(paths[1])
    return paths


def rank_until(server: Server, stop: threading.Event) -> list[float]:
    client = Client(server)
    body = encoded(user="u1", items=[f"a{n}" for n in range(1, CANDIDATES + 1)])
    latencies = []
    while not stop.wait(PAUSE_SECONDS):
        started = time.perf_counter()
        client.post("rank", body)
        latencies.append(time.perf_counter() - started)
    return latencies


def during(name: str, job: Callable[[], object], server: Server) -> list[str]:
    """One row of the table. Ranking goes on for a second after the job, to catch any tidying up."""
    stop = threading.Event()
    server.reset_peak_memory()
    with ThreadPoolExecutor() as pool:
        ranking = pool.submit(rank_until, server, stop)
        try:
            time.sleep(0.2)
            started = time.perf_counter()
            job()
            seconds = time.perf_counter() - started
            time.sleep(1)
        finally:
            stop.set()
    latencies = np.array(ranking.result()) * 1e3
    peak = server.memory("VmHWM") / 1e9
    return [name, f"{seconds:.2f} s", f"{np.median(latencies):.1f} ms", f"{latencies.max():.1f} ms", f"{peak:.2f} GB"]


def measure(server: Server, model: Path, next_model: Path, users: int) -> list[list[str]]:
    def likes(names: list[str]) -> bytes:
        events = [
            {"id": name, "user": name, "item": f"a{1 + n % ITEMS}", "label": n % 2} for n, name in enumerate(names)
        ]
        return encoded(events=events)

    def wait_for_metric(name: str) -> None:
        client = Client(server)

        def has_risen() -> bool:
            time.sleep(0.2)
            lines = client.send("GET", "/metrics").decode().splitlines()
            return any(line.startswith(f"dayzero_{name} ") and float(line.split()[-1]) for line in lines)

        wait_for(has_risen, 300)

    # Half of the batch's users are new, so the tables of users have to grow.
    batch = likes([f"visitor-{n}" for n in range(users - BATCH // 2, users + BATCH // 2)])

    def forget() -> None:
        client = Client(server)
        for n in range(users - FORGETS, users):
            client.send("DELETE", f"/v1/users/visitor-{n}")

    def snapshot() -> None:
        Client(server).post("events", likes(["one", "more"]))
        wait_for_metric("snapshot_position")

    def swap() -> None:
        next_model.replace(model)
        wait_for_metric('model_swaps_total{outcome="done"}')

    jobs = {
        "Nothing": lambda: time.sleep(2),
        f"A batch of {BATCH:,} events": lambda: Client(server).post("events", batch),
        f"{FORGETS} forgets": forget,
        "A snapshot": snapshot,
        "A swap": swap,
    }
    Client(server).send("GET", "/readyz")
    return [during(name, job, server) for name, job in jobs.items()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=1_000_000)
    users = parser.parse_args().users
    with tempfile.TemporaryDirectory() as folder:
        model, next_model = write_models(Path(folder), users)
        with Server(model, "--snapshot-every", SNAPSHOT_EVERY) as server:
            rows = measure(server, model, next_model, users)
            server.process.kill()  # which spares the last snapshot
    print_table(f"{users:,} users", ["During", "It took", "Median rank", "Slowest rank", "Peak memory"], rows)
