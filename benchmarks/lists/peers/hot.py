"""Points over age, as news sites rank: (events + head start) / (age + offset)^gravity / (idle + offset)^cooling."""

import itertools
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.lists.peers import Tuned, best_columns
from benchmarks.lists.tasks import Lists, Task

_OF_EACH_SOURCE = 200
_HOURS = 3600


class Settings(NamedTuple):
    head_start: float
    offset_hours: float
    gravity: float
    cooling: float


_GRID = itertools.product((0.3, 3, 30), (0.1, 1, 24), (0, 0.5, 1, 2), (0, 0.25, 0.5, 1))
GRID = list(map(Settings._make, _GRID))


class _Candidates:
    """For each query: the newest, the last active and the most popular items. Arrays are [queries, candidates]."""

    def __init__(self, task: Task) -> None:
        items = task.events.group_by("item").agg(born=pl.min("time") + pl.duration(milliseconds=1))
        if task.has_published:
            items = task.items.select("item", born="published")
        items = items.sort("born", "item")
        self._names = items["item"].to_list()
        numbers = {name: number for number, name in enumerate(self._names)}
        born = _hours(items["born"])
        event_items = task.events["item"].replace_strict(numbers).to_numpy()
        event_hours = _hours(task.events["time"])

        shape = len(task.queries), 3 * _OF_EACH_SOURCE
        self._items = np.full(shape, -1, np.int32)
        self._events, self._age, self._idle = np.zeros((3, *shape), np.float32)
        events = np.zeros(len(born))
        active = born.copy()
        counted = 0
        moments = zip(_hours(task.queries["time"]), task.known_counts(), task.histories(), strict=True)
        for query, (now, known, history) in enumerate(moments):
            np.add.at(events, event_items[counted:known], 1)
            np.maximum.at(active, event_items[counted:known], event_hours[counted:known])
            counted = known
            offered = np.searchsorted(born, now, "right")
            chosen = np.unique([_highest(each[:offered]) for each in (born, active, events)])
            if not task.repeats:
                chosen = np.setdiff1d(chosen, [numbers[item] for item in history])
            places = query, slice(len(chosen))
            self._items[places] = chosen
            self._events[places] = events[chosen]
            self._age[places] = now - born[chosen]
            self._idle[places] = now - active[chosen]

    def lists(self, settings: Settings) -> Lists:
        scores = np.log(self._events + settings.head_start)
        scores -= settings.gravity * np.log(self._age + settings.offset_hours)
        scores -= settings.cooling * np.log(self._idle + settings.offset_hours)
        scores[self._items < 0] = -np.inf
        best = best_columns(scores)
        lists = np.take_along_axis(self._items, best, axis=1).tolist()
        return [[self._names[item] for item in found if item >= 0] for found in lists]


def _hours(times: pl.Series) -> np.ndarray:
    return times.dt.epoch("ms").to_numpy() / (1000 * _HOURS)


def _highest(values: np.ndarray) -> np.ndarray:
    count = min(_OF_EACH_SOURCE, len(values))
    return np.argpartition(values, -count)[-count:]


def tuned(task: Task) -> Tuned:
    candidates = _Candidates(task.validation)
    best = max(GRID, key=lambda settings: task.validation.ndcg(candidates.lists(settings)))
    return Tuned(best._asdict(), _Candidates(task).lists(best))
