"""What a member of a blend is trained on, and what it is asked."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from dayzero.base.arrays import Floats, Rows, Times
from dayzero.base.log import Tokens
from dayzero.models.ratings.scale import Scale
from dayzero.models.ratings.table import Bins, Ratings, find_periods, periods
from dayzero.runtime.checkpoints import StageArrays


class Steps(Protocol):
    """Counts a run's passes or sweeps. Given all that they change, it leaves out those that a checkpoint holds."""

    def __call__(self, total: int, changed: tuple[StageArrays, np.random.Generator] | None = None) -> Iterator[int]: ...


class Training(NamedTuple):
    ratings: Ratings
    tokens: Tokens
    """One row for each item that the fitted tables cover."""
    vocabulary: int
    scale: Scale

    @property
    def items(self) -> int:
        return len(self.tokens.index)


class Asked(NamedTuple):
    """Queries, with all that their users have rated. Users are renumbered from 0, as in `history`."""

    history: Ratings
    fitted: Floats
    """For each rating in the history, the value that the weights were fitted on, or NaN."""
    rows: Rows
    """Each user's row in the model."""
    user: Rows
    item: Rows
    time: Times
    frequency: Bins
    tokens: Tokens
    """The features of the whole catalogue."""

    def rated(self) -> "Asked":
        """Without contest pairs."""
        keep = ~np.isnan(self.history.value)
        return self._replace(history=self.history.where(keep), fitted=self.fitted[keep])

    def periods(self, width: int) -> tuple[Rows, Rows]:
        """The user's period, such as the day, of each rating in the history and of each query."""
        past = self.history
        slot = periods(past.user, past.time, width)
        return slot, find_periods(past, slot, self.user, self.time, width)


class Member(Protocol):
    """Frozen weights in a named tuple. New ratings are folded in from the history at each request."""

    def predict(self, asked: Asked) -> Floats: ...

    def forget(self, user: int) -> None:
        """Erase any weights that belong to this user."""
