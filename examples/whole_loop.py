"""The whole loop on simulated data: fit, serve, send events, retrain, swap. It runs in a temporary folder."""

import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import dayzero as dz


def post(url: str, **body: object) -> dict:
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)


def score(api: str, item: str) -> float:
    return post(f"{api}/rank", user="u1", items=[item])["results"][0]["score"]


def live(api: str, model: Path, store: Path) -> None:
    # 3. A story is published, shown and liked. Each step counts at once.
    post(f"{api}/items", items=[{"item": "new-1", "title": "Inside the new lunar base"}])
    before = score(api, "new-1")
    shown = [{"id": f"s{n}", "user": f"u{n}", "item": "new-1"} for n in range(2, 9)]
    post(f"{api}/impressions", impressions=shown)
    post(f"{api}/events", events=[impression | {"label": 1} for impression in shown])
    after = score(api, "new-1")
    print(f"Seven likes moved its score from {before:.2f} to {after:.2f}.")

    # 4. Retrain from the store. Saving over the model file swaps it in.
    retrained = dz.fit(store=store)
    retrained.save(model)
    for _ in range(1000):
        if post(f"{api}/rank", user="u1", items=["new-1"])["model"] == retrained.version:
            print(f"Model {retrained.version}, fitted on {retrained.describe()['events']:,} events, has taken over.")
            return
        time.sleep(0.3)
    sys.exit("The server did not take the new model.")


with tempfile.TemporaryDirectory() as folder:
    model = Path(folder, "feed.dz")
    store = Path(folder, "feed.db")
    feed = dz.simulate(10_000)

    # 1. Put the past into a store, and fit from it.
    dz.import_log(feed.events, items=feed.items, store=store)
    dz.fit(store=store).save(model)

    # 2. Serve. The first line that the server prints holds its address.
    command = [sys.executable, "-m", "dayzero", "serve", model, "--store", store, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://[\d.:]+", server.stderr.readline())[0]
            live(f"{address}/v1", model, store)
        finally:
            server.terminate()
