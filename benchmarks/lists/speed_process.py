"""Time `recommend` and `observe` on one task, with whichever dayzero is on the path. `speed.py` runs it."""

import json
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import polars as pl

from benchmarks.common import cpu_seconds
from benchmarks.lists import product
from benchmarks.lists.tasks import TOP, load

BATCH = 1000
_QUERIES = 400


def main(folder: Path) -> None:
    task = load(folder)
    task = replace(task, queries=task.queries.head(min(_QUERIES, len(task.queries) // 2)))
    recommender = product.fit(task)
    waits = [
        cpu_seconds(partial(recommender.recommend, user, TOP, at=at)) for user, at in product.replay(task, recommender)
    ]

    if task.has_published:
        recommender.add_items(task.items.filter(pl.col("published") > task.queries["time"][-1]))
    batches = task.events[task.known_counts()[-1] :].iter_slices(BATCH)
    observing = [cpu_seconds(partial(recommender.observe, batch)) for batch in batches]
    print(json.dumps({"recommend": median(waits), "observe": median(observing)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
