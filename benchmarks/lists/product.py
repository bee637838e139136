"""dayzero on a task, as a site would run it. It uses only the public interface, so it also runs an older release."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import polars as pl

import dayzero as dz
from benchmarks.lists.tasks import TOP, Lists, Task


def fit(task: Task, **options: Any) -> dz.Recommender:
    """On the events and the items from before the cut."""
    items = task.items.filter(pl.col("published") < task.cut) if task.has_published else task.items
    return dz.fit(task.past, items=items, likes_only=True, **options)


def replay(task: Task, recommender: dz.Recommender) -> Iterator[tuple[str, datetime]]:
    """Each query's user and time, once the recommender has the items and the events that came before it."""
    upcoming = pl.DataFrame()
    published_counts = [0] * len(task.queries)
    if task.has_published:
        upcoming = task.items.filter(pl.col("published") >= task.cut).sort("published")
        published_counts = upcoming["published"].search_sorted(task.queries["time"], "right").to_list()

    added = 0
    observed = len(task.past)
    queries = task.queries.select("user", "time").rows()
    for query, published, known in zip(queries, published_counts, task.known_counts(), strict=True):
        if published > added:
            recommender.add_items(upcoming[added:published])
            added = published
        if known > observed:
            recommender.observe(task.events[observed:known])
            observed = known
        yield query


def lists(task: Task, recommender: dz.Recommender) -> Lists:
    rules = {"repeats": True} if task.repeats else {}
    found = (recommender.recommend(user, TOP, at=at, **rules) for user, at in replay(task, recommender))
    return [each["item"].to_list() for each in found]


def run(task: Task, seed: int) -> Lists:
    return lists(task, fit(task, seed=seed))
