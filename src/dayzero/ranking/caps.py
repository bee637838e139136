"""`max_per`: no more than so many items of a list share a category or a tag."""

from collections.abc import Callable, Mapping

import numpy as np

from dayzero.base.arrays import Array, Rows
from dayzero.base.kernels import kernel
from dayzero.catalogue.catalogue import Catalogue
from dayzero.ranking.key_numbers import key_numbers

_NO_CAP = np.iinfo(np.int32).max


class Caps:
    """An item counts towards each of its tags. One with no value in a column is not capped by it."""

    def __init__(self, catalogue: Catalogue, max_per: Mapping[str, int]) -> None:
        self._facets = catalogue.item_metadata.facets
        self._is_empty = not max_per
        self._caps = np.full(len(catalogue.features["item"].columns), _NO_CAP, np.int32)
        for name, cap in max_per.items():
            self._caps[catalogue.conditions.facet_place(name)] = cap

    def fitting(self, listed: Rows, candidates: Rows, count: int) -> Array:
        """The positions of the first `count` candidates that can all join the items listed."""
        if self._is_empty:
            return np.arange(min(count, len(candidates)))
        rows = np.concatenate([listed, candidates])
        return _within_caps(*self._facets.of(rows), self._caps, len(listed), count)

    def room_after(self, listed: Rows) -> Callable[[Rows], Array]:
        """A test of whether each of some items could join those listed."""
        held = self._facets.of(listed)
        keys, firsts, counts = np.unique(held.keys, return_index=True, return_counts=True)
        full = keys[counts >= self._caps[held.columns[firsts]]]
        return lambda rows: ~self._facets.has_any(rows, full)


@kernel
def _within_caps(starts: Array, keys: Array, columns: Array, caps: Rows, listed: int, count: int) -> Array:
    """The first `listed` items are known to fit. Positions count from the one after them."""
    values = key_numbers(keys)
    uses = np.zeros(len(keys), np.int32)
    taken = np.empty(min(count, len(starts)), np.int64)
    size = 0
    for item in range(len(starts) - 1):
        if size == count:
            break
        fits = True
        for place in range(starts[item], starts[item + 1]):
            fits &= uses[values[place]] < caps[columns[place]]
        if not fits:
            continue
        for place in range(starts[item], starts[item + 1]):
            uses[values[place]] += 1
        if item >= listed:
            taken[size] = item - listed
            size += 1
    return taken[:size]
