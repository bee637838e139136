"""Kill the server at random moments under write load, and check that no acknowledged event is lost or doubled."""

import argparse
import itertools
import random
import tempfile
import threading
from pathlib import Path

import httpx
import numpy as np
import polars as pl

import dayzero as dz
from benchmarks.local import Postgres, Server
from dayzero.store.log import Store

BATCH = 50


def survive(model: Path, store: str, kills: int) -> int:
    """Raises if anything is wrong. Returns how many events were acknowledged."""
    chance, uninterrupted, done = random.Random(0), dz.load(model), 0
    start = np.datetime64(uninterrupted.describe()["newest_event"])

    def batch(number: int) -> list[dict]:
        own = random.Random(number)
        return [
            {"id": f"e{n}", "user": f"u{own.randrange(30)}", "item": f"a{own.randrange(200)}"}
            | {"label": own.randrange(2), "time": str(start + np.timedelta64(n + 1, "s"))}
            for n in range(number * BATCH, (number + 1) * BATCH)
        ]

    for life in range(kills + 1):
        with Server(model, "--store", store, "--snapshot-every", 500) as server:
            client = httpx.Client(base_url=server.url, timeout=30)
            client.get("/readyz").raise_for_status()
            stored = [record.id for page in Store(store).pages(0) for record in page]
            # The batch that was in flight is there whole or not at all. It is sent again either way.
            assert stored == [f"e{n}" for n in range(len(stored))]
            assert len(stored) in (done * BATCH, (done + 1) * BATCH)
            if life < kills:
                threading.Timer(chance.uniform(0.02, 0.8), server.process.kill).start()
            try:
                for number in itertools.islice(itertools.count(done), 10_000 if life < kills else 1):
                    client.post("/v1/events", json={"events": batch(number)}).raise_for_status()
                    done = number + 1
            except httpx.TransportError:
                continue
            uninterrupted.observe(pl.concat(pl.DataFrame(batch(number)) for number in range(done)))
            items, at = [f"a{n}" for n in range(200)], str(start + np.timedelta64(done * BATCH + 9, "s"))
            for user in ("u1", "u2", "u3"):
                served = client.post("/v1/rank", json={"user": user, "items": items, "at": at}).json()["results"]
                expected = uninterrupted.rank(user, items, at=at).sort("item")["score"]
                np.testing.assert_allclose(pl.DataFrame(served).sort("item")["score"], expected, atol=1e-6)
    return done * BATCH


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    kills, feed = parser.parse_args().kills, dz.simulate(20_000)
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        dz.fit(feed.events, items=feed.items).save(model := Path(folder, "feed.dz"))
        for name, store in (("SQLite", f"{model}.db"), ("PostgreSQL", postgres.new_database())):
            print(f"{name}: {kills} kills, {survive(model, store, kills):,} events, none lost or doubled, equal scores")
