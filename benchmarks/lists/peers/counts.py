"""Recent popularity and co-visitation: the baselines of dayzero's own report."""

from functools import lru_cache

import polars as pl

from benchmarks.lists.peers import Tuned
from benchmarks.lists.tasks import TOP, Lists, Task
from dayzero.data.entities import read_entities
from dayzero.data.options import DataOptions
from dayzero.evaluation.list_baselines import ListBaselines, described

_MICROSECONDS = pl.col("time").dt.epoch("us")


class Counts:
    def __init__(self, task: Task) -> None:
        log = task.events.select("user", "item", known_at=_MICROSECONDS, weight=1.0)
        items = None if task.items is None else read_entities(task.items, "item", DataOptions())
        self._baselines = ListBaselines(log, items)
        queries = task.validation.queries.with_columns(_MICROSECONDS)
        self.settings = self._baselines.tuned(queries, queries if task.repeats else queries.clear())

    def lists(self, name: str, period: Task) -> Lists:
        """For the task, or for its validation period."""
        return self._baselines.lists(self.settings[name], period.queries.with_columns(_MICROSECONDS), period.repeats)

    def filled(self, lists: Lists, period: Task) -> Lists:
        """Another peer's lists, with popular items in the places that it left empty."""
        pairs = zip(lists, self.lists("recent-popular", period), strict=True)
        return [list(dict.fromkeys([*own, *popular]))[:TOP] for own, popular in pairs]


@lru_cache(maxsize=1)
def tuned_counts(task: Task) -> Counts:
    """The peers of a task share them."""
    return Counts(task)


def popularity(task: Task) -> Tuned:
    return _tuned(task, "recent-popular")


def covisitation(task: Task) -> Tuned:
    return _tuned(task, "co-visitation")


def _tuned(task: Task, name: str) -> Tuned:
    counts = tuned_counts(task)
    return Tuned(described(counts.settings[name]), counts.lists(name, task))
