"""`boost`: order some kinds of item as if they scored higher, or lower."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.catalogue.catalogue import Catalogue


class Boost:
    def __init__(self, catalogue: Catalogue, where: Mapping[str, Any], factor: float) -> None:
        self._conditions = catalogue.conditions
        self._kind = catalogue.conditions.read(where)
        self._factor = np.float32(factor)

    def favours(self, rows: Rows) -> Array:
        """Whether each item gains on the others: it is of the kind, or with a factor below 1, it is not."""
        matches = self._conditions.met(self._kind, rows)
        return matches if self._factor >= 1 else ~matches

    def applied(self, rows: Rows, scores: Floats) -> Floats:
        """A rating may be negative, and is then divided, so that a factor above 1 always helps."""
        boosted = np.where(scores < 0, scores / self._factor, scores * self._factor)
        return np.where(self._conditions.met(self._kind, rows), boosted, scores)
