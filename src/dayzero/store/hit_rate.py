"""How often what users did next was in the model's top ten, and how often in popularity's."""

import time
from collections import deque

import numpy as np

from dayzero.base.arrays import Rows
from dayzero.base.log import NamedLog, Query
from dayzero.bundle import ModelBundle, answers
from dayzero.bundle.shared import SharedBundle
from dayzero.ranking.filters import AllowedItems
from dayzero.ranking.rules import ListRules

LIST_LENGTH = 10
TIME_SHARE = 0.02
"""The most of a replica's time that goes on making lists to measure with."""
_REMEMBERED = 2000  # samples
_POPULAR_AMONG = 10_000  # of the latest actions


class HitRate:
    """A list costs as much as a query, so it is made for a sample of actions."""

    def __init__(self) -> None:
        self._hits: deque[bool] = deque(maxlen=_REMEMBERED)
        self._popular_hits: deque[bool] = deque(maxlen=_REMEMBERED)
        self._recent_items: deque[int] = deque(maxlen=_POPULAR_AMONG)
        self._next_sample = 0.0
        self._random = np.random.default_rng()

    def add(self, shared: SharedBundle, events: NamedLog) -> None:
        """Events that are about to be folded. Nothing may change the bundle meanwhile."""
        bundle = shared.bundle
        is_action = events.value != 0
        for dislike in bundle.catalogue.dislikes:
            is_action &= events.type != dislike
        actions = is_action.nonzero()[0]
        items = bundle.catalogue.items.find(events.item)
        started = time.monotonic()
        if len(actions) and started >= self._next_sample:
            place = int(self._random.choice(actions))
            self._sample(shared, events.user[place], int(events.time[place]), items[place : place + 1])
            self._next_sample = started + (time.monotonic() - started) / TIME_SHARE
        self._recent_items.extend(items[actions].tolist())

    def figures(self) -> dict[str, float]:
        """The rates are NaN before there are samples."""
        samples = len(self._hits)
        return {
            "hit_rate": self._hits.count(True) / samples if samples else np.nan,
            "popular_hit_rate": self._popular_hits.count(True) / samples if samples else np.nan,
            "hit_rate_samples": samples,
        }

    def _sample(self, shared: SharedBundle, user: str, moment: int, item: Rows) -> None:
        with shared as bundle:
            query = answers.query(bundle, user, max(moment, bundle.present + 1), None)
            if not AllowedItems(bundle.catalogue, query, ListRules()).among(item).all():
                return  # a repeat, or an item that is not on offer, could be in neither list
            _, found = answers.best_items(bundle, query, ListRules(), LIST_LENGTH, explore=0)
        self._popular_hits.append(self._is_popular(bundle, query, int(item[0])))
        self._hits.append(item[0] in found.items)

    def _is_popular(self, bundle: ModelBundle, query: Query, item: int) -> bool:
        """By the latest actions. Ties go to the item with more actions ever, and then to the earlier row."""
        allowed = AllowedItems(bundle.catalogue, query, ListRules()).mask()
        ever = bundle.catalogue.item_metadata.events[: len(allowed)]
        recent = np.bincount(np.array(self._recent_items, np.intp), minlength=len(allowed))[: len(allowed)]
        score = np.where(allowed, recent + ever / (ever.max() + 1.0), -1)
        ahead = np.count_nonzero(score > score[item]) + np.count_nonzero(score[:item] == score[item])
        return bool(ahead < LIST_LENGTH)
