"""What users hold, save and serve: a model, its state and a catalogue."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from functools import partial
from typing import Any

import polars as pl

from dayzero.api.backends import Backend, MemoryBackend
from dayzero.api.batch import BatchJob, lists_table, recommend_on_ray
from dayzero.base import model_file
from dayzero.base.files import PathLike
from dayzero.base.log import Query
from dayzero.base.settings import Duration, Settings, checked, microseconds
from dayzero.base.tasks import Task
from dayzero.bundle import ModelBundle, answers, predictions, surfaces
from dayzero.data import spool
from dayzero.data.tables import Source
from dayzero.data.times import Moment, as_datetime, clock, moment
from dayzero.data.values import as_id, as_ids
from dayzero.errors import InputError
from dayzero.ranking.rules import ListRules
from dayzero.runtime import forks
from dayzero.runtime.cluster import check_cluster
from dayzero.runtime.temporary import TempFolder

Id = str | int | float
History = Iterable[Id] | None
Context = Mapping[str, Any] | None

_BLOCK_ROWS = 5000


class _Expiry(Settings):
    older_than: Duration


class Recommender:
    """Made by `dayzero.fit` or `dayzero.load`. Safe to use from several threads.

    A table may be a path, a Polars, pandas or Arrow table, a list of rows, a dict of columns, or one row as a dict.

    Example:
        >>> rec.add_items({"item": "new", "title": "Inside the new night train"})
        1
        >>> rec.observe({"user": "ana", "item": "new", "label": 1})
        1
        >>> rec.recommend("ana", 3).shape
        (3, 2)
    """

    def __init__(self, source: ModelBundle | Backend) -> None:
        forks.note_process()
        self._backend = MemoryBackend(source) if isinstance(source, ModelBundle) else source
        self._shared = self._backend.shared

    @property
    def task(self) -> Task:
        """What the model predicts: "engagement" or "ratings".

        Example:
            >>> rec.task
            'engagement'
        """
        return self._shared.bundle.task

    @property
    def version(self) -> str:
        """Names the fitted model. New items and events do not change it.

        Example:
            >>> len(rec.version)
            16
        """
        return self._shared.bundle.version

    def add_items(self, items: Source) -> int:
        """Add items, or replace their features. They can be ranked at once.

        Args:
            items: A table of `item`, perhaps `published`, and the feature columns that the model was fitted with.

        Returns:
            How many items the table holds.

        Example:
            >>> rec.add_items([{"item": "n1", "title": "A new story"}, {"item": "n2", "title": "Another"}])
            2
        """
        return self._writable().add("item", items)

    def add_users(self, users: Source) -> int:
        """Add users' features, or replace them. A user needs none to be served.

        Args:
            users: A table of `user` and the feature columns that the model was fitted with.

        Returns:
            How many users the table holds.

        Example:
            >>> rec.add_users({"user": "ana", "country": "PT"})
            1
        """
        return self._writable().add("user", users)

    def remove_items(self, items: Iterable[Id]) -> int:
        """Stop recommending items until they are added again. They still count in users' histories.

        Args:
            items: Their ids. An unknown one is remembered, so that a later event does not put it on offer.

        Returns:
            How many of them were live.

        Example:
            >>> rec.remove_items(["a1", "never-heard-of"])
            1
        """
        return self._writable().remove(as_ids(items))

    def expire(self, older_than: timedelta | str, *, at: Moment | None = None) -> int:
        """Remove the items that were published, added or first shown too long ago.

        Args:
            older_than: The greatest age, such as "7d".
            at: When ages are measured. By default, at the moment of a query, but never ahead of the clock.

        Returns:
            How many were removed.

        Example:
            >>> rec.expire("1d") > 0
            True
        """
        age = microseconds(checked(_Expiry, {"older_than": older_than}).older_than)
        with self._shared.unchanging() as bundle:
            time = min(self._moment(None), clock()) if at is None else self._moment(at)
            old = answers.born_before(bundle, time - age)
        return self.remove_items(old) if old else 0

    def observe(self, events: Source) -> int:
        """Count new events at once, all or none.

        Args:
            events: A table like the training log. Events with no `time` happen now.

        Returns:
            How many events were counted. With a store, one whose `id` has come before is not.

        Example:
            >>> rec.observe([{"user": "ana", "item": "a1", "label": 1}, {"user": "ana", "item": "a2", "label": 0}])
            2
        """
        return self._writable().observe(events)

    def catch_up(self, log: Source) -> int:
        """Observe the events of a log that are newer than the model's newest. With a store, use `import_log`.

        Args:
            log: A table of any size, which may start with the events that the model was fitted on.

        Returns:
            How many events were counted.

        Example:
            >>> rec.catch_up(feed.events)
            0
        """
        with TempFolder() as temp, self._writable().folding() as bundle:
            later = predictions.later_events(bundle, log, temp)
            bundle.update(later)
        return len(later)

    def forget(self, user: Id) -> None:
        """Erase a user's id, features, history and beliefs. Weights and items' totals keep their share.

        With a store, the user's records and the snapshots that hold them go too, and other replicas follow.

        Args:
            user: The user's id. It may be unknown.

        Example:
            >>> rec.forget("u1")
            >>> len(rec.history("u1"))
            0
        """
        self._writable().forget(as_id(user))

    def rank(
        self,
        user: Id | None,
        items: Iterable[Id],
        *,
        history: History = None,
        k: int | None = None,
        context: Context = None,
        at: Moment | None = None,
        **only: Any,
    ) -> pl.DataFrame:
        """Score candidates and order them.

        Args:
            user: The user's id. An unknown one is a cold start, and so is None.
            items: The candidates' ids. An unknown one is scored as an item with no features.
            history: Up to 1,000 items that the user has just liked, oldest first. They count for this query only.
            k: How many to return. By default, all.
            context: Values of the context columns that the model was fitted with.
            at: The moment of the query. By default, just after the latest event, or with a store, the clock.
            **only: Rules, as for `recommend`. Candidates need not be on offer, or new to the user.

        Returns:
            `item` and `score`, best first.

        Example:
            >>> rec.rank("u1", ["a1", "a2", "a3"], k=2).shape
            (2, 2)
        """
        rules = checked(ListRules, only) if only else None
        with self._shared as bundle:
            return answers.rank(bundle, self._query(user, context, at, history), items, k, rules)

    def recommend(
        self,
        user: Id | None = None,
        k: int = 10,
        *,
        history: History = None,
        explore: float = 0,
        context: Context = None,
        at: Moment | None = None,
        **only: Any,
    ) -> pl.DataFrame:
        """The best items on offer that the user has not seen.

        Args:
            user: The user's id. An unknown one is a cold start. With None and no history, it is what is trending.
            k: How many to return.
            history: As for `rank`. Its items count as seen.
            explore: The share of places that go to new items at random. They keep their true scores.
            context: As for `rank`.
            at: As for `rank`.
            **only: Rules. `where`, `max_age` and `exclude` filter, and with `repeats=True` past items may come back.
                `max_per`, `diversity` and `boost` choose and order, and change no score.

        Returns:
            `item` and `score`, best first, and with `explore` a column `explored`.

        Example:
            >>> rec.recommend("u1", 5, exclude=["a1"]).columns
            ['item', 'score']
        """
        rules = checked(ListRules, only)
        with self._shared as bundle:
            return answers.recommend(bundle, self._query(user, context, at, history), rules, k, explore)

    def recommend_all(
        self,
        users: Iterable[Id] | None = None,
        k: int = 10,
        *,
        workers: int | None = None,
        ray_address: str | None = None,
        **options: Any,
    ) -> Iterator[pl.DataFrame]:
        """`recommend` for many users, a block at a time.

        Args:
            users: Their ids. By default, all that are known.
            k: How many items each gets.
            workers: Spread the users over this many Ray workers.
            ray_address: The Ray cluster. By default, one is started on this machine.
            **options: As for `recommend`.

        Returns:
            Blocks of `user`, `rank`, `item` and `score`.

        Example:
            >>> next(rec.recommend_all(["u1", "u2"], k=3)).shape
            (6, 4)
        """
        forks.refuse_if_forked()
        names = answers.known_users(self._shared.bundle) if users is None else as_ids(users)
        blocks = _in_blocks(names, k)
        no_rows = self._recommend_block([""], min(k, 0), **options)  # a bad option is refused here
        if not names:
            yield no_rows
        elif workers is None and ray_address is None:
            for block in blocks:
                yield self._recommend_block(block, k, **options)
        else:
            shared = self._shared
            options = self._options_for_workers(options)
            work = partial(Recommender._recommend_block, k=k, **options)
            job = BatchJob(Recommender, work, check_cluster(workers, ray_address), ray_address)
            yield from recommend_on_ray(shared.bundle, shared.unchanging(), blocks, job)

    def _recommend_block(
        self,
        users: list[str],
        k: int,
        explore: float = 0,
        history: History = None,
        context: Context = None,
        at: Moment | None = None,
        **only: Any,
    ) -> pl.DataFrame:
        rules = checked(ListRules, only)
        found = []
        for user in users:
            with self._shared as bundle:  # for one user at a time, so that nothing else waits long
                query = self._query(user, context, at, history)
                found.append(answers.best_items(bundle, query, rules, k, explore))
        return lists_table(users, found)

    def similar(
        self, item: Id | Iterable[Id], k: int = 10, *, context: Context = None, at: Moment | None = None, **only: Any
    ) -> pl.DataFrame:
        """The items on offer that go with an item or a basket: by what users did, and for a new item by content.

        Args:
            item: An id, or a basket of up to 1,000 in any order. At least one must be known.
            k: How many to return.
            context: As for `rank`.
            at: As for `rank`.
            **only: Rules, as for `recommend`.

        Returns:
            `item` and `score`, best first. A score says how close the tie is, and is no probability.

        Example:
            >>> rec.similar("a1", 3).shape, rec.similar(["a1", "a2"], 3, max_per={"author": 1}).shape
            ((3, 2), (3, 2))
        """
        rules = checked(ListRules, only)
        basket = item if isinstance(item, Iterable) and not isinstance(item, str) else [item]
        with self._shared as bundle:
            return surfaces.similar(bundle, self._query(None, context, at), basket, rules, k)

    def similar_all(
        self,
        items: Iterable[Id] | None = None,
        k: int = 10,
        *,
        context: Context = None,
        at: Moment | None = None,
        **only: Any,
    ) -> Iterator[pl.DataFrame]:
        """`similar` for each of many items, a block at a time.

        Args:
            items: Their ids. By default, all that are on offer.
            k: How many items each gets.
            context: As for `rank`.
            at: As for `rank`.
            **only: Rules, as for `recommend`.

        Returns:
            Blocks of `source`, `rank`, `item` and `score`.

        Example:
            >>> next(rec.similar_all(["a1", "a2"], k=3)).shape
            (6, 4)
        """
        rules = checked(ListRules, only)
        with self._shared as bundle:
            names = surfaces.items_on_offer(bundle, self._moment(at)) if items is None else as_ids(items)
        if not names:
            yield self._recommend_block([""], 0).rename({"user": "source"})
        for block in _in_blocks(names, k):
            found = []
            for item in block:
                with self._shared as bundle:
                    ranked = surfaces.related_items(bundle, self._query(None, context, at), [item], rules, k)
                    found.append(([bundle.catalogue.items.names[row] for row in ranked.items.tolist()], ranked))
            yield lists_table(block, found).rename({"user": "source"})

    def audience(self, item: Id, k: int = 100, *, context: Context = None, at: Moment | None = None) -> pl.DataFrame:
        """The users who are likeliest to come back soon and take to an item, among those who have not had it.

        Args:
            item: The item's id. It may have been added a moment ago.
            k: How many to return.
            context: As for `rank`.
            at: As for `rank`.

        Returns:
            `user` and `score`, best first. A score only orders the users.

        Example:
            >>> _ = rec.add_items({"item": "new", "title": "Inside the new night train"})
            >>> rec.audience("new", 5).columns
            ['user', 'score']
        """
        with self._shared as bundle:
            return surfaces.audience(bundle, self._query(None, context, at), item, k)

    def predict(self, pairs: Source, *, events: Source | None = None, distribution: bool = False) -> pl.DataFrame:
        """Score pairs of a user and an item: the chance of a like, or the expected rating.

        Args:
            pairs: A table of `user`, `item`, and perhaps `time` and context columns.
            events: Later events. Each pair is scored after those known strictly before its time, by a copy.
            distribution: For a rating model, also give a column such as `p_4.5` for each level.

        Returns:
            The rows given, in order, with a column `prediction`.

        Example:
            >>> rec.predict({"user": ["u1", "u2"], "item": ["a1", "a1"]}).columns
            ['user', 'item', 'prediction']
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
        """`predict` for files larger than memory.

        Args:
            pairs: As for `predict`.
            events: As for `predict`.
            distribution: As for `predict`.
            keep_events: Count the events for good, which saves copying the recommender. Not with a store.
            temp_dir: Where large files are sorted.

        Returns:
            The result of `predict`, in blocks.

        Example:
            >>> [len(block) for block in rec.predict_all({"user": ["u1", "u2"], "item": ["a1", "a1"]})]
            [2]
        """
        if distribution and (self._shared.bundle.rules.outcome != "rating" or events is not None):
            raise InputError("A distribution needs a rating model, and no events: observe them first.")
        forks.refuse_if_forked()
        # Events are replayed by a copy, and no table may grow while it is made.
        access = self._shared if events is None else self._shared.changing()
        with TempFolder(temp_dir) as temp:
            with self._backend.folding() if keep_events else access as bundle:
                asked = predictions.read_pairs(bundle, pairs, temp)
                later = None if events is None else predictions.later_events(bundle, events, temp)
                columns = {"prediction": bundle.predict(asked.rows, asked.name, later, in_place=keep_events)}
                if distribution:
                    columns |= predictions.distribution(bundle, asked)
            yield from spool.beside(asked.given, **columns)

    def explain(self, user: Id, item: Id, *, context: Context = None, at: Moment | None = None) -> pl.DataFrame:
        """Why an item scored above or below a typical candidate.

        For `lwa` the effects add up to the logit, and for ratings to the prediction. For the other models,
        each is how much lower the logit would be without that one reason.

        Args:
            user: The user's id.
            item: The item's id.
            context: As for `rank`.
            at: As for `rank`.

        Returns:
            `reason`, the past `item` that it is about, its `title`, and `effect`. The reasons for the item come
            first, then those against it, then what holds for any item.

        Example:
            >>> rec.explain("u1", "a1").columns
            ['reason', 'item', 'title', 'effect']
        """
        with self._shared as bundle:
            return answers.explain(bundle, self._query(user, context, at), item)

    def history(self, user: Id) -> pl.DataFrame:
        """The past items that the model holds for a user.

        Args:
            user: The user's id.

        Returns:
            `item`, `title`, and `label` or `rating`.

        Example:
            >>> rec.history("u1").columns
            ['item', 'title', 'label']
        """
        with self._shared as bundle:
            return answers.history(bundle, self._query(user, None, None))

    def knows(self, user: Id) -> bool:
        """Tell a known user from a cold start.

        Args:
            user: The user's id.

        Returns:
            Whether the user has had an event or been added, and has not been forgotten since.

        Example:
            >>> rec.knows("u1"), rec.knows("typo")
            (True, False)
        """
        return answers.knows(self._shared.bundle, user)

    def unknown(self, items: Iterable[Id]) -> list[str]:
        """Find the items that have never been added or shown.

        Args:
            items: Their ids.

        Returns:
            The unknown ones, in the order given.

        Example:
            >>> rec.unknown(["a1", "typo"])
            ['typo']
        """
        with self._shared as bundle:
            return answers.unknown(bundle, items)

    def titles(self, items: Iterable[Id]) -> list[str | None]:
        """Look up items' titles.

        Args:
            items: Their ids.

        Returns:
            Each title, "" if the item has none, and None if it is unknown.

        Example:
            >>> _ = rec.add_items({"item": "n1", "title": "A new story"})
            >>> rec.titles(["n1", "typo"])
            ['A new story', None]
        """
        with self._shared as bundle:
            return answers.titles(bundle, items)

    def describe(self) -> dict[str, Any]:
        """What the model is, what it was fitted on and what it holds now.

        Returns:
            What `dayzero inspect` prints.

        Example:
            >>> rec.describe()["events"]
            2000
        """
        with self._shared as bundle:
            return bundle.describe()

    def save(self, path: PathLike) -> None:
        """Write the model, its state and its catalogue to one file, atomically. Queries go on meanwhile.

        Args:
            path: The file. Only its owner may read a new one, as it holds users' histories.

        Example:
            >>> rec.save("feed.dz")
        """
        with self._shared.unchanging() as bundle:
            model_file.write(path, *bundle.pack())

    def __deepcopy__(self, memo: object) -> "Recommender":
        with self._shared.changing() as bundle:
            return Recommender(copy.deepcopy(bundle))

    def __repr__(self) -> str:
        template = "<Recommender {model}: {task}, {known_users:,} users, {live_items:,} live items>"
        return template.format(**self.describe())

    def _options_for_workers(self, options: dict[str, Any]) -> dict[str, Any]:
        """A worker gets the bundle as it would be saved, so it must be told what a store's clock adds."""
        bundle = self._shared.bundle
        options = dict(options)
        if (time := self._moment(options.get("at"))) != bundle.now():
            options["at"] = as_datetime(time)
        if (expiry := answers.expiry(bundle)) is not None:
            max_age = checked(ListRules, {"max_age": options.get("max_age")}).max_age
            options["max_age"] = expiry if max_age is None else min(max_age, expiry)
        return options

    def _writable(self) -> Backend:
        forks.refuse_if_forked()
        return self._backend

    def _moment(self, at: Moment | None) -> int:
        return self._backend.moment(None if at is None else moment(at, "at"))

    def _query(self, user: Id | None, context: Context, at: Moment | None, history: History = None) -> Query:
        return answers.query(self._shared.bundle, user, self._moment(at), context, history)


def _in_blocks(names: list[str], k: int) -> Iterator[list[str]]:
    size = max(_BLOCK_ROWS // max(k, 10), 1)
    return (names[start : start + size] for start in range(0, len(names), size))
