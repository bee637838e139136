"""The options that give a list's rules."""

import re
from typing import Annotated, Any

from typer import Option

from dayzero.cli.options import key_values
from dayzero.errors import InputError


def _rule(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Rules")


Where = Annotated[list[str] | None, _rule("RULE", "Only items that pass: 'genre=a|b', 'tags!=adult', 'price<=20'.")]
MaxAge = Annotated[str | None, _rule("DURATION", "Only items this new.")]
MaxPer = Annotated[list[str] | None, _rule("COLUMN=N", "At most N items of one category or tag.")]
Diversity = Annotated[float, _rule("0..1", "Prefer items that are unlike those above them.")]
Boost = Annotated[list[str] | None, _rule("RULE:FACTOR", "Order some items as if they scored more: 'brand=own:1.5'.")]

_RULE = re.compile(r"(.+?)(!=|>=|<=|=)(.*)", re.DOTALL)
_CONDITIONS = {"=": "in", "!=": "not", ">=": "min", "<=": "max"}


def rule_options(
    where: list[str] | None, max_age: str | None, max_per: list[str] | None, diversity: float, boost: list[str] | None
) -> dict[str, Any]:
    """As the arguments of `recommend`."""
    return {
        "where": _conditions(where or [], "--where"),
        "max_age": max_age,
        "max_per": key_values(max_per, "--max-per"),
        "diversity": diversity,
        "boost": [_boost(each) for each in boost or []],
    }


def _conditions(rules: list[str], option: str) -> dict[str, Any]:
    """A column's rules must all hold, so a second `!=` adds to the first."""
    where: dict[str, dict[str, Any]] = {}
    for rule in rules:
        parts = _RULE.fullmatch(rule)
        if not parts:
            raise InputError(f'{option} takes COLUMN=A|B, COLUMN!=A|B, COLUMN>=X or COLUMN<=X, not "{rule}".')
        column, sign, value = parts.groups()
        conditions = where.setdefault(column, {})
        name = _CONDITIONS[sign]
        if name == "not":
            conditions.setdefault(name, []).extend(value.split("|"))
        elif name in conditions:
            way_out = f"To allow either value, write {column}=A|B." if name == "in" else "Keep one."
            raise InputError(f"{option} has two rules that start {column}{sign}. {way_out}")
        else:
            conditions[name] = value.split("|") if name == "in" else value
    return where


def _boost(text: str) -> tuple[dict[str, Any], str]:
    rule, _, factor = text.rpartition(":")
    if not rule:
        raise InputError(f'--boost takes RULE:FACTOR, such as brand=own:1.5, not "{text}".')
    return _conditions([rule], "--boost"), factor
