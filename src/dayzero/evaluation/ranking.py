"""Evaluation with likes only: where does each later like rank among all the live items the user has not seen?"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from dayzero.base.arrays import Array
from dayzero.base.units import DAY, NEVER
from dayzero.errors import InputError
from dayzero.evaluation.metrics import Resampler
from dayzero.evaluation.scoring import Metrics
from dayzero.evaluation.split import Split

TOP = 10
MOST_LIKES = 3000


class Case(NamedTuple):
    like: pl.DataFrame
    """One test row."""
    candidates: list[str]
    target: int
    """The liked item's position among the candidates."""


class Ranking:
    """An item is live if it was published or liked within the window. A like of any other item is not scored."""

    def __init__(self, split: Split, window: int) -> None:
        assert split.later is not None
        items, self._window = split.known.items, window
        log = pl.concat([split.known.events.frame, split.later.frame], how="diagonal_relaxed")
        published = pl.DataFrame({"item": items.ids, "known_at": items.published - 1}).filter(items.published != NEVER)
        activity = pl.concat([log.select("user", "item", "known_at"), published], how="diagonal").sort("known_at")
        self._names = activity["item"].unique().sort()
        self._item = self._names.search_sorted(activity["item"]).to_numpy()
        self._user = activity["user"].fill_null("").cast(pl.Categorical)
        self._time = activity["known_at"].to_numpy()
        test = split.test.in_order().frame
        sample = test[np.sort(np.random.default_rng(0).permutation(len(test))[:MOST_LIKES])].sort("time")
        self.likes = sample.filter(pl.Series([case is not None for case in self._cases(sample)]))
        if self.likes.is_empty():
            raise InputError("No test like is of an item that was live then. Widen --live-window.")
        self.protocol = (
            f" Scores are for ranking only. Of {len(sample):,} test likes, drawn at random, {len(self.likes):,} were"
            f" of an unseen item that was published or liked in the {window / DAY:,.1f} days before."
            " Each was ranked among all such items."
        )

    def _cases(self, likes: pl.DataFrame) -> Iterator[Case | None]:
        for like in likes.iter_slices(1):
            start, stop = np.searchsorted(self._time, [like["time"][0] - self._window, like["time"][0]])
            live = np.zeros(len(self._names), bool)
            live[self._item[start:stop]] = True
            live[self._item[:stop][(self._user[:stop] == like["user"][0]).to_numpy()]] = False
            candidates = self._names.filter(live)
            target = candidates.index_of(like["item"][0])
            yield None if target is None else Case(like, candidates.to_list(), target)

    def metrics(self, score: Callable[[Case], Array]) -> Metrics:
        """`score` is called in time order. Tied items share their places."""
        discount = 1 / np.log2(2 + np.arange(TOP))
        recall, gain = [], []
        for case in filter(None, self._cases(self.likes)):
            scores = score(case)
            above, tied = (scores > scores[case.target]).sum(), (scores == scores[case.target]).sum()
            places = discount[above : above + tied]
            recall.append(len(places) / tied)
            gain.append(places.sum() / tied)
        resampler = Resampler(self.likes["user"])
        return {f"recall@{TOP}": resampler.mean(np.array(recall)), f"ndcg@{TOP}": resampler.mean(np.array(gain))}
