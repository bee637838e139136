"""Read a `where`, such as {"price": {"max": 20}, "tags": {"not": ["adult"]}}, and test items against it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from dayzero.base.arrays import Array, Rows
from dayzero.base.units import NEVER
from dayzero.catalogue import facets, numbers
from dayzero.catalogue.facets import Wanted
from dayzero.catalogue.item_metadata import ItemMetadata
from dayzero.data.features import Features
from dayzero.data.roles import plain
from dayzero.data.times import as_datetime, moment
from dayzero.errors import InputError

_PUBLISHED = "published"
_OPERATORS = ("in", "not", "min", "max")
_CACHE_SIZE = 4096
_LONGEST_CACHED = 2000  # characters


class _HasFacet(NamedTuple):
    wanted: Wanted
    sorted_keys: Array


class _Equals(NamedTuple):
    column: str
    values: Array


class _Between(NamedTuple):
    column: str
    low: float
    high: float


class _Not(NamedTuple):
    conditions: Sequence["Condition"]


Condition = _HasFacet | _Equals | _Between | _Not


class Conditions:
    """Filters repeat and reading one takes far longer than a list does, so they are cached."""

    def __init__(self, features: Features, metadata: ItemMetadata) -> None:
        self._metadata = metadata
        usable = {*facets.READERS, *numbers.KINDS}
        self._kinds = {name: kind for name, kind in features.kinds().items() if kind in usable}
        self._kinds[_PUBLISHED] = "time"
        self._names = {plain(name): name for name in self._kinds}
        self._places = {name: place for place, name in enumerate(features.kinds())}
        self._cache: dict[tuple[str, str], list[Condition]] = {}

    def read(self, where: Mapping[str, Any]) -> list[Condition]:
        """The conditions that an item must all meet."""
        conditions = []
        for name, given in where.items():
            text = repr(given)
            found = self._cache.get((name, text))
            if found is None:
                found = self._of_column(self._column(name), given)
                if len(self._cache) >= _CACHE_SIZE:
                    self._cache = {}
                if len(name) + len(text) <= _LONGEST_CACHED:
                    self._cache[name, text] = found
            conditions += found
        return conditions

    def met(self, conditions: Sequence[Condition], rows: Rows) -> Array:
        """Whether each of these items meets them all. A missing value meets only a `not`."""
        if not conditions:
            return np.ones(len(rows), bool)
        passing = self._test(conditions[0], rows)
        for condition in conditions[1:]:
            passing &= self._test(condition, rows)
        return passing

    def facet_place(self, name: str) -> int:
        """Where a category or tags column is among the item features, for `max_per`."""
        column = self._names.get(plain(name))
        if column is None or self._kinds[column] not in facets.READERS:
            known = ", ".join(each for each, kind in self._kinds.items() if kind in facets.READERS) or "none"
            raise InputError(f'max_per: "{name}" is not a category or tags column of the items. They are: {known}.')
        self._need_complete(f"max_per on {column}")
        return self._places[column]

    def hints(self, where: Mapping[str, Any]) -> list[str]:
        """A sentence for each condition that asks for what no item has."""
        return list(filter(None, map(self._hint, self.read(where))))

    def _test(self, condition: Condition, rows: Rows) -> Array:
        if isinstance(condition, _HasFacet):
            return self._metadata.facets.has_any(rows, condition.sorted_keys)
        if isinstance(condition, _Not):
            return ~self.met(condition.conditions, rows)
        values = self._numbers(condition.column, rows)
        if isinstance(condition, _Equals):
            return np.isin(values, condition.values)
        return (values >= condition.low) & (values <= condition.high)

    def _numbers(self, column: str, rows: Rows) -> Array:
        if column != _PUBLISHED:
            return self._metadata.numbers.of(column, rows)
        published = self._metadata.published.take(rows)
        return np.where(published == NEVER, np.nan, published)

    def _column(self, name: str) -> str:
        if plain(name) not in self._names:
            known = ", ".join(self._kinds)
            raise InputError(
                f'"{name}" is not a category, tags, number or date column of the items. They are: {known}.'
            )
        return self._names[plain(name)]

    def _of_column(self, column: str, given: Any, negated: bool = False) -> list[Condition]:
        if self._kinds[column] in numbers.KINDS:
            self._need_complete(f"A rule on {column}")
        if not isinstance(given, Mapping):
            return [self._one_of(column, given)]
        if not given or any(operator not in _OPERATORS for operator in given):
            self._refuse(column, 'takes a value, a list, or an object of "in", "not", "min" and "max".')
        if negated and "not" in given:
            self._refuse(column, 'has a "not" within a "not".')
        conditions = []
        if "in" in given:
            conditions.append(self._one_of(column, given["in"]))
        if "min" in given or "max" in given:
            conditions.append(self._range(column, given.get("min"), given.get("max")))
        if "not" in given:
            conditions.append(_Not(self._of_column(column, given["not"], negated=True)))
        return conditions

    def _one_of(self, column: str, given: Any) -> Condition:
        choices = given if isinstance(given, list | tuple | set) else [given]
        if any(isinstance(choice, Mapping | list) for choice in choices):
            self._refuse(column, "has a list or an object in place of a value.")
        if self._kinds[column] in numbers.KINDS:
            return _Equals(column, np.array([self._number(column, choice) for choice in choices]))
        wanted = Wanted.of(column, choices)
        self._metadata.facets.warn_if_absent(wanted)
        return _HasFacet(wanted, np.sort(wanted.keys))

    def _range(self, column: str, least: Any, most: Any) -> Condition:
        if self._kinds[column] not in numbers.KINDS:
            self._refuse(column, f"has a range, but the column was read as {self._kinds[column]}.")
        low = -math.inf if least is None else self._number(column, least)
        high = math.inf if most is None else self._number(column, most)
        if low > high:
            self._refuse(column, f"has a min of {least}, which is above its max of {most}.")
        return _Between(column, low, high)

    def _number(self, column: str, value: Any) -> float:
        is_date = self._kinds[column] == "time"
        try:
            number = float(moment(value, column) if is_date else value)
        except (InputError, TypeError, ValueError, OverflowError):
            number = math.nan
        if math.isnan(number):
            wanted = "a date such as 2024-01-31 or 2024-01-31T09:30" if is_date else "a number"
            self._refuse(column, f'has "{str(value)[:80]}", which is not {wanted}.')
        return number

    def _need_complete(self, rule: str) -> None:
        if not self._metadata.is_complete:
            raise InputError(
                f"{rule} needs more than this model's file holds about its items, "
                "as an earlier dayzero wrote it. Fit the model again."
            )

    def _refuse(self, column: str, problem: str) -> NoReturn:
        raise InputError(f"The rule on {column} {problem}{self._examples(column)}")

    def _examples(self, column: str) -> str:
        """A sentence, after a space, on the values that exist."""
        if self._kinds[column] in facets.READERS:
            return self._metadata.facets.examples(column)
        values = self._numbers(column, self._live_rows())
        if np.isnan(values).all():
            return " No item has a value there."
        least, most = self._spelled(column, np.nanmin(values), np.nanmax(values))
        return f" Its values run from {least} to {most}."

    def _spelled(self, column: str, *values: float) -> Iterator[str]:
        for value in values:
            yield as_datetime(int(value)).isoformat() if self._kinds[column] == "time" else f"{value:.12g}"

    def _hint(self, condition: Condition) -> str | None:
        if isinstance(condition, _HasFacet):
            return self._metadata.facets.hint(condition.wanted)
        if isinstance(condition, _Not) or self._test(condition, self._live_rows()).any():
            return None
        return f"No item meets the rule on {condition.column}.{self._examples(condition.column)}"

    def _live_rows(self) -> Rows:
        return np.flatnonzero(self._metadata.live).astype(np.int32)
