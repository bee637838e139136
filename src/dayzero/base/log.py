"""Events, queries and features as arrays: what passes between a catalogue and a model."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dayzero.base.arrays import Array, Floats, Rows, Times, each_array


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


NO_ROWS: Rows = np.zeros(0, np.int32)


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

    def query(self, row: int) -> "Query":
        return Query(int(self.user[row]), int(self.time[row]), self.context.take(slice(row, row + 1)))


class Query(NamedTuple):
    """One user at one moment, for whom many items are scored."""

    user: int
    time: int
    context: Tokens
    history: Rows = NO_ROWS
    """Items that the user has just chosen and that State does not hold, oldest first."""

    def pairs(self, items: Rows) -> Queries:
        return Queries(np.array([self.user], np.int32), items, np.array([self.time], np.int64), self.context)


class Log(NamedTuple):
    """Events in the order in which they are folded. `value` is the label or the rating."""

    user: Rows
    item: Rows
    time: Times
    known_at: Times
    value: Floats
    context: Tokens
    type: NDArray[np.uint32]
    """The key of each action's type, or 0 where it has none."""

    @classmethod
    def plain(cls, user: Rows, item: Rows, time: Times, value: Floats) -> Self:
        """Events that were known at once, with no context and no type."""
        return cls(user, item, time, time, value, Tokens.blank(len(user)), np.zeros(len(user), np.uint32))

    def take(self, rows: Array | slice) -> "Log":
        return each_array(lambda column: column[rows], self)

    def queries(self) -> Queries:
        return Queries(self.user, self.item, self.time, self.context)


class NamedLog(NamedTuple):
    """The same with ids, before a catalogue has given them rows."""

    user: list[str]
    item: list[str]
    time: Times
    known_at: Times
    value: Floats
    context: Tokens
    type: NDArray[np.uint32]

    def take(self, rows: Array) -> "NamedLog":
        places = rows.tolist()
        return NamedLog(
            user=[self.user[place] for place in places],
            item=[self.item[place] for place in places],
            time=self.time[rows],
            known_at=self.known_at[rows],
            value=self.value[rows],
            context=self.context.take(rows),
            type=self.type[rows],
        )

    def in_order(self) -> "NamedLog":
        """As they became known. Ties keep their order."""
        if len(self.user) == 1 or (self.known_at[:-1] <= self.known_at[1:]).all():
            return self
        return self.take(self.known_at.argsort(kind="stable"))

    def numbered(self, user: Rows, item: Rows) -> Log:
        return Log(user, item, self.time, self.known_at, self.value, self.context, self.type)
