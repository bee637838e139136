"""Retrieval for an engagement model: every allowed item of a small catalogue, or a shortlist of a large one."""

from collections.abc import Callable
from typing import NamedTuple

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.models.engagement.shortlist import OfItems
from dayzero.models.interface import Allowed


class ShortlistScorer(NamedTuple):
    """Implements `Scorer`."""

    search: Callable[[Array, int, OfItems], Rows]
    """Given a mask of the allowed items, k and `logits`."""
    logits: OfItems
    """What the shortlist imitates."""
    link: Callable[[Floats], Floats] = lambda logits: logits
    """From logits to scores."""

    def retrieve(self, allowed: Allowed, k: int) -> Rows:
        return self.search(allowed.mask(), k, self.logits)

    def score(self, items: Rows) -> Floats:
        return self.link(self.logits(items))
