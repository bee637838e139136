"""Kill a server at random moments under write load, and check that no acknowledged event is lost or doubled."""

import random
import threading
from pathlib import Path

import httpx
import numpy as np
import polars as pl

import dayzero as dz
from dayzero.store.log import Store
from tests.live.servers import Server

BATCH = 50
_MOST_BATCHES = 10_000  # in one life


def survive(model: Path, store: str, kills: int) -> int:
    """Raises if anything is wrong. Returns how many events were acknowledged."""
    delays = random.Random(0)
    uninterrupted = dz.load(model)
    start = np.datetime64(uninterrupted.describe()["newest_event"])
    sent = 0

    for life in range(kills + 1):
        with Server(model, "--store", store, "--snapshot-every", 500) as server:
            client = httpx.Client(base_url=server.url, timeout=60)
            client.get("/readyz").raise_for_status()
            _check_log(store, sent)
            if life == kills:
                client.post("/v1/events", json={"events": _batch(sent, start)}).raise_for_status()
                sent += 1
                uninterrupted.observe([event for number in range(sent) for event in _batch(number, start)])
                _check_scores(client, uninterrupted, at=_moment(start, sent * BATCH + 9))
                break
            threading.Timer(delays.uniform(0.02, 0.8), server.process.kill).start()
            try:
                for _ in range(_MOST_BATCHES):
                    client.post("/v1/events", json={"events": _batch(sent, start)}).raise_for_status()
                    sent += 1
            except httpx.TransportError:
                continue
    return sent * BATCH


def _moment(start: np.datetime64, seconds: int) -> str:
    return str(start + np.timedelta64(seconds, "s"))


def _batch(number: int, start: np.datetime64) -> list[dict]:
    draws = random.Random(number)
    return [
        {
            "id": f"e{n}",
            "user": f"u{draws.randrange(30)}",
            "item": f"a{draws.randrange(200)}",
            "label": draws.randrange(2),
            "time": _moment(start, n + 1),
        }
        for n in range(number * BATCH, (number + 1) * BATCH)
    ]


def _check_log(store: str, batches: int) -> None:
    """The batch that was in flight is there whole or not at all. It is sent again either way."""
    stored = [record.id for page in Store(store).pages(0) for record in page]
    assert stored == [f"e{n}" for n in range(len(stored))]
    assert len(stored) in (batches * BATCH, (batches + 1) * BATCH)


def _check_scores(client: httpx.Client, uninterrupted: dz.Recommender, at: str) -> None:
    items = [f"a{n}" for n in range(200)]
    for user in ("u1", "u2", "u3"):
        reply = client.post("/v1/rank", json={"user": user, "items": items, "at": at})
        served = pl.DataFrame(reply.json()["results"]).sort("item")
        expected = uninterrupted.rank(user, items, at=at).sort("item")
        np.testing.assert_allclose(served["score"], expected["score"], atol=1e-6)
