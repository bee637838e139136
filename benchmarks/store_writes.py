"""The CPU time of a store's writes. It uses only the public interface, so an older release can run it too."""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import dayzero as dz


def cpu_ms(work, times: int) -> float:
    work()  # loads the kernels
    started = time.process_time()
    for _ in range(times):
        work()
    return (time.process_time() - started) / times * 1000


def measure(folder: Path, events: int, store: str | None) -> dict[str, float]:
    feed = dz.simulate(events)
    dz.fit(feed.events, items=feed.items, epochs=1).save(folder / "feed.dz")
    rows = itertools.cycle(feed.events.drop("time").to_dicts())
    numbers = itertools.count()

    def batch(size: int) -> list[dict]:
        return [row | {"id": f"e{next(numbers)}"} for row in itertools.islice(rows, size)]

    def import_anew() -> None:
        dz.import_log(feed.events, items=feed.items, store=folder / f"{next(numbers)}.db")

    with dz.load(folder / "feed.dz", store=store or folder / "feed.db") as rec:
        figures = {
            "record 1": cpu_ms(lambda: rec.record(batch(1)), events // 200),
            "record 1,000": cpu_ms(lambda: rec.record(batch(1000)), events // 2000),
            "show 1,000": cpu_ms(lambda: rec.show(batch(1000)), events // 2000),
        }
    return figures | {f"import {events:,} into SQLite": cpu_ms(import_anew, 2)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000, help="At least 2,000.")
    parser.add_argument("--store", help="An empty PostgreSQL database. By default, an SQLite file.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name, milliseconds in measure(Path(scratch), arguments.events, arguments.store).items():
            print(f"{name}: {milliseconds:,.2f} ms of CPU")
