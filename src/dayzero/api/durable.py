"""A Recommender whose every change is first committed to a store."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Self

import polars as pl

from dayzero.api.browsing import Browser
from dayzero.api.pages import next_page
from dayzero.api.recommender import Id, Recommender
from dayzero.base.files import PathLike
from dayzero.base.settings import checked
from dayzero.bundle import answers
from dayzero.data.tables import Source
from dayzero.data.values import as_ids
from dayzero.runtime import forks
from dayzero.store.replica import LiveSettings, Receipt, Replica, Status


class DurableRecommender(Recommender):
    """From `dayzero.load(path, store=...)`. A call returns only once its change is committed.

    A background thread follows other writers, closes impressions and takes snapshots.
    The default moment of a query is the clock, and one in the past is moved forward.

    Args:
        path: The model file.
        store: An SQLite file or a PostgreSQL URL.
        warm: Load the kernels now, so that no request waits for them.
        replaces: The recommender that it is to take over from. A model of another kind or catalogue is then refused.
        **settings: `label_window`, how long an impression waits for a like; `expire_after`, the age past which
            items are not offered; `idle_after`, the time without events after which a user leaves memory;
            `snapshot_every`, the number of records between snapshots; and `force`, to take a model file that a
            swap has refused.

    Example:
        >>> rec.save("feed.dz")
        >>> with dz.load("feed.dz", store="feed.db") as durable:
        ...     _ = durable.observe({"user": "ana", "item": "a1", "label": 1})
        >>> with dz.load("feed.dz", store="feed.db") as restarted:
        ...     restarted.history("ana")["item"].to_list()
        ['a1']
    """

    def __init__(
        self, path: PathLike, store: PathLike, warm: bool = False, replaces: Self | None = None, **settings: Any
    ) -> None:
        forks.note_process()
        forks.refuse_if_forked()
        predecessor = None if replaces is None else replaces._replica.shared.bundle
        self._replica: Replica = Replica(path, store, checked(LiveSettings, settings), warm, predecessor)
        super().__init__(self._replica)
        self.browser = Browser(self._replica)

    def recommend(
        self, user: Id | None = None, k: int = 10, *, show: bool = False, experiment: str | None = None, **options: Any
    ) -> pl.DataFrame:
        """The best items on offer that the user has not seen, perhaps as the next page of a feed.

        Args:
            user: The user's id.
            k: How many to return.
            show: Leave out what any replica has just shown this user, and commit the list as impressions.
                For a rating model, the list is only held back.
            experiment: A label for those impressions.
            **options: As for `Recommender.recommend`.

        Returns:
            `item` and `score`. With `show`, also `impression`: the `id` to give the event that answers it.

        Example:
            >>> rec.save("feed.dz")
            >>> with dz.load("feed.dz", store="feed.db") as durable:
            ...     pages = [durable.recommend("ana", 5, show=True) for _ in range(2)]
            >>> len({*pages[0]["item"], *pages[1]["item"]})
            10
        """
        if not show and experiment is None:
            return super().recommend(user, k, **options)
        return next_page(self._replica, partial(super().recommend, user, k), user, options, show, experiment)

    def rank(
        self,
        user: Id | None,
        items: Iterable[Id],
        *,
        show: bool = False,
        experiment: str | None = None,
        **options: Any,
    ) -> pl.DataFrame:
        """Score candidates and order them, perhaps as the next page of a feed.

        Args:
            user: The user's id.
            items: The candidates' ids.
            show: As for `recommend`. Give `k` too, as all that is returned counts as shown.
            experiment: As for `recommend`.
            **options: As for `Recommender.rank`.

        Returns:
            `item` and `score`, and with `show`, `impression`.

        Example:
            >>> rec.save("feed.dz")
            >>> with dz.load("feed.dz", store="feed.db") as durable:
            ...     [len(durable.rank("ana", ["a1", "a2", "a3"], k=2, show=True)) for _ in range(3)]
            [2, 1, 0]
        """
        if not show and experiment is None:
            return super().rank(user, items, **options)
        return next_page(self._replica, partial(super().rank, user, as_ids(items)), user, options, show, experiment)

    def record(self, events: Source) -> Receipt:
        """Commit events, all or none, and count them at once.

        Args:
            events: As for `observe`, perhaps with a column `id`. An event that has come before with its id is ignored.

        Returns:
            How many were `stored`, and how many were `repeated`.

        Example:
            >>> rec.save("feed.dz")
            >>> like = {"id": "e1", "user": "ana", "item": "a1", "label": 1}
            >>> with dz.load("feed.dz", store="feed.db") as durable:
            ...     durable.record([like, like])
            Receipt(stored=1, repeated=1)
        """
        forks.refuse_if_forked()
        return self._replica.record(events)

    def show(self, shown: Source, experiment: str | None = None) -> Receipt:
        """Commit impressions whose outcome is not known yet. Each becomes a skip unless a like comes in time.

        Args:
            shown: A table of `user`, `item`, and perhaps `id`, `time`, `position` and context columns.
            experiment: A label for `live_report` to compare by. The model's version is always kept.

        Returns:
            How many were `stored`, and how many were `repeated`.

        Example:
            >>> rec.save("feed.dz")
            >>> with dz.load("feed.dz", store="feed.db") as durable:
            ...     durable.show({"id": "s1", "user": "ana", "item": "a1"})
            Receipt(stored=1, repeated=0)
        """
        forks.refuse_if_forked()
        return self._replica.show(shown, experiment)

    def sync(self) -> None:
        """Fold all that others have committed, without waiting for the next poll.

        Example:
            >>> rec.save("feed.dz")
            >>> with dz.load("feed.dz", store="feed.db") as one, dz.load("feed.dz", store="feed.db") as other:
            ...     _ = one.observe({"user": "ana", "item": "a1", "label": 1})
            ...     other.sync()
            ...     len(other.history("ana"))
            1
        """
        forks.refuse_if_forked()
        self._replica.follower.follow()

    def snapshot(self) -> None:
        """Keep State in the store now, so that the next start replays only later records. Queries go on meanwhile.

        Example:
            >>> rec.save("feed.dz")
            >>> with dz.load("feed.dz", store="feed.db") as durable:
            ...     durable.snapshot()
        """
        forks.refuse_if_forked()
        self._replica.follower.snapshot()

    def status(self) -> Status:
        """How the recommender and its store are doing. It never waits.

        Returns:
            `store_name`; `store_up`, whether writes succeed; `position`, the last record folded;
            `snapshot_position`, from where a restart would replay; `live_items`; `events`;
            `unlisted_events`; and `drift`.

        Example:
            >>> rec.save("feed.dz")
            >>> with dz.load("feed.dz", store="feed.db") as durable:
            ...     durable.status().store_up
            True
        """
        return self._replica.status()

    def hand_over(self, successor: "DurableRecommender", switch: Callable[[], object]) -> None:
        """Let another model on the same store take over, with no gap in which an acknowledged write is missing.

        Args:
            successor: The recommender that takes over.
            switch: Sends queries to it. It is called once the successor has folded all that this one has.

        Example:
            >>> rec.save("feed.dz")
            >>> with dz.load("feed.dz", store="feed.db") as old, dz.load("feed.dz", store="feed.db") as new:
            ...     old.hand_over(new, lambda: print("switched"))
            switched
        """
        with self._replica.follower.paused():
            successor.sync()
            switch()

    def without_waiting(self) -> AbstractContextManager[bool]:
        """For queries on an event loop, which must not block.

        Returns:
            A context manager that gives whether queries can be made at once. If so, that holds until the block ends.

        Example:
            >>> rec.save("feed.dz")
            >>> with dz.load("feed.dz", store="feed.db") as durable, durable.without_waiting() as is_free:
            ...     is_free
            True
        """
        return self._shared.if_free()

    def check_context(self, names: Mapping[str, Any]) -> None:
        """Refuse a context that the model lacks, which `record` would pass over as an unused column.

        Args:
            names: Its keys are the names of context columns.

        Example:
            >>> rec.save("feed.dz")
            >>> with dz.load("feed.dz", store="feed.db") as durable:
            ...     durable.check_context({"place": "top"})
            Traceback (most recent call last):
            dayzero.errors.InputError: "place" is not a context of this model. It has: none.
        """
        answers.check_context(self._shared.bundle, names)

    def filter_hints(self, where: Mapping[str, Any]) -> list[str]:
        """Explain why a filter may leave a list empty.

        Args:
            where: As for `recommend`.

        Returns:
            A sentence for each column in which no item has a value that was asked for.

        Example:
            >>> rec.save("feed.dz")
            >>> with dz.load("feed.dz", store="feed.db") as durable:
            ...     len(durable.filter_hints({"author": "nobody"}))
            1
        """
        with self._shared as bundle:
            return answers.filter_hints(bundle, where)

    def close(self, snapshot: bool = True) -> None:
        """Stop following the store. Leaving a `with` block does this.

        Args:
            snapshot: Leave a snapshot, so that the next start is quick.

        Example:
            >>> rec.save("feed.dz")
            >>> dz.load("feed.dz", store="feed.db").close()
        """
        forks.refuse_if_forked()
        self._replica.close(snapshot)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *problem: object) -> None:
        self.close()
