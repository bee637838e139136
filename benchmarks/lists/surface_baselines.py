"""The plain rules that `surfaces` compares with. Each knows the events strictly before a query, as dayzero does."""

from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl
from scipy import sparse

from benchmarks.lists.tasks import TOP, Lists, Task
from dayzero.base.units import DAY
from dayzero.data.entities import read_entities
from dayzero.data.options import DataOptions
from dayzero.evaluation.counting import CountSettings
from dayzero.evaluation.list_baselines import ListBaselines
from dayzero.models.audience import highest

_Settings = TypeVar("_Settings", "CountSettings", "_BasketSettings")

_HALF_LIVES = [{"half_life": days * DAY} for days in (0.01, 0.1, 1, 10, 100, 1000)]
_BLENDS = [
    {"popularity_power": power, "damping": damping, "smoothing": smoothing}
    for power, smoothing in ((1e-6, 1e-6), (0.25, 0.03), (0.5, 0.1), (1.0, 0.3), (1.0, 10.0))
    for damping in (0.0, 0.5)
]
_SEQUENCE_STEPS = [
    _HALF_LIVES,
    [{"head_start": 1.0}, {"head_start": 3.0}],
    _BLENDS,
    [{"backward": 0.1}, {"backward": 1.0}],
    [{"window": 3}, {"window_decay": 1.0}, {"window": 30, "window_decay": 1.0}],
    _HALF_LIVES,
]
_BASKET_STEPS = [
    [{"damping": 0.25}, {"damping": 0.5}],
    [{"half_life": 10 * DAY}, {"half_life": 100 * DAY}],
    [{"size_power": 0.0}, {"size_power": 1.0}],
    [{"anchor_power": 0.5}],
]


def covisitation(task: Task, tuning: Task) -> tuple[Lists, Lists]:
    """Lists from each query's `anchor` alone, with the settings that do best on the queries of `tuning`.

    The first may blend in recent popularity, as far as that helps. In the second it only breaks ties.
    """
    if "basket" in task.events.columns:
        lists = _Baskets(task).lists(_tuned(_Baskets(tuning).lists, tuning, _BasketSettings(), _BASKET_STEPS))
        return lists, lists
    tried = _sequences(tuning)
    blended = _tuned(tried, tuning, CountSettings(half_life=float(DAY), history=1), _SEQUENCE_STEPS)
    alone = _tuned(tried, tuning, blended._replace(**_BLENDS[0]), [_BLENDS[:2]])
    lists_with = _sequences(task)
    return lists_with(blended), lists_with(alone)


def _tuned(
    lists: Callable[[_Settings], Lists], task: Task, best: _Settings, steps: Iterable[list[dict[str, Any]]]
) -> _Settings:
    tried = {best: task.ndcg(lists(best))}
    for changes in steps:
        untried = {best._replace(**change) for change in changes} - tried.keys()
        tried |= {settings: task.ndcg(lists(settings)) for settings in sorted(untried)}
        best = max(tried, key=tried.__getitem__)
    return best


def _sequences(task: Task) -> Callable[[CountSettings], Lists]:
    log = task.events.select("user", "item", known_at=pl.col("time").dt.epoch("us"), weight=1.0)
    baselines = ListBaselines(log, read_entities(task.items, "item", DataOptions()))
    queries = task.queries.select("user", "item", pl.col("time").dt.epoch("us"))
    return lambda settings: baselines.lists(settings, queries)


class _BasketSettings(NamedTuple):
    """The powers divide a co-visit by the candidate's count, the anchor's count and the basket's size."""

    half_life: float = 30 * DAY
    damping: float = 0.0
    anchor_power: float = 1.0
    size_power: float = 0.5


class _Baskets:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._names = task.items["item"].to_list()
        self._rows = {name: row for row, name in enumerate(self._names)}
        baskets = task.events.group_by("user", "time", maintain_order=True).agg(pl.col("item").unique())
        self._times = baskets["time"].dt.epoch("us").to_numpy()
        self._sizes = baskets["item"].list.len().to_numpy()
        items = baskets["item"].explode().replace_strict(self._rows).to_numpy()
        starts = np.append(0, self._sizes.cumsum())
        shape = (len(baskets), len(self._names))
        self._by_item = sparse.csr_array((np.ones(len(items)), items, starts), shape).T.tocsr()

    def lists(self, settings: _BasketSettings) -> Lists:
        lists = []
        for anchor, time in self._task.queries.select("anchor", pl.col("time").dt.epoch("us")).rows():
            ages = np.maximum(time - self._times, 0)
            weights = 0.5 ** (ages / settings.half_life) * (ages > 0) / self._sizes**settings.size_power
            counts = self._by_item @ weights + weights.max()
            rows = [self._rows[item] for item in anchor]
            overlaps = counts[rows] ** -settings.anchor_power @ self._by_item[rows]
            scores = self._by_item @ (overlaps * weights) / counts**settings.damping
            scores[rows] = -1
            lists.append(_best(self._names, scores, TOP))
        return lists


class TfIdf:
    """The published items nearest to the last anchor, by the words of all their text columns."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._names = task.items["item"].to_list()
        texts = task.items.select(pl.concat_str(pl.col(pl.String).exclude("item"), separator=" ", ignore_nulls=True))
        words = texts.to_series().str.to_lowercase().str.extract_all(r"\w\w+").alias("word")
        counts = words.to_frame().with_row_index("row").explode("word").drop_nulls().group_by("row", "word").len()
        rarity = 1 + ((1 + len(words)) / (1 + pl.len().over("word"))).log()
        counts = counts.with_columns(weight=pl.col("len") * rarity, column=pl.col("word").rank("dense") - 1)
        unit = counts.select(pl.col("weight") / pl.col("weight").pow(2).sum().sqrt().over("row")).to_series()
        places = (counts["row"].to_numpy(), counts["column"].to_numpy())
        self._vectors = sparse.csr_array((unit.to_numpy(), places), (len(words), counts["word"].n_unique()))

    def lists(self) -> Lists:
        task = self._task
        rows = {name: row for row, name in enumerate(self._names)}
        lists = []
        for anchor, had, time in task.queries.select("anchor", "had", "time").rows():
            scores = self._vectors @ self._vectors[[rows[anchor[-1]]]].toarray()[0]
            scores[[rows[item] for item in had]] = -1
            if task.has_published:
                scores[(task.items["published"] > time).to_numpy()] = -1
            lists.append(_best(self._names, scores, TOP))
        return lists


def most_active(task: Task, half_life: timedelta, count: int) -> Lists:
    """The users with the most events before each query, by counts that decay."""
    names, users = np.unique(task.events["user"].to_numpy(), return_inverse=True)
    half_lives = ((task.events["time"] - task.events["time"].max()) / half_life).to_numpy()
    weights = 2.0**half_lives  # all counts decay alike, so one order holds at any moment
    counts = (np.bincount(users[:known], weights[:known]) for known in task.known_counts())
    return [_best(names, each, count) for each in counts]


def _best(names: Any, scores: np.ndarray, count: int) -> list[str]:
    best = highest(scores, count)
    return [names[row] for row in best[np.argsort(-scores[best], kind="stable")]]
