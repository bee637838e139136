"""Lists for many users: as one table, and on Ray, where each worker holds a copy of the model."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from dayzero.bundle import ModelBundle
from dayzero.errors import ClusterError
from dayzero.ranking.lists import RankedList
from dayzero.runtime.cluster import RESTARTS, cluster
from dayzero.runtime.temporary import TempFolder


def lists_table(users: list[str], found: list[tuple[list[str], RankedList]]) -> pl.DataFrame:
    """From each user's item ids and list: `user`, `rank`, `item`, `score`, and `explored` if the lists have it."""
    lengths = [len(items) for items, _ in found]
    lists = [ranked for _, ranked in found]
    table = pl.DataFrame(
        [
            pl.Series("user", users, pl.String).gather(np.repeat(np.arange(len(users)), lengths)),
            pl.Series("rank", np.concatenate([np.arange(1, length + 1) for length in lengths]), pl.UInt32),
            pl.Series("item", [item for items, _ in found for item in items], pl.String),
            pl.Series("score", np.concatenate([ranked.scores for ranked in lists])),
        ]
    )
    explored = [ranked.explored for ranked in lists if ranked.explored is not None]
    return table.with_columns(explored=np.concatenate(explored)) if explored else table


class BatchJob(NamedTuple):
    open_recommender: Callable[[ModelBundle], Any]
    recommend: Callable[[Any, list[str]], pl.DataFrame]
    """Given that recommender and a block of users."""
    workers: int
    address: str | None


class _BatchWorker:
    _recommender: Any = None

    def recommend(self, model: list[Any], job: BatchJob, users: list[str]) -> pl.DataFrame:
        """Every call names the model, by a reference in a list, so that a restarted worker can fetch it again."""
        if self._recommender is None:
            import ray

            ((metadata, arrays),) = ray.get(model)
            writable = {name: array.copy() for name, array in arrays.items()}
            self._recommender = job.open_recommender(ModelBundle.unpack(metadata, writable))
        return job.recommend(self._recommender, users)


def recommend_on_ray(
    bundle: ModelBundle, unchanging: AbstractContextManager[Any], blocks: Iterable[list[str]], job: BatchJob
) -> Iterator[pl.DataFrame]:
    """The blocks' results in order. A worker that dies is started again, and its block is done again."""
    with TempFolder() as temp, cluster(job.workers, job.address, temp) as ray:
        with unchanging:
            model = ray.put(bundle.pack())
        # One lost host can use up several tries of a block, so only the restarts are limited.
        replica = ray.remote(num_cpus=1, max_restarts=RESTARTS, max_task_retries=-1)(_BatchWorker)
        pool = ray.util.ActorPool([replica.remote() for _ in range(job.workers)])
        try:
            yield from pool.map(lambda worker, users: worker.recommend.remote([model], job, users), blocks)
        except ray.exceptions.RayError as error:
            raise ClusterError(f"Ray's workers could not finish: {error}") from None
