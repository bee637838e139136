"""Training rows: each impression with what State knew at its moment, in blocks that each fit in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows, each_array
from dayzero.models.engagement.state.tables import StateFeatures
from dayzero.models.neural.bags import Bag
from dayzero.models.neural.scaler import FeatureScaler
from dayzero.models.neural.schedule import LazyBlock

SCALE_SAMPLE = 50_000  # rows


class Block(NamedTuple):
    """Rows in time order."""

    user: Rows
    item: Rows
    context: Bag
    reading: StateFeatures
    label: Floats
    offset: Floats
    """Added to the logit in training alone. It undoes the bias of having sampled the negatives."""

    def take(self, rows: Array | slice) -> "Block":
        return each_array(lambda array: array[rows], self)

    def shuffled(self, run: int, random: np.random.Generator) -> Array:
        """The rows in random order, but with runs of one user's consecutive rows kept together.

        Such rows share nearly all their history, so a batch holds a few distinct items a row, not 2k.
        """
        by_user = np.argsort(self.user, kind="stable")
        starts = np.arange(-random.integers(run), len(by_user), run)
        positions = (random.permutation(starts)[:, None] + np.arange(run)).ravel()
        return by_user[positions[(positions >= 0) & (positions < len(by_user))]]


@dataclass(frozen=True)
class TrainingSet:
    older: Sequence[LazyBlock]
    latest: Sequence[LazyBlock]
    """The rows that decide when to stop."""
    items: Bag
    users: Bag
    """Tokens by row."""
    scales: tuple[FeatureScaler, FeatureScaler]
    """Of the user's signals, and of the pair's."""

    @classmethod
    def in_memory(cls, block: Block, older: int, items: Bag, users: Bag) -> Self:
        _, user, pair = block.take(slice(None, None, max(len(block.label) // SCALE_SAMPLE, 1))).reading
        before = LazyBlock.of(block.take(slice(older)), older)
        after = LazyBlock.of(block.take(slice(older, None)), len(block.label) - older)
        return cls([before], [after], items, users, (FeatureScaler.fit(user), FeatureScaler.fit(pair)))
