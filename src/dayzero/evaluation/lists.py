"""The test of a log of actions: just before each test action, did `recommend` list its item?"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Times
from dayzero.base.cold import COLD_BELOW
from dayzero.base.log import Query
from dayzero.bundle import ModelBundle
from dayzero.data.events import Events
from dayzero.data.times import Moment
from dayzero.errors import InputError
from dayzero.evaluation import slices
from dayzero.evaluation.evaluator import Measurement, TunedBaseline
from dayzero.evaluation.list_baselines import TOP, ListBaselines, described
from dayzero.evaluation.metrics import Metrics, Resampler, discounted_gains, ranks, ratio
from dayzero.evaluation.queries import action_log, draw_queries
from dayzero.evaluation.split import Split, period, validation_cut
from dayzero.models.replay import Backlog
from dayzero.ranking.lists import recommend
from dayzero.ranking.rules import ListRules

MOST_QUERIES = 3000
MOST_ACTIONS = 2**23  # held in memory, for the baselines and to draw queries from
_VALIDATION_QUERIES = 2000
_MANY_REPEATS = 0.1  # of the test actions


class ListEvaluator:
    """A query is a test action of positive weight. None is left out for being hard."""

    def __init__(self, split: Split) -> None:
        assert split.later is not None
        self._split = split
        self._later = split.later
        self._one_in = math.ceil((len(split.known.events) + len(split.later)) / MOST_ACTIONS)
        self._log = action_log(split, self._one_in)
        self._cut, _ = period(split.test)

        targets = self._log.filter(pl.col("time") >= self._cut, pl.col("weight") > 0)
        if targets.is_empty():
            raise InputError("No test action has a weight above 0. Change --weight, or move --test-from.")
        self._repeat_share = targets["is_repeat"].sum() / len(targets)
        self._has_repeats = self._repeat_share >= _MANY_REPEATS
        self.queries = pl.concat(self._draw(targets, MOST_QUERIES)).sort("time", maintain_order=True)

        self._resampler = Resampler(self.queries["user"])
        self._repeats = self.queries["repeats"].to_numpy()
        is_uniform = self.queries["is_uniform"].to_numpy()
        self._first_times = is_uniform & ~self._repeats
        self._with_repeats = is_uniform & self._repeats
        self._items_on_offer = 0

    def _draw(self, targets: pl.DataFrame, most: int) -> list[pl.DataFrame]:
        """The queries for plain lists, and those for lists with repeats."""
        return [
            draw_queries(targets, most, repeats=False),
            draw_queries(targets, most if self._has_repeats else 0, repeats=True),
        ]

    @property
    def protocol(self) -> str:
        text = (
            f"{self._split.protocol} Just before each of {self._first_times.sum():,} actions, drawn from those on "
            f"an item that the user had not had, {TOP} items were recommended from the whole catalogue. "
            "Scores are for ranking only."
        )
        if self._has_repeats:
            text += (
                f" As {self._repeat_share:.0%} of the test actions are repeats, lists that allow them were "
                f"tested too, on {self._with_repeats.sum():,} drawn from all."
            )
        if self._one_in > 1:
            text += f" The queries, and all that the tuned baselines count, are from one user in {self._one_in}."
        return text

    def test(self, bundle: ModelBundle, with_predictions: bool = False) -> Callable[[], Measurement]:
        test = self._split.test
        predictions = bundle.predict(test.rows, test.name, self._later) if with_predictions else None
        lists = self.lists(bundle)
        every_item = slice(len(bundle.catalogue.items))
        self._items_on_offer = bundle.catalogue.item_metadata.on_offer(every_item, self.queries["time"][-1]).sum()
        return lambda: self._measurement(lists)._replace(predictions=predictions)

    def objective(self, bundle: ModelBundle) -> Array:
        """nDCG over both kinds of list, with each action counted by its weight."""
        gains = discounted_gains(ranks(self.queries["item"], self.lists(bundle)))
        weights = self.queries["weight"].to_numpy()
        keep = self._first_times | self._with_repeats
        return ratio(self._resampler.mean(gains * weights, keep), self._resampler.mean(weights, keep))

    def lists(self, bundle: ModelBundle) -> list[list[str]]:
        """What `recommend` returns for each query, as the model moves through the test period."""
        catalogue = bundle.catalogue
        users = self.queries["user"].to_list()
        times = self.queries["time"].to_numpy()
        contexts = catalogue.contexts.of_rows(self.queries, self._later.name)
        backlog = Backlog(map(_Part.of, self._later.parts()))
        lists = []
        for part, due in backlog.steps(times):
            if part.events:
                bundle.update(part.events)
            for at in range(due.start, due.stop):
                query = Query(catalogue.users.row(users[at]), int(times[at]), contexts.take(slice(at, at + 1)))
                rules = ListRules(repeats=bool(self._repeats[at]))
                lists.append(recommend(bundle.model, catalogue, query, rules, TOP, explore=0)["item"].to_list())
        return lists

    def tuned_baselines(self, validate_from: Moment | None) -> Iterator[TunedBaseline]:
        """Call it after `test`, which finds how many items are on offer."""
        known = self._split.known
        start = validation_cut(known, validate_from)
        targets = self._log.filter(pl.col("time") >= start, pl.col("known_at") < self._cut, pl.col("weight") > 0)
        baselines = ListBaselines(self._log, known.items if known.has_item_table else None)
        for name, settings in baselines.tuned(*self._draw(targets, _VALIDATION_QUERIES)).items():
            plain = iter(baselines.lists(settings, self.queries.filter(~self._repeats)))
            repeating = iter(baselines.lists(settings, self.queries.filter(self._repeats), repeats=True))
            lists = [next(repeating if repeats else plain) for repeats in self._repeats]
            yield TunedBaseline(name, described(settings), self._measurement(lists))

    def _measurement(self, lists: list[list[str]]) -> Measurement:
        places = ranks(self.queries["item"], lists)
        hits = np.isfinite(places)
        gains = discounted_gains(places)
        mean = self._resampler.mean
        on_new_items = self._first_times & (self._earlier["item_events"].to_numpy() < COLD_BELOW)
        of_new_users = self._first_times & (self._earlier["user_events"].to_numpy() < COLD_BELOW)
        metrics: Metrics = {
            f"recall@{TOP}": mean(hits, self._first_times),
            f"ndcg@{TOP}": mean(gains, self._first_times),
            f"cold_recall@{TOP}": mean(hits, on_new_items),
            f"new_user_recall@{TOP}": mean(hits, of_new_users),
            f"new_user_ndcg@{TOP}": mean(gains, of_new_users),
            "coverage": self._coverage(lists),
        }
        if self._has_repeats:
            metrics[f"recall@{TOP}_with_repeats"] = mean(hits, self._with_repeats)
            metrics[f"ndcg@{TOP}_with_repeats"] = mean(gains, self._with_repeats)
        return Measurement(metrics, slices.table(self._slices(), lambda keep: mean(hits, keep)))

    def _coverage(self, lists: list[list[str]]) -> Array:
        """It has no resampled values: fewer distinct users would always cover less."""
        listed = {item for at in np.flatnonzero(self._first_times) for item in lists[at]}
        return np.array([len(listed) / max(self._items_on_offer, 1)])

    def _slices(self) -> Iterator[slices.Slice]:
        if "type" in self.queries.columns:
            types = self.queries["type"].fill_null("(none)")
            for by, keep in ((slices.BY_TYPE, ~self._repeats), (slices.BY_TYPE_WITH_REPEATS, self._repeats)):
                for name in types.unique().sort():
                    yield slices.Slice(by, name, keep & (types == name).to_numpy())
        for each in slices.by_earlier_events(self._earlier):
            yield each._replace(keep=each.keep & self._first_times)

    @cached_property
    def _earlier(self) -> pl.DataFrame:
        return slices.earlier_events(self._split, self.queries)


class _Part(NamedTuple):
    """Events for a backlog. They stay a table until they are due, so that the catalogue meets none early."""

    events: Events
    known_at: Times

    @classmethod
    def of(cls, events: Events) -> "_Part":
        return cls(events, events.frame["known_at"].to_numpy())

    def take(self, rows: slice) -> "_Part":
        return _Part(replace(self.events, rows=self.events.frame[rows]), self.known_at[rows])
