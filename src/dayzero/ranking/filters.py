"""Which items a list may hold."""

from typing import Annotated, Any

import numpy as np
import pydantic

from dayzero.base.arrays import Array, Rows
from dayzero.base.log import NO_ROWS, Query
from dayzero.base.settings import Duration, Settings, microseconds
from dayzero.catalogue.catalogue import Catalogue
from dayzero.data.values import as_ids


class Filter(Settings):
    where: dict[str, Any] = {}  # noqa: RUF012
    """Category or tags columns, each with a value or a list of which an item must have one."""
    max_age: Duration | None = None
    """Leave out items that were published, added or first shown longer ago than this."""
    exclude: Annotated[list[str], pydantic.BeforeValidator(as_ids)] = []  # noqa: RUF012
    """Items to leave out."""
    repeats: bool = False
    """Let the user's own past items come back, apart from those that they disliked."""


class AllowedItems:
    """The items on offer that pass a filter and that the user has not seen."""

    def __init__(self, catalogue: Catalogue, query: Query, rules: Filter) -> None:
        self._catalogue = catalogue
        self._time = query.time
        self._rules = rules
        self._wanted = catalogue.item_metadata.facet_keys(rules.where, catalogue.features["item"])
        self._user = query.user
        self._barred = catalogue.disliked if rules.repeats else catalogue.seen
        self._excluded = catalogue.items.find(rules.exclude) if rules.exclude else NO_ROWS
        if len(query.history) and not rules.repeats:
            self._excluded = np.concatenate([self._excluded, query.history])

    @property
    def seen(self) -> Rows:
        return np.concatenate([self._catalogue.seen.of(self._user), self._excluded])

    def among(self, rows: Rows) -> Array:
        allowed = self._passing(rows) & ~self._barred.among(self._user, rows)
        if len(self._excluded):
            allowed &= ~np.isin(rows, self._excluded)
        return allowed

    def mask(self) -> Array:
        allowed = self._passing(slice(len(self._catalogue.items)))
        allowed[self._barred.of(self._user)] = False
        allowed[self._excluded] = False
        return allowed

    def _passing(self, rows: Rows | slice) -> Array:
        item_metadata = self._catalogue.item_metadata
        passing = item_metadata.on_offer(rows, self._time)
        for keys in self._wanted:
            passing &= item_metadata.has_any(rows, keys)
        if self._rules.max_age is not None:
            passing &= item_metadata.born[rows] >= self._time - microseconds(self._rules.max_age)
        return passing
