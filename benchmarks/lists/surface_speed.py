"""How long each surface takes with many users and items, on a simulated feed.

python -m benchmarks.lists.surface_speed [--size 1000000]
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import polars as pl

import dayzero as dz

CALLS = 15
_EVENTS_PER_USER = 2


def _as_kind(kind: str, events: pl.DataFrame) -> pl.DataFrame:
    if kind == "ratings":
        return events.with_columns(rating=1 + 4 * pl.col("label")).drop("label")
    return events.drop("label") if kind == "actions" else events


def _grown(kind: str, size: int, events: int) -> dz.Recommender:
    """A model of a small feed, to which this many users and items have come since."""
    feed = dz.simulate(events)
    recommender = dz.fit(_as_kind(kind, feed.events), items=feed.items, likes_only=kind == "actions")
    random = np.random.default_rng(0)
    items = feed.items.sample(size, with_replacement=True, seed=0).with_columns(item=pl.format("n{}", pl.row_index()))
    recommender.add_items(items)
    count = _EVENTS_PER_USER * size
    later = feed.events.sample(count, with_replacement=True, seed=0).with_columns(
        user=pl.format("v{}", pl.Series(random.permutation(count) % size)),
        time=feed.events["time"][-1] + pl.duration(milliseconds=100 * pl.row_index() + 1),
    )
    recommender.observe(_as_kind(kind, later))
    return recommender


def _milliseconds(call: Callable[[int], object]) -> float:
    """The median, after a first call that may build a cache."""
    call(0)
    seconds = []
    for number in range(CALLS):
        start = time.perf_counter()
        call(number)
        seconds.append(time.perf_counter() - start)
    return 1000 * float(np.median(seconds))


def _row(kind: str, size: int, events: int) -> list[float]:
    rec = _grown(kind, size, events)
    return [
        _milliseconds(lambda number: rec.recommend(f"u{number + 1}")),
        _milliseconds(lambda number: rec.recommend(None, history=["a1", "a2", f"a{number + 3}"])),
        _milliseconds(lambda number: rec.similar(f"a{number + 1}")),
        _milliseconds(lambda number: rec.similar(f"n{number}")),
        _milliseconds(lambda number: rec.audience(f"n{number}")),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1_000_000, help="how many users, and how many items")
    parser.add_argument("--events", type=int, default=30_000, help="how many the model is fitted on")
    parser.add_argument("--kinds", nargs="+", default=["actions", "impressions", "ratings"])
    arguments = parser.parse_args()
    print("| Log (ms) | `recommend` | A visitor | `similar` | `similar`, new item | `audience` |")
    print("|---" * 6 + "|")
    for kind in arguments.kinds:
        row = _row(kind, arguments.size, arguments.events)
        print(f"| {kind} |", " | ".join(f"{each:.2f}" for each in row), "|", flush=True)


if __name__ == "__main__":
    main()
