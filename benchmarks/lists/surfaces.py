"""Visitors, related items and audiences, each beside the plain rule that a site would otherwise use.

python -m benchmarks.lists.surfaces DATA stackexchange movielens retail [--validation] [--models FOLDER]
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

import dayzero as dz
from benchmarks.lists import product, surface_baselines, tasks
from benchmarks.lists.tasks import TOP, Lists, Task

_QUERIES = 1000
_NEW_ITEMS = 150
_AUDIENCE = 100
_LONGEST_HISTORY = 1000


def sampled(task: Task, count: int = _QUERIES) -> Task:
    chosen = np.random.default_rng(0).permutation(len(task.queries))[:count]
    return replace(task, queries=task.queries[np.sort(chosen)])


def with_anchors(task: Task) -> Task:
    """The queries that have an `anchor`: the rest of their basket, or else their user's last item.

    `had` is what neither side may list: the basket, or the user's earlier items.
    """
    if "basket" in task.events.columns:
        baskets = task.events.group_by("user", "time").agg(anchor=pl.col("item").unique(maintain_order=True))
        queries = task.queries.join(baskets, on=["user", "time"], maintain_order="left")
        queries = queries.with_columns(pl.col("anchor").list.set_difference(pl.concat_list("item")))
        queries = queries.with_columns(had="anchor")
    else:
        queries = task.queries.with_columns(had=pl.Series(list(task.histories()), dtype=pl.List(pl.String)))
        queries = queries.with_columns(anchor=pl.col("had").list.tail(1))
    return sampled(replace(task, queries=queries.filter(pl.col("anchor").list.len() > 0)))


def visitors(task: Task, recommender: dz.Recommender) -> dict[str, float]:
    """The same users, known and as visitors who bring their clicks."""
    task = sampled(task)
    known = []
    visiting = []
    for (user, at), history in zip(product.replay(task, recommender), task.histories(), strict=True):
        known.append(_items(recommender.recommend(user, TOP, at=at)))
        latest = history[-_LONGEST_HISTORY:]
        visiting.append(_items(recommender.recommend(None, TOP, history=latest, exclude=history, at=at)))
    return {"known": task.ndcg(known), "with history=": task.ndcg(visiting)}


def related(task: Task, tuning: Task, recommender: dz.Recommender) -> dict[str, float]:
    """`cold` figures are for a copy of the anchor that has just been added, so it has its content and no events."""
    task = with_anchors(task)
    features = {row["item"]: row for row in task.items.drop("published", strict=False).to_dicts()}
    warm = []
    cold = []
    following = []
    trending = []
    queries = task.queries.select("anchor", "had").rows()
    for (_, at), (anchor, had) in zip(product.replay(task, recommender), queries, strict=True):
        warm.append(_items(recommender.similar(anchor, TOP, exclude=had, at=at)))
        following.append(_items(recommender.recommend(None, TOP, history=anchor, exclude=had, at=at)))
        trending.append(_items(recommender.recommend(None, TOP, exclude=had, at=at)))
        recommender.add_items(features[anchor[-1]] | {"item": "twin"})
        cold.append(_items(recommender.similar("twin", TOP, exclude=had, at=at)))
        recommender.remove_items(["twin"])
    blended, alone = surface_baselines.covisitation(task, with_anchors(tuning))
    return {
        "similar": task.ndcg(warm),
        "history= of the anchor": task.ndcg(following),
        "co-visitation": task.ndcg(blended),
        "co-visits alone": task.ndcg(alone),
        "trending": task.ndcg(trending),
        "share that is trending": _overlap(warm, trending),
        "cold similar": task.ndcg(cold),
        "cold TF-IDF": task.ndcg(surface_baselines.TfIdf(task).lists()),
        "cold share that is trending": _overlap(cold, trending),
    }


def new_items(task: Task) -> Task:
    """A query at the publication of some items, with the users who then took part in each."""
    participants = task.events.group_by("item").agg(participants=pl.col("user").unique(), first=pl.min("time"))
    items = task.items.filter(pl.col("published") >= task.cut).join(participants, on="item")
    items = items.filter(pl.col("first") > pl.col("published")).sort("published", "item")
    queries = items.select("item", "participants", time="published", user=pl.lit(""))
    return sampled(replace(task, queries=queries), _NEW_ITEMS)


def audiences(task: Task, tuning: Task, recommender: dz.Recommender) -> dict[str, float]:
    """The share of a new item's participants who are in its top 100, as of its publication."""
    task = new_items(task)
    found = [
        recommender.audience(item, _AUDIENCE, at=at)["user"].to_list()
        for (_, at), item in zip(product.replay(task, recommender), task.queries["item"], strict=True)
    ]
    tuning = new_items(tuning)
    half_lives = [timedelta(days=days) for days in (1, 3, 10, 30, 100)]
    best = max(half_lives, key=lambda each: reach(tuning, surface_baselines.most_active(tuning, each, _AUDIENCE)))
    active = surface_baselines.most_active(task, best, _AUDIENCE)
    return {"audience": reach(task, found), "most active lately": reach(task, active)}


def reach(task: Task, found: Lists) -> float:
    participants = task.queries["participants"].to_list()
    reached = sum(len(set(real) & set(listed)) for real, listed in zip(participants, found, strict=True))
    return reached / sum(map(len, participants))


def _items(found: pl.DataFrame) -> list[str]:
    return found["item"].to_list()


def _overlap(lists: Lists, others: Lists) -> float:
    return float(np.mean([len(set(one) & set(other)) / TOP for one, other in zip(lists, others, strict=True)]))


def _fitted(task: Task, path: Path) -> Callable[[], dz.Recommender]:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        product.fit(task).save(path)
    return lambda: dz.load(path)


def main() -> None:
    parser = tasks.task_parser(__doc__)
    parser.add_argument("--validation", action="store_true", help="use the validation period, and no test row")
    parser.add_argument("--models", type=Path, default=Path("build/surfaces"), help="where fitted models are kept")
    parser.add_argument("--only", choices=["visitors", "related", "audiences"])
    arguments = parser.parse_args()
    for folder in tasks.task_folders(arguments):
        whole = tasks.load(folder)
        task = whole.validation if arguments.validation else whole
        period = "validation" if arguments.validation else "test"
        fresh = _fitted(task, arguments.models / f"{task.name}-{period}.dz")
        figures = {}
        if arguments.only in (None, "visitors"):
            figures |= visitors(task, fresh())
        if arguments.only in (None, "related") and task.items is not None:
            figures |= related(task, whole.validation, fresh())
        if arguments.only in (None, "audiences") and task.has_published:
            figures |= audiences(task, whole.validation, fresh())
        print(f"{task.name} ({period}):", ", ".join(f"{name} {value:.4f}" for name, value in figures.items()))


if __name__ == "__main__":
    main()
