"""Peers for a log of likes alone: recent popularity, and `implicit`'s ALS with fold-in.

Each has `scores(user_id, time, item_ids)`, which uses only the likes strictly before `time`.
"""

import itertools
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import TypeVar

import numpy as np
import polars as pl
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.feeds.peers import features
from benchmarks.feeds.tasks import Task

WINDOWS = [timedelta(days=days) for days in (1 / 24, 0.25, 1, 3, 7, 14, 30, 90, 365, 3 * 365, 100 * 365)]
FACTORS, REGULARIZATIONS, CONFIDENCES = (16, 64), (1.0, 10.0, 100.0, 1000.0), (5.0, 25.0, 100.0)
VALIDATION_LIKES = 1000


class _Likes:
    """A task's likes in time order, with users and items as row numbers."""

    def __init__(self, task: Task) -> None:
        liked = task.events["label"].to_numpy() == 1
        (user_table, users), (item_table, items) = (features.side_table(task, key) for key in ("user", "item"))
        self.users, self.items = users[liked], items[liked]
        self.times = task.events["time"].dt.cast_time_unit("us").to_numpy()[liked]
        self.user_rows = features.positions(user_table["user"])
        self.item_rows = features.positions(item_table["item"])

    def before(self, time: datetime) -> int:
        """How many likes are strictly earlier."""
        return int(np.searchsorted(self.times, np.datetime64(time, "us")))

    def counts(self, start: int, stop: int) -> np.ndarray:
        return np.bincount(self.items[start:stop], minlength=len(self.item_rows))

    def history(self, user_id: str, time: datetime) -> np.ndarray:
        stop = self.before(time)
        return np.unique(self.items[:stop][self.users[:stop] == self.user_rows.get(user_id, -1)])


class _Scorer:
    likes: _Likes

    def catalogue_scores(self, user_id: str, time: datetime) -> np.ndarray:
        raise NotImplementedError

    def scores(self, user_id: str, time: datetime, item_ids: Sequence[str]) -> np.ndarray:
        """A score for each item; higher is better. Scores can tie."""
        return self.catalogue_scores(user_id, time)[features.rows_of(item_ids, self.likes.item_rows)]


class Popular(_Scorer):
    """Likes within the window, with ties broken by all earlier likes."""

    def __init__(self, likes: _Likes, window: timedelta) -> None:
        self.likes, self.window = likes, window

    def catalogue_scores(self, user_id: str, time: datetime) -> np.ndarray:
        start, stop = self.likes.before(time - self.window), self.likes.before(time)
        return self.likes.counts(start, stop) + self.likes.counts(0, stop) / (stop + 1)


class Als(_Scorer):
    """Item factors frozen at `until`. A user with no like on a trained item gets the training counts."""

    def __init__(self, likes: _Likes, until: datetime, settings: tuple[int, float, float], threads: int) -> None:
        self.likes, self.settings = likes, settings
        stop = likes.before(until)
        self.counts = likes.counts(0, stop).astype(np.float32)
        self.model = AlternatingLeastSquares(*settings, num_threads=threads, random_state=0)
        self.model.fit(self._matrix(likes.users[:stop], likes.items[:stop]), show_progress=False)

    def _matrix(self, users: np.ndarray, items: np.ndarray) -> sparse.csr_matrix:
        shape = (users.max() + 1, len(self.counts))
        return sparse.csr_matrix((np.ones(len(items), np.float32), (users, items)), shape)

    def catalogue_scores(self, user_id: str, time: datetime) -> np.ndarray:
        history = self.likes.history(user_id, time)
        if not self.counts[history].any():
            return self.counts
        user = self.model.recalculate_user(0, self._matrix(np.zeros_like(history), history))
        return self.model.item_factors @ user


S = TypeVar("S", bound=_Scorer)


def _best(task: Task, scorers: Iterable[S]) -> S:
    """The scorer with the best nDCG@10 on a sample of the validation likes."""
    liked = task.validation.filter(pl.col("label") == 1)
    sample = liked.sample(min(VALIDATION_LIKES, len(liked)), seed=0).select("user", "item", "time").rows()
    return max(scorers, key=lambda scorer: sum(_gain(scorer, *like) for like in sample))


def _gain(scorer: _Scorer, user_id: str, item_id: str, time: datetime) -> float:
    """nDCG@10 of one like, among the items that others liked earlier. A tie counts as half a place."""
    likes, item = scorer.likes, scorer.likes.item_rows[item_id]
    live = likes.counts(0, likes.before(time)) > 0
    live[likes.history(user_id, time)] = False
    if not live[item]:
        return 0.0
    scores = scorer.catalogue_scores(user_id, time)
    rank = ((scores[live] > scores[item]).sum() + (scores[live] >= scores[item]).sum() + 1) / 2
    return 1 / np.log2(rank + 1) if rank <= 10 else 0.0


def popular(task: Task, threads: int = 1) -> Popular:
    """Recent popularity, with its window chosen on the validation likes."""
    likes = _Likes(task)
    return _best(task, (Popular(likes, window) for window in WINDOWS))


def als(task: Task, threads: int = 1) -> Als:
    """ALS with its settings chosen on the validation likes, then trained on all likes before the test."""
    likes, grid = _Likes(task), itertools.product(FACTORS, REGULARIZATIONS, CONFIDENCES)
    with threadpool_limits(1, "blas"):  # implicit runs its own threads
        best = _best(task, (Als(likes, task.validate_from, settings, threads) for settings in grid))
        return Als(likes, task.test_from, best.settings, threads)
