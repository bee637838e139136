"""Who would take to an item: how likely each user is to come back, times how well it suits them if they do."""

from collections.abc import Callable, Iterator

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.log import Queries, Query


class WeightedAudience:
    """Implements `Audience`."""

    def __init__(self, activity: Floats, interest: Callable[[Rows], Floats], promise: Floats | None = None) -> None:
        """`activity` has a value for every user. So has `promise`, a cheap guess at the score, if there is one."""
        self._activity = activity
        self._interest = interest
        self._promise = activity if promise is None else promise

    def retrieve(self, count: int) -> Iterator[int]:
        promise = self._promise
        first = highest(promise, 2 * count)
        yield from first[np.lexsort((first, -promise[first]))].tolist()
        everyone = np.argsort(-promise, kind="stable")
        yield from everyone[~np.isin(everyone, first)].tolist()

    def score(self, users: Rows) -> Floats:
        return (self._activity[users] * self._interest(users)).astype(np.float32)


def return_chance(visits: Array) -> Floats:
    """The chance of at least one visit, where this many are expected."""
    return (-np.expm1(-visits)).astype(np.float32)


def pairs_with(query: Query, item: int, users: Rows) -> Queries:
    """Each of these users with the item, at the query's moment and in its context."""
    context = query.context.take(np.zeros(len(users), np.intp))
    return Queries(users, np.full(len(users), item, np.int32), np.full(len(users), query.time), context)


def highest(values: Array, count: int) -> Rows:
    """The positions of the highest values, in no order."""
    if len(values) <= count:
        return np.arange(len(values), dtype=np.int32)
    return np.argpartition(-values, count)[:count].astype(np.int32)
