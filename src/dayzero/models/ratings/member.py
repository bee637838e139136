"""What a member of an ensemble is trained on, and what it is asked."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np

from dayzero.base.arrays import Arrays, Floats, Metadata, Packed, Rows, Times
from dayzero.base.log import Tokens
from dayzero.models.ratings.scale import RatingScale
from dayzero.models.ratings.table import Bins, RatingTable, find_periods, periods
from dayzero.runtime.checkpoints import StageArrays


class StepCounter(Protocol):
    """Counts passes or sweeps. Given all that they change, it leaves out those that a checkpoint holds."""

    def __call__(self, total: int, changed: tuple[StageArrays, np.random.Generator] | None = None) -> Iterator[int]: ...


class RatingData(NamedTuple):
    """What a member is trained on."""

    ratings: RatingTable
    tokens: Tokens
    """One row for each item that the fitted tables cover."""
    vocabulary: int
    scale: RatingScale

    @property
    def items(self) -> int:
        return len(self.tokens.index)


@dataclass(frozen=True)
class RatingRequests:
    """Each request is one user at one moment. Users are renumbered from 0, as in `history`."""

    user: Rows
    time: Times
    frequency: Bins
    history: RatingTable
    """All that these users have rated."""
    fitted_value: Floats
    """For each rating in the history, the value that the weights were fitted on, or NaN."""
    user_rows: Rows
    """Each user's row in the model."""
    tokens: Tokens
    """The features of the whole catalogue."""

    @property
    def rated(self) -> "RatingRequests":
        """Without contest pairs."""
        return self._without_contest_pairs or self

    @cached_property
    def _without_contest_pairs(self) -> "RatingRequests | None":
        """None where there are none, as caching `self` would keep its arrays until a collection."""
        keep = ~np.isnan(self.history.value)
        if keep.all():
            return None
        return replace(self, history=self.history.where(keep), fitted_value=self.fitted_value[keep])

    def periods(self, width: int) -> tuple[Rows, Rows]:
        """The user's period, such as the day, of each rating in the history and of each request."""
        if width not in self._periods:
            history = self.history
            period = periods(history.user, history.time, width)
            found = find_periods(history.start, history.time, period, self.user, self.time, width)
            self._periods[width] = (period, found)
        return self._periods[width]

    @cached_property
    def _periods(self) -> dict[int, tuple[Rows, Rows]]:
        """By width, as every member asks for the days."""
        return {}


class RatingPredictor(Protocol):
    """Weights with some requests' histories folded in, so that each further item costs little."""

    def predict(self, request: Rows, item: Rows) -> Floats:
        """The expected rating of each item, for the request at that position. Grouped by user."""


class EnsembleMember(Protocol):
    """Frozen weights. Ratings that arrive later act through `fold_in`."""

    def fold_in(self, requests: RatingRequests) -> RatingPredictor: ...

    def forget(self, user: int) -> None:
        """Erase any weights that belong to this user."""

    def pack(self) -> Packed: ...

    @classmethod
    def unpack(cls, metadata: Metadata, arrays: Arrays, scale: RatingScale) -> Self: ...
