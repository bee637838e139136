"""Time the verbs on one task, with whichever dayzero is on the path. `compare.py` runs it."""

import itertools
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import polars as pl

import dayzero as dz
from benchmarks.common import cpu_seconds
from benchmarks.feeds.tasks import Task, load

CANDIDATES = 500
BATCH = 1000
IMPORTED = 200_000


def mean_ms(call: Callable[..., object], arguments: Iterable[tuple]) -> float:
    """CPU time, after a call to warm up. A mean, so that work which only some calls do is counted."""
    times = [cpu_seconds(partial(call, *each)) for each in arguments]
    return 1e3 * statistics.fmean(times[1:] or times)


def requests(events: pl.DataFrame, items: pl.Series, calls: int) -> Iterator[tuple[str, list[str]]]:
    """Another user and other candidates each time, in strings made just before the call, as a server's are."""
    for seed, user in enumerate(events["user"].sample(calls, with_replacement=True, seed=0)):
        yield user, items.sample(min(CANDIDATES, len(items)), seed=seed).to_list()


def gain_from_two_threads(rank: Callable[..., object], asked: list[tuple[str, list[str]]]) -> float:
    def rank_all(share: list[tuple[str, list[str]]]) -> None:
        for request in share:
            rank(*request)

    def seconds(*shares: list[tuple[str, list[str]]]) -> float:
        started = time.perf_counter()
        with ThreadPoolExecutor(len(shares)) as pool:
            list(pool.map(rank_all, shares))
        return time.perf_counter() - started

    return statistics.median(seconds(asked) / seconds(asked[::2], asked[1::2]) for _ in range(3))


def fitted(path: Path, *tables: object, **options: object) -> Path:
    """Later rounds use the first one's file."""
    if not path.exists():
        dz.fit(*tables, **options).save(path)
    return path


def impressions(task: Task, models: Path, calls: int, scratch: Path) -> dict[str, float]:
    tables = {"items": task.items, "users": task.users, "context": task.context}
    cuts = {"validate_from": task.validate_from, "until": task.test_from}
    auto, lwa = (fitted(models / f"{name}.dz", task.events, model=name, **tables, **cuts) for name in ("auto", "lwa"))
    asked = partial(requests, task.events[: task.test_start], task.items["item"], calls)
    live = task.test.drop("time").head(50 * BATCH).to_dicts()
    numbers = itertools.count()
    rows = itertools.cycle(live)

    def batches(size: int, count: int) -> Iterator[tuple[list[dict]]]:
        for _ in range(count):
            yield ([row | {"id": f"e{next(numbers)}"} for row in itertools.islice(rows, size)],)

    def import_anew(number: int) -> None:
        dz.import_log(task.events.head(IMPORTED), **tables, store=scratch / f"{number}.db")

    rec = dz.load(auto)
    new_items = (item | {"item": f"new-{next(numbers)}"} for item in itertools.cycle(task.items[:calls].to_dicts()))
    figures = {
        f"`rank` {CANDIDATES}": mean_ms(rec.rank, asked()),
        f"`rank` {CANDIDATES} with `lwa`": mean_ms(dz.load(lwa).rank, asked()),
        "Gain from a second thread ranking": gain_from_two_threads(rec.rank, list(asked())),
        "`recommend`": mean_ms(rec.recommend, ((user,) for user, _ in itertools.islice(asked(), calls // 5))),
        f"`observe` of {BATCH:,}": mean_ms(rec.observe, zip(itertools.islice(task.test.iter_slices(BATCH), 50))),
        "`observe` of one": mean_ms(rec.observe, zip(live[:calls])),
        "`add_items` of one": mean_ms(rec.add_items, zip(itertools.islice(new_items, calls))),
    }
    with dz.load(auto, store=scratch / "live.db") as durable:
        figures["`record` of one"] = mean_ms(durable.record, batches(1, calls))
        figures[f"`record` of {BATCH:,}"] = mean_ms(durable.record, batches(BATCH, calls // 25 + 2))
        figures["`show` of 10"] = mean_ms(durable.show, batches(10, calls // 5))
    return figures | {f"`import` of up to {IMPORTED:,}": mean_ms(import_anew, zip(range(3)))}


def ratings(data: Path, name: str, models: Path, calls: int) -> dict[str, float]:
    train = pl.read_parquet(data / "ratings" / name / "train.parquet")
    items = pl.read_parquet(data / "feeds" / name / "items.parquet")
    rec = dz.load(fitted(models / "ratings.dz", train, items=items))
    asked = partial(requests, train, items["item"], calls // 5)
    return {
        f"`rank` {CANDIDATES}": mean_ms(rec.rank, asked()),
        "`recommend`": mean_ms(rec.recommend, ((user,) for user, _ in asked())),
    }


def main(kind: str, data: str, name: str, models: str, calls: str) -> None:
    if kind == "ratings":
        figures = ratings(Path(data), name, Path(models), int(calls))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            figures = impressions(load(Path(data, "feeds", name)), Path(models), int(calls), Path(scratch))
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
