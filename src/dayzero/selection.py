"""Which items `recommend` may choose from, and the order in which results are given."""

import operator
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import polars as pl
import pydantic

from dayzero.arrays import Array, Floats, Rows, kernel
from dayzero.catalogue import Catalogue
from dayzero.data.values import as_ids
from dayzero.errors import InputError
from dayzero.settings import Duration, Settings, microseconds

COLD_BELOW = 5
"""An item with fewer events than this is cold: it may be explored, and it counts in cold AUROC."""


class Filter(Settings):
    where: dict[str, Any] = {}  # noqa: RUF012
    """Category or tags columns, each with a value or a list of which an item must have one."""
    max_age: Duration | None = None
    """Leave out items that were published, added or first shown longer ago than this."""
    exclude: Annotated[list[str], pydantic.BeforeValidator(as_ids)] = []  # noqa: RUF012
    """Items to leave out."""

    def allowed(self, catalogue: Catalogue, user: int, now: int) -> Array:
        allowed = catalogue.unseen(user)
        allowed[catalogue.items.find(self.exclude)] = False
        if self.where:
            allowed &= catalogue.listings.having(self.where, catalogue.features["item"])
        if self.max_age is not None:
            allowed &= catalogue.listings.born[: len(allowed)] >= now - microseconds(self.max_age)
        return allowed


def explored(rows: Rows, allowed: Array, events: Array, share: float) -> tuple[Rows, Array]:
    """The list with each place given to a random new item with chance `share`, and which places those are."""
    if not 0 <= share <= 1:
        raise InputError(f"explore is {share}. It is a share, from 0 to 1.")
    random, new = np.random.default_rng(), allowed & (events[: len(allowed)] < COLD_BELOW)
    new[rows] = False
    moved = random.random(len(rows)) < share
    moved &= moved.cumsum() <= new.sum()
    mixed = np.empty_like(rows)
    mixed[moved], mixed[~moved] = random.choice(np.flatnonzero(new), moved.sum(), replace=False), rows[: (~moved).sum()]
    return mixed, moved


def best(scores: Floats, k: int) -> Array:
    """The positions of the k highest scores, best first. Ties keep their order."""
    if k < 0:
        raise InputError(f"k is {k}. It cannot be negative.")
    keys = _sort_keys(scores)
    keys.sort()
    return keys[:k] & 0xFFFFFFFF


@kernel
def _sort_keys(scores: Floats) -> Array:
    """A score's bits above its position make one integer, which sorts far faster than a stable argsort."""
    keys = np.empty(len(scores), np.int64)
    for position, bits in enumerate(scores.view(np.int32)):
        keys[position] = (bits & 0x7FFFFFFF if bits < 0 else -np.int64(bits)) << 32 | position
    return keys


def ranking(items: Sequence[str], chosen: Array, scores: Floats) -> pl.DataFrame:
    """The items at the chosen positions, beside their scores."""
    places = chosen.tolist()
    names = operator.itemgetter(*places)(items) if len(places) > 1 else [items[place] for place in places]
    return pl.Series("item", names, pl.String).to_frame().insert_column(1, pl.Series("score", scores))
