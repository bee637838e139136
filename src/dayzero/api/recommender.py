"""What users hold, save and serve: a model, its state and a catalogue."""

import copy
import logging
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from dayzero.api.batch import recommend_on_ray
from dayzero.base import model_file
from dayzero.base.arrays import Rows
from dayzero.base.files import PathLike
from dayzero.base.log import Query
from dayzero.base.settings import checked
from dayzero.base.tasks import Task
from dayzero.bundle import ModelBundle
from dayzero.data import spool
from dayzero.data.entities import Entities, read_entities
from dayzero.data.events import Events, context_table
from dayzero.data.pairs import Pairs
from dayzero.data.streaming import read_in_parts
from dayzero.data.tables import Source, Table, read_table
from dayzero.data.times import Moment, as_datetime, moment
from dayzero.data.values import as_id, as_ids
from dayzero.errors import InputError
from dayzero.ranking import lists
from dayzero.ranking.filters import AllowedItems, Filter
from dayzero.runtime.cluster import check_cluster
from dayzero.runtime.temporary import TempFolder

Id = str | int | float
Context = Mapping[str, Any] | None

logger = logging.getLogger(__name__)
_BLOCK_ROWS = 5000


class Recommender:
    """Made by `dayzero.fit` or `dayzero.load`. Safe to use from several threads."""

    def __init__(self, bundle: ModelBundle) -> None:
        self._bundle, self._lock = bundle, threading.RLock()

    @property
    def task(self) -> Task:
        return self._bundle.task

    @property
    def version(self) -> str:
        """Names the fitted model. New items and events do not change it."""
        return self._bundle.version

    def add_items(self, items: Source) -> int:
        """Add items, or replace their features. They can be ranked at once. Returns how many."""
        return self._add("item", read_entities(items, "item", self._bundle.options))

    def add_users(self, users: Source) -> int:
        """Add users' features, or replace them. Returns how many."""
        return self._add("user", read_entities(users, "user", self._bundle.options))

    def _add(self, role: str, entities: Entities) -> int:
        tokens = self._bundle.catalogue.features[role].encode(entities.features)
        with self._lock:
            self._bundle.add(role, entities, tokens, self._bundle.newest)
        return len(entities.ids)

    def remove_items(self, items: Iterable[Id]) -> int:
        """Stop recommending items. They still count in users' histories. Returns how many were live."""
        with self._lock:
            return self._bundle.remove(as_ids(items))

    def expire(self, older_than: timedelta | str, *, at: Moment | None = None) -> int:
        """Remove the items that were published, added or first shown longer ago than this. Returns how many."""
        with self._lock:
            bundle, recent = self._bundle, checked(Filter, {"max_age": older_than})
            stranger = self._query("", None, at)._replace(user=0)
            old = AllowedItems(bundle.catalogue, stranger, Filter()).mask()
            old &= ~AllowedItems(bundle.catalogue, stranger, recent).mask()
            names = [bundle.catalogue.items.names[row] for row in np.flatnonzero(old).tolist()]
        return self.remove_items(names) if names else 0

    def observe(self, events: Source) -> int:
        """Count new events at once, all or none. Events with no time happen now. Returns how many."""
        table = read_table(events, "events", self._bundle.options)
        if table.frame.is_empty():
            return 0
        with self._lock:
            new = self._bundle.read_events(table)
            if not new.frame["known_at"].is_sorted():
                new = replace(new, rows=new.frame.sort("known_at", maintain_order=True))
            self._bundle.update(new)
        return len(new)

    def catch_up(self, log: Source) -> int:
        """Observe the events of a log that the model has not folded yet. Returns how many."""
        with TempFolder() as temp, self._lock:
            later = self._later_events(log, temp)
            self._bundle.update(later)
            return len(later)

    def forget(self, user: Id) -> None:
        """Erase a user's id, features, history and beliefs. Weights and items' totals keep their share."""
        with self._lock:
            self._bundle.forget(as_id(user))

    def rank(
        self, user: Id, items: Iterable[Id], *, k: int | None = None, context: Context = None, at: Moment | None = None
    ) -> pl.DataFrame:
        """The items with their scores, best first. An unknown item is scored as one with no features."""
        with self._lock:
            bundle = self._bundle
            return lists.rank(bundle.model, bundle.catalogue, self._query(user, context, at), items, k)

    def recommend(
        self,
        user: Id,
        k: int = 10,
        *,
        explore: float = 0,
        context: Context = None,
        at: Moment | None = None,
        **only: Any,
    ) -> pl.DataFrame:
        """The k best live items that the user has not seen, with their scores.

        `only` takes the fields of `Filter`: `where`, `max_age` and `exclude`. With `explore`, that share of the
        places goes to new items at random. They keep their true scores, and are marked in a column `explored`.
        """
        rules = checked(Filter, only)
        with self._lock:
            bundle = self._bundle
            return lists.recommend(bundle.model, bundle.catalogue, self._query(user, context, at), rules, k, explore)

    def recommend_all(
        self,
        users: Iterable[Id] | None = None,
        k: int = 10,
        *,
        workers: int | None = None,
        ray_address: str | None = None,
        **options: Any,
    ) -> Iterator[pl.DataFrame]:
        """Blocks of user, rank, item and score, for these users or for all that are known.

        With `workers`, the users are spread over the Ray cluster at `ray_address`, or over one on this machine.
        """

        def listed(user: str, k: int) -> pl.DataFrame:
            found = self.recommend(user, k, **options).with_row_index("rank", 1)
            return found.insert_column(0, pl.Series("user", [user] * len(found), pl.String))

        names = [name for name in self._bundle.catalogue.users.names if name] if users is None else as_ids(users)
        size = max(_BLOCK_ROWS // max(k, 10), 1)
        blocks = (names[start : start + size] for start in range(0, len(names), size))
        if not names:
            yield listed("", 0)
        elif workers is None and ray_address is None:
            yield from (pl.concat([listed(user, k) for user in block], rechunk=True) for block in blocks)
        else:
            listed("", k)  # so that a bad option is refused here
            options["at"] = as_datetime(self._moment(options.get("at")))
            workers = check_cluster(workers, ray_address)
            yield from recommend_on_ray(self._bundle, self._lock, blocks, k, options, workers, ray_address)

    def predict(self, pairs: Source, *, events: Source | None = None, distribution: bool = False) -> pl.DataFrame:
        """The rows given, in order, plus `prediction`: the chance of a like, or the expected rating.

        With `events`, each pair is scored after those known strictly before its time; the recommender is unchanged.
        With `distribution`, a rating model also gives a column such as `p_4.5` for each level.
        """
        return pl.concat(self.predict_all(pairs, events=events, distribution=distribution))

    def predict_all(
        self,
        pairs: Source,
        *,
        events: Source | None = None,
        distribution: bool = False,
        keep_events: bool = False,
        temp_dir: PathLike | None = None,
    ) -> Iterator[pl.DataFrame]:
        """`predict` in blocks, for files larger than memory, which are sorted in `temp_dir`.

        With `keep_events` the recommender counts the events for good, which saves copying it.
        """
        if distribution and (self.task != "ratings" or events is not None):
            raise InputError("A distribution needs a rating model, and no events: observe them first.")
        with TempFolder(temp_dir) as temp:
            with self._lock:
                bundle, asked = self._bundle, Pairs.read(pairs, self._bundle.options, self._check_pairs, temp)
                later = None if events is None else self._later_events(events, temp)
                columns = {"prediction": bundle.predict(asked.rows, asked.name, later, in_place=keep_events)}
                if distribution:
                    columns |= bundle.distribution(asked.rows, asked.name)
            yield from spool.beside(asked.given, **columns)

    def _check_pairs(self, table: Table, pairs: pl.DataFrame) -> None:
        if self.task == "engagement" and (time := table.find("time")):
            table.refuse(time, pairs["time"] <= self._bundle.newest, self._too_early())

    def explain(self, user: Id, item: Id, *, context: Context = None, at: Moment | None = None) -> pl.DataFrame:
        """What moved a score, largest first: `reason`, the past `item` it is about, its `title`, and `effect`.

        For `lwa` the effects add up to the logit, and for ratings to the prediction. For the other models,
        each is how much lower the logit would be without that one reason.
        """
        with self._lock:
            bundle = self._bundle
            reasons = bundle.model.explain(
                self._query(user, context, at).pairs(bundle.catalogue.items.find([as_id(item)]))
            )
            found = sorted((each for each in reasons if each.effect), key=lambda each: -abs(each.effect))
            table = self._titled(np.array([each.item for each in found], np.int32))
        table.insert_column(0, pl.Series("reason", [each.reason for each in found], pl.String))
        return table.with_columns(effect=pl.Series([each.effect for each in found], dtype=pl.Float64))

    def history(self, user: Id) -> pl.DataFrame:
        """The past items that the model holds for a user: `item`, `title`, and `label` or `rating`."""
        with self._lock:
            rows, values = self._bundle.model.history(
                self._bundle.catalogue.users.find([as_id(user)])[0], self._moment(None)
            )
            return self._titled(rows).with_columns(pl.Series("rating" if self.task == "ratings" else "label", values))

    def unknown(self, items: Iterable[Id]) -> list[str]:
        """Those of these items that have never been added or shown."""
        names, rows = self._bundle.catalogue.items.match(items)
        return [names[position] for position in np.flatnonzero(rows == 0).tolist()]

    def titles(self, items: Iterable[Id]) -> list[str | None]:
        """Each item's title, "" if it has none, and None if the item is unknown."""
        with self._lock:
            catalogue = self._bundle.catalogue
            return [
                catalogue.item_metadata.titles[row] if row else None
                for row in catalogue.items.find(as_ids(items)).tolist()
            ]

    def describe(self) -> dict[str, Any]:
        """What the model is, what it was fitted on and what it holds now."""
        with self._lock:
            return self._bundle.describe()

    def save(self, path: PathLike) -> None:
        """Write the model, its state and its catalogue to one file, atomically."""
        with self._lock:
            model_file.write(path, *self._bundle.pack())

    def __deepcopy__(self, memo: object) -> "Recommender":
        with self._lock:
            return Recommender(copy.deepcopy(self._bundle))

    def __repr__(self) -> str:
        metadata = self.describe()
        return "<Recommender {model}: {task}, {known_users:,} users, {live_items:,} live items>".format(**metadata)

    def _later_events(self, source: Source, temp: TempFolder) -> Events:
        """A log's events in order, without those that the model has folded, so the whole log may be given."""

        def read(table: Table) -> Events:
            part = self._bundle.read_events(table)
            # Checked now, so that a bad value in a late part cannot leave the earlier ones counted.
            self._bundle.catalogue.features["context"].check(context_table(part.frame, part.name, table.options))
            return part

        events = read_in_parts(source, "events", self._bundle.options, read, temp)
        # A rating that is given again changes nothing, so none needs skipping.
        later = events.filter(pl.col("known_at") > self._bundle.newest) if self.task == "engagement" else events
        if skipped := len(events) - len(later):
            newest = as_datetime(self._bundle.newest)
            logger.info(f"{events.name}: skipped {skipped:,} events up to {newest}, the model's newest.")
        return later.in_order()

    def _moment(self, at: Moment | None) -> int:
        time = self._bundle.now() if at is None else moment(at, "at")
        if time <= self._bundle.newest and self.task == "engagement":
            raise InputError(f'at "{at}" {self._too_early()}')
        return time

    def _too_early(self) -> str:
        return (
            f"is not after the newest known event ({as_datetime(self._bundle.newest)}). "
            "State cannot be rewound: to score the past, use `evaluate`, or fit with --until."
        )

    def _query(self, user: Id, context: Context, at: Moment | None) -> Query:
        catalogue = self._bundle.catalogue
        return Query(catalogue.users.row(as_id(user)), self._moment(at), catalogue.contexts.of_query(context or {}))

    def _titled(self, rows: Rows) -> pl.DataFrame:
        catalogue = self._bundle.catalogue
        found = [
            (catalogue.items.names[row] or None, catalogue.item_metadata.titles[row] or None) for row in rows.tolist()
        ]
        return pl.DataFrame(found, {"item": pl.String, "title": pl.String}, orient="row")
