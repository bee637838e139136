"""How each event went: its rating, its label, or 1 for an action."""

import numpy as np
import polars as pl

from dayzero.base.tasks import Task
from dayzero.data import rules, values
from dayzero.data.rules import Rule
from dayzero.data.tables import Table

_LABEL_WORDS = {"true": "1", "yes": "1", "y": "1", "t": "1", "false": "0", "no": "0", "n": "0", "f": "0"}


def read_outcomes(table: Table, task: Task, may_be_blank: bool) -> tuple[str | None, pl.Series]:
    """The column that holds the outcomes, if one does, and their values.

    With `may_be_blank`, a row that does not say how it went is an action.
    """
    if task == "ratings":
        column = table.need("rating")
        return column, _ratings(table, column)
    options = table.options
    if options.positive:
        rule = Rule.parse(options.positive, "--positive")
        states_its_label = table.named("label") and not table.named(rule.column)
        if not states_its_label and (found := rule.column_in(table)):
            return found, _labels_by_rule(table, found, rule, may_be_blank)
        if not (states_its_label or may_be_blank):
            table.lacks(rule.column, "Check --positive.")
    if found := table.find("label"):
        return found, _labels(table, found, may_be_blank)
    if not options.likes_only:
        table.need("label")
    return None, pl.ones(len(table.frame), pl.Float32, eager=True)


def _ratings(table: Table, column: str) -> pl.Series:
    ratings = values.floats(table, column).cast(pl.Float32)
    bad = ~ratings.is_finite().fill_null(False)
    if bad.any():
        way_out = ""
        if (good := ratings.filter(~bad)).len():
            keep = rules.hint("--keep", f"{column}>={good.min():g}")  # type: ignore[str-bytes-safe]
            way_out = f" Read every row as an action with --likes-only, or leave such rows out with {keep}"
        table.refuse(column, bad, f"is not a rating. Each must be a number.{way_out}")
    return ratings


def _labels(table: Table, column: str, may_be_blank: bool) -> pl.Series:
    """1 for a like and 0 for a skip, from 1 and 0, 1 and -1, true and false, or yes and no."""
    cells = table.frame[column]
    numbers = label_numbers(cells).to_numpy()
    if may_be_blank and cells.has_nulls():
        numbers = np.where(cells.is_null(), 1, numbers)
    skip = 0 if (numbers == 0).any() else -1
    bad = (numbers != 1) & (numbers != skip)
    if bad.any():
        way_out = "" if cells.dtype.is_nested() else _way_to_labels(cells, only_blanks=cells.null_count() == bad.sum())
        table.refuse(column, pl.Series(bad), f"is not 0 or 1.{way_out}")
    return pl.Series(numbers == 1).cast(pl.Float32)


def _way_to_labels(cells: pl.Series, only_blanks: bool) -> str:
    found = sorted(rules.commonest_values(cells))
    if not found:
        return ""
    holds = f" The column holds: {', '.join(found)}."
    if only_blanks:
        return f"{holds} To leave empty ones out: {rules.hint('--keep', rules.rule_for(cells.name, found))}"
    return f"{holds} Say which are likes, such as with {rules.positive_hint(cells)}"


def label_numbers(cells: pl.Series) -> pl.Series:
    """The cells as numbers, where true and yes are 1. Null where a cell is no number."""
    if cells.dtype.is_nested():
        return pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
    if not cells.dtype.is_numeric():
        cells = cells.cast(pl.String).str.to_lowercase().replace(_LABEL_WORDS).str.replace(",", ".")
    return cells.cast(pl.Float64, strict=False)


def _labels_by_rule(table: Table, column: str, rule: Rule, may_be_blank: bool) -> pl.Series:
    likes = rule.test(table, column)
    if may_be_blank:
        likes = likes.fill_null(True)
    table.refuse(column, likes.is_null(), f"cannot be tested against {rule.text}.")
    return likes.cast(pl.Float32)
