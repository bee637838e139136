"""What passes between a Recommender, which speaks in ids and tables, and a model, which speaks in arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from dayzero.arrays import Array, Floats, Rows, Times

MINUTE = 60_000_000
"""Times are in microseconds."""
DAY = 24 * 60 * MINUTE
NEVER = int(np.iinfo(np.int64).min) // 2
"""A time before all others. Halved, so that subtracting it cannot overflow."""

Progress = Callable[[str, int, int], None]
"""Told the stage, the steps done and the steps in all."""


class Tokens(NamedTuple):
    """The features of n rows as weighted tokens. Each array is [n, width], and padding has weight 0."""

    key: NDArray[np.uint32]
    """A hash of the column and the value, so that a token first met after `fit` still has a name."""
    index: Rows  # type: ignore[assignment]
    """The token's row in the fitted vocabulary, or 0."""
    weight: Floats

    @classmethod
    def blank(cls, rows: int, width: int = 0) -> Self:
        shape = (rows, width)
        return cls(np.zeros(shape, np.uint32), np.zeros(shape, np.int32), np.zeros(shape, np.float32))

    def take(self, rows: Array | slice) -> "Tokens":
        return Tokens(self.key[rows], self.index[rows], self.weight[rows])


class Queries(NamedTuple):
    """Pairs to score, each at its own moment. Pairs that share a user, moment and context may give them once."""

    user: Rows
    item: Rows
    time: Times
    context: Tokens

    def take(self, rows: Array | slice) -> "Queries":
        if len(self.user) < len(self.item):
            return self._replace(item=self.item[rows])
        return Queries(self.user[rows], self.item[rows], self.time[rows], self.context.take(rows))


class Log(NamedTuple):
    """Events in the order in which they are folded. `value` is the label or the rating."""

    user: Rows
    item: Rows
    time: Times
    known_at: Times
    value: Floats
    context: Tokens

    def take(self, rows: Array | slice) -> "Log":
        user, item, time, context = self.queries().take(rows)
        return Log(user, item, time, self.known_at[rows], self.value[rows], context)

    def queries(self) -> Queries:
        return Queries(self.user, self.item, self.time, self.context)


class Reason(NamedTuple):
    reason: str
    item: int
    """The row of the past item that it is about, or 0."""
    effect: float


class Engine(Protocol):
    """Fitted weights together with the state that they read."""

    def resize(self, users: int, items: int) -> None:
        """Make room for this many user and item rows. New rows start blank."""

    def set_items(self, rows: Rows, tokens: Tokens, published: Times) -> None:
        """Give items their features and publication times (`NEVER` where unknown)."""

    def set_users(self, rows: Rows, tokens: Tokens) -> None: ...

    def check(self, values: Floats) -> int | None:
        """The position of the first value that the model cannot take, if there is one."""

    def update(self, log: Log) -> None: ...

    def score(self, queries: Queries) -> Floats: ...

    def replay(self, log: Log, queries: Queries) -> Floats:
        """Fold the log, and score each query (in time order) after the events known strictly before it."""

    def search(self, asker: Queries, allowed: Array, k: int) -> tuple[Rows, Floats]:
        """Allowed items that include one user's best k, in row order, with their scores."""

    def explain(self, query: Queries) -> list[Reason]:
        """What moved one query's score."""

    def embed(self, rows: Rows) -> Floats:
        """A vector for each item, of width 0 if the model has none."""

    def history(self, user: int, time: int) -> tuple[Rows, Floats]:
        """The items that stand for a user's past, and the user's label or rating for each."""

    def release(self, rows: Rows) -> Rows:
        """Blank those of these item rows that nothing refers to any more, and return them for reuse."""

    def forget(self, user: int) -> None: ...

    def describe(self) -> dict[str, Any]: ...

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Everything that `unpack` needs, as JSON and arrays."""

    @classmethod
    def unpack(cls, facts: dict[str, Any], arrays: dict[str, Array]) -> Self: ...
