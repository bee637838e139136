"""The baselines that a list must beat: recent popularity and co-visitation, tuned on validation queries."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from dayzero.base.arrays import Rows, Times
from dayzero.base.units import NEVER, SECOND
from dayzero.data.entities import Entities
from dayzero.evaluation.counting import CountSettings, IndexedLog, counted_lists
from dayzero.evaluation.metrics import discounted_gains, ranks

TOP = 10
_NOT_OFFERED = -NEVER
_HALF_LIVES = 2.0 ** -np.arange(20)  # as shares of the log's span: of five years, down to five minutes
_BLENDS = [
    {"popularity_power": 1e-6, "damping": 0.0, "smoothing": 1e-6},
    {"popularity_power": 1e-6, "damping": 0.5, "smoothing": 1e-6},
    {"popularity_power": 0.25, "damping": 0.25, "smoothing": 0.03},
    {"popularity_power": 0.5, "damping": 0.5, "smoothing": 0.01},
    {"popularity_power": 0.5, "damping": 0.5, "smoothing": 0.1},
    {"popularity_power": 1.0, "damping": 0.5, "smoothing": 0.03},
    {"popularity_power": 1.0, "damping": 0.0, "smoothing": 0.3},
    {"popularity_power": 1.0, "damping": 0.0, "smoothing": 10.0},
]
"""From co-visits alone, with popularity to break ties, to popularity almost alone."""
_STEPS: list[list[dict[str, Any]]] = [
    _BLENDS,
    [{"backward": 0.1}, {"backward": 1.0}],
    [{"window": 3}, {"window_decay": 1.0}, {"window": 30, "window_decay": 1.0}],
    [{"history": 1}, {"history": 20}, {"history": 20, "history_decay": 0.5}],
]
"""The search tries each step's changes on the best settings so far."""
_HEAD_STARTS = [{"head_start": events} for events in (0.3, 1.0, 3.0, 10.0)]
_OWN_DECAYS = [{"own_decay": decay} for decay in (0.25, 1.0, 8.0)]


class ListBaselines:
    """Queries are rows of the log, with `user`, `item` and `time`, in time order."""

    def __init__(self, log: pl.DataFrame, items: Entities | None) -> None:
        """`log` has `user`, `item`, `known_at` and `weight`, in the order of folding."""
        self._users = log["user"].unique().sort()
        listed = [] if items is None else [items.ids]
        self._items = pl.concat([log["item"].unique(), *listed]).unique().sort()
        self._names = self._items.to_list()
        self._log = IndexedLog.of(
            user=_numbers(log["user"], self._users),
            item=_numbers(log["item"], self._items),
            known_at=log["known_at"].to_numpy(),
            is_dislike=log["weight"].to_numpy() < 0,
            offered_from=_offered_from(self._items, items),
        )

    def lists(self, settings: CountSettings, queries: pl.DataFrame, repeats: bool = False) -> list[list[str]]:
        users = _numbers(queries["user"], self._users)
        times = queries["time"].to_numpy(writable=True)
        lists = counted_lists(self._log, settings, users, times, TOP, repeats)
        return [[self._names[item] for item in found if item >= 0] for found in lists.tolist()]

    def tuned(self, queries: pl.DataFrame, repeat_queries: pl.DataFrame) -> dict[str, CountSettings]:
        """Each baseline's settings with the best nDCG. No event after the last query plays a part."""
        last = max([*queries["time"], *repeat_queries["time"]], default=0)
        span = max(last - int(self._log.known_at.min()), 1)
        half_lives = [{"half_life": span * share} for share in _HALF_LIVES.tolist()]
        popular = self._search(CountSettings(half_life=float(span)), [half_lives], queries)
        if (self._log.offered_from[self._log.by_publication] <= last).any():
            popular = self._search(popular, [_HEAD_STARTS, half_lives], queries)

        nearby = [{"half_life": popular.half_life * factor} for factor in (1 / 3, 3)]
        covisitation = self._search(popular._replace(history=5), [*_STEPS, nearby], queries)

        tuned = {"recent-popular": popular, "co-visitation": covisitation}
        return {name: self._search(each, [_OWN_DECAYS], repeat_queries, repeats=True) for name, each in tuned.items()}

    def _search(
        self,
        best: CountSettings,
        steps: Iterable[list[dict[str, Any]]],
        queries: pl.DataFrame,
        repeats: bool = False,
    ) -> CountSettings:
        if queries.is_empty():
            return best
        tried: dict[CountSettings, float] = {}
        for changes in steps:
            for settings in [best, *(best._replace(**change) for change in changes)]:
                if settings not in tried:
                    lists = self.lists(settings, queries, repeats)
                    tried[settings] = discounted_gains(ranks(queries["item"], lists)).mean()
            best = max(tried, key=tried.__getitem__)
        return best


def described(settings: CountSettings) -> dict[str, object]:
    """The settings that play a part, with the half-life in seconds."""
    names = settings._fields if settings.history else ("head_start", "own_decay")
    others = {name: getattr(settings, name) for name in names if name != "half_life"}
    return {"half_life_seconds": settings.half_life / SECOND, **others}


def _numbers(ids: pl.Series, known: pl.Series) -> Rows:
    return ids.replace_strict(known, pl.int_range(len(known), eager=True), return_dtype=pl.Int32).to_numpy(
        writable=True
    )


def _offered_from(ids: pl.Series, items: Entities | None) -> Times:
    """With an item table, only its items are on offer, once they are published."""
    if items is None:
        return np.full(len(ids), NEVER)
    published = ids.replace_strict(items.ids, pl.Series(items.published), default=_NOT_OFFERED, return_dtype=pl.Int64)
    return published.to_numpy(writable=True)
