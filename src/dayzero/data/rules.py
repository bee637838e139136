"""Rules about rows, such as `rating>=4` and `type in cart,purchase`, and hints that spell them for a shell."""

import csv
import io
import operator
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import polars as pl

from dayzero.data import roles, values
from dayzero.data.options import Role
from dayzero.data.tables import Table
from dayzero.data.times import moment, times
from dayzero.errors import InputError

_ORDERINGS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_EQUALS = ("==", "=", "in")
_DIFFERS = ("!=", "not in")
_COMPARISON = re.compile(r"\s*(?P<column>.+?)\s*(?P<sign>>=|<=|==|!=|>|<|=)\s*(?P<values>.+?)\s*")
_MEMBERSHIP = re.compile(r"\s*(?P<column>[^<>=]+?)\s+(?P<sign>not in|in)\s+(?P<values>[^<>=\s].*?)\s*")
_ROLES: tuple[Role, ...] = ("type", "rating", "time", "user", "item")
_MOST_VALUES_SHOWN = 12


@dataclass(frozen=True)
class Rule:
    text: str
    option: str
    """The option that gave it, for messages."""
    column: str
    sign: str
    values: list[str]

    @classmethod
    def parse(cls, text: str, option: str) -> Self:
        if match := _COMPARISON.fullmatch(text):
            wanted = [match["values"]]
        elif match := _MEMBERSHIP.fullmatch(text):
            wanted = next(csv.reader([match["values"].strip("()[]")], skipinitialspace=True))
        else:
            raise InputError(
                f"{option} \"{text}\" is not a comparison. Write one like 'rating>=4' or 'type in cart,purchase'."
            )
        return cls(text, option, match["column"], match["sign"], [each.strip(" '\"") for each in wanted])

    def column_in(self, table: Table) -> str | None:
        """The column of the rule's name, or else the one that plays the same role."""
        if found := table.named(self.column):
            return found
        for role in _ROLES:
            if roles.candidates(role, [self.column], table.options):
                return table.find(role)
        return None

    def test(self, table: Table, column: str) -> pl.Series:
        """Whether each row passes, and null where its cell is empty."""
        if self.sign in _ORDERINGS:
            return self._compare(table, column)
        matches = self._matches(table.frame[column])
        return matches if self.sign in _EQUALS else ~matches

    def keeps(self, table: Table, column: str) -> pl.Series:
        """Whether each row passes. An empty cell differs from every value, and is neither above nor below one."""
        return self.test(table, column).fill_null(self.sign in _DIFFERS)

    def numbers(self) -> list[float]:
        """The rule's values, if they are all numbers."""
        readings = values.number_readings(pl.Series(self.values, dtype=pl.String))
        return readings[0].to_list() if readings and not readings[0].has_nulls() else []

    def _compare(self, table: Table, column: str) -> pl.Series:
        compare = _ORDERINGS[self.sign]
        if numbers := self.numbers():
            return compare(values.floats(table, column), numbers[0])
        try:
            time = moment(self.values[0], self.option)
        except InputError:
            problem = f"{self.sign} needs a number or a date on its right."
            raise InputError(f'{self.option} "{self.text}": {problem}') from None
        return compare(times(table, column), time)

    def _matches(self, column: pl.Series) -> pl.Series:
        numbers = self.numbers()
        if numbers and (readings := values.number_readings(column)):
            if column.dtype == pl.Float32:
                return column.is_in(pl.Series(numbers, dtype=pl.Float32).implode())
            return readings[0].is_in(numbers)
        return values.as_text(column).str.to_lowercase().is_in([each.lower() for each in self.values])


def rule_for(column: str, wanted: Iterable[str]) -> str:
    """The rule that these values pass."""
    first, *others = wanted
    if not others:
        return f"{column}=={first}"
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow([first, *others])
    name = column.replace(" in ", "_in_")  # the same name, as punctuation is ignored
    return f"{name} in {line.getvalue()}"


def hint(option: str, argument: str) -> str:
    """An option as it can be pasted into a shell. A rule is always in quotes, which show where it ends."""
    quoted = shlex.quote(argument)
    return f"{option} '{argument}'" if quoted == argument and "==" in argument else f"{option} {quoted}"


def commonest_values(column: pl.Series) -> list[str]:
    """A column's values as text, commonest first."""
    counts = values.as_text(column).drop_nulls().alias("value").value_counts()
    return counts.sort("count", "value", descending=[True, False])["value"].head(_MOST_VALUES_SHOWN).to_list()


def positive_hint(column: pl.Series) -> str:
    """A `--positive` that makes some of this column's values likes: the higher numbers, or the rarer words."""
    if readings := values.number_readings(column):
        levels = readings[0].drop_nulls().unique().sort()
        if len(levels) > 1:
            threshold = values.as_text(levels)[(2 * len(levels)) // 3]
            return hint("--positive", f"{column.name}>={threshold}")
    found = commonest_values(column)
    return hint("--positive", rule_for(column.name, found[1:3] or found or ["VALUE"]))
