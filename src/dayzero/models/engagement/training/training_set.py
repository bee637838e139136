"""Training rows: each example with what State knew at its moment, in blocks that each fit in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows, each_array
from dayzero.models.engagement.network.network import Scalers
from dayzero.models.engagement.state.features import StateFeatures
from dayzero.models.neural.bags import Bag
from dayzero.models.neural.scaler import SAMPLE_ROWS
from dayzero.models.neural.schedule import LazyBlock


class TrainingRows(NamedTuple):
    """One block, in time order."""

    user: Rows
    item: Rows
    context: Bag
    features: StateFeatures
    label: Floats
    offset: Floats
    """Added to the logit in training alone. It undoes the bias of having sampled the negatives."""

    def take(self, rows: Array | slice) -> "TrainingRows":
        return each_array(lambda array: array[rows], self)


@dataclass(frozen=True)
class TrainingSet:
    older: Sequence[LazyBlock]
    latest: Sequence[LazyBlock]
    """The rows that decide when to stop."""
    item_tokens: Bag
    user_tokens: Bag
    scalers: Scalers

    @property
    def older_rows(self) -> int:
        return sum(block.rows for block in self.older)

    @classmethod
    def in_memory(cls, rows: TrainingRows, older: int, item_tokens: Bag, user_tokens: Bag) -> Self:
        size = len(rows.label)
        sample = rows.take(slice(None, None, sample_stride(size))).features
        return cls(
            older=[LazyBlock.of(rows.take(slice(older)), older)],
            latest=[LazyBlock.of(rows.take(slice(older, None)), size - older)],
            item_tokens=item_tokens,
            user_tokens=user_tokens,
            scalers=Scalers.fit(sample.user, sample.pair),
        )


def sample_stride(rows: int) -> int:
    """The scalers are fitted on every so many rows."""
    return max(rows // SAMPLE_ROWS, 1)


def shuffled_in_runs(users: Rows, run: int, random: np.random.Generator) -> Array:
    """Row numbers in random order, but with runs of one user's consecutive rows kept together.

    Such rows share nearly all their history, so a batch holds a few distinct items a row, not 2k.
    """
    by_user = np.argsort(users, kind="stable")
    starts = np.arange(-random.integers(run), len(users), run)
    positions = (random.permutation(starts)[:, None] + np.arange(run)).ravel()
    return by_user[positions[(positions >= 0) & (positions < len(users))]]
