"""Which items a list may hold."""

from collections.abc import Callable

import numpy as np

from dayzero.base.arrays import Array, Rows
from dayzero.base.log import NO_ROWS, Query
from dayzero.base.settings import microseconds
from dayzero.catalogue.catalogue import Catalogue
from dayzero.models.interface import Allowed
from dayzero.ranking.rules import ListRules


class AllowedItems:
    """The items on offer that pass the rules' filters and that the user has not seen."""

    def __init__(self, catalogue: Catalogue, query: Query, rules: ListRules) -> None:
        self._catalogue = catalogue
        self._time = query.time
        self._rules = rules
        self._conditions = catalogue.conditions.read(rules.where)
        self._user = query.user
        self._barred = catalogue.disliked if rules.repeats else catalogue.seen
        self._excluded = catalogue.items.find(rules.exclude) if rules.exclude else NO_ROWS
        if len(query.history) and not rules.repeats:
            self._excluded = np.concatenate([self._excluded, query.history])

    @property
    def seen(self) -> Rows:
        return np.concatenate([self._catalogue.seen.of(self._user), self._excluded])

    def among(self, rows: Rows) -> Array:
        allowed = self._catalogue.item_metadata.on_offer(rows, self._time) & ~self._barred.among(self._user, rows)
        if len(self._excluded):
            allowed &= ~np.isin(rows, self._excluded)
        if self._has_conditions:
            allowed &= self.matching(rows)
        return allowed

    def mask(self) -> Array:
        items = len(self._catalogue.items)
        allowed = self._catalogue.item_metadata.on_offer(slice(items), self._time)
        allowed[self._barred.of(self._user)] = False
        allowed[self._excluded] = False
        if self._has_conditions:
            allowed &= self.matching(np.arange(items, dtype=np.int32))
        return allowed

    def matching(self, rows: Rows) -> Array:
        """Whether each of these items passes `where` and `max_age`."""
        passing = self._catalogue.conditions.met(self._conditions, rows)
        if self._rules.max_age is not None:
            passing &= self._catalogue.item_metadata.born.take(rows) >= self._time - microseconds(self._rules.max_age)
        return passing

    @property
    def _has_conditions(self) -> bool:
        return bool(self._conditions) or self._rules.max_age is not None


class Narrowed:
    """Those of some allowed items that also pass a test, apart from any that are `spent`."""

    def __init__(self, allowed: Allowed, test: Callable[[Rows], Array], spent: Rows = NO_ROWS) -> None:
        self._allowed = allowed
        self._test = test
        self._spent = spent

    @property
    def seen(self) -> Rows:
        return np.concatenate([self._allowed.seen, self._spent])

    def among(self, rows: Rows) -> Array:
        return self._allowed.among(rows) & self._test(rows) & ~np.isin(rows, self._spent)

    def mask(self) -> Array:
        allowed = self._allowed.mask()
        allowed = allowed & self._test(np.arange(len(allowed), dtype=np.int32))
        allowed[self._spent] = False
        return allowed
