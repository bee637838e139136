"""Batch `recommend` on Ray: each worker holds a copy of the model, and takes users a block at a time."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import polars as pl

from dayzero.bundle import ModelBundle
from dayzero.errors import ClusterError
from dayzero.runtime.cluster import RESTARTS, cluster
from dayzero.runtime.temporary import TempFolder


class _Replica:
    _recommender: Any = None

    def recommend(self, model: list[Any], users: list[str], k: int, options: dict[str, Any]) -> pl.DataFrame:
        """Every call names the model, by a reference in a list, so that a restarted worker can fetch it again."""
        if self._recommender is None:
            import ray

            from dayzero.api.recommender import Recommender

            ((metadata, arrays),) = ray.get(model)
            writable = {name: array.copy() for name, array in arrays.items()}
            self._recommender = Recommender(ModelBundle.unpack(metadata, writable))
        return pl.concat(self._recommender.recommend_all(users, k, **options))


def recommend_on_ray(
    bundle: ModelBundle,
    lock: AbstractContextManager[Any],
    blocks: Iterable[list[str]],
    k: int,
    options: dict[str, Any],
    workers: int,
    address: str | None,
) -> Iterator[pl.DataFrame]:
    """The blocks' results in order. A worker that dies is started again, and its block is done again."""
    with TempFolder() as temp, cluster(workers, address, temp) as ray:
        with lock:
            model = ray.put(bundle.pack())
        replica = ray.remote(num_cpus=1, max_restarts=RESTARTS, max_task_retries=RESTARTS)(_Replica)
        pool = ray.util.ActorPool([replica.remote() for _ in range(workers)])
        try:
            yield from pool.map(lambda worker, users: worker.recommend.remote([model], users, k, options), blocks)
        except ray.exceptions.RayError as error:
            raise ClusterError(f"Ray's workers could not finish: {error}") from None
