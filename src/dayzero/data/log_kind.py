"""Which kind of log a table is: impressions, actions or ratings. Where that is in doubt, the user is asked."""

import re
from collections.abc import Iterator

import polars as pl

from dayzero.base.tasks import Task
from dayzero.data import rules, values
from dayzero.data.kinds import infer_kind
from dayzero.data.options import DataOptions, Role
from dayzero.data.outcomes import label_numbers
from dayzero.data.roles import chosen_kind, plain
from dayzero.data.rules import Rule
from dayzero.data.tables import Table
from dayzero.errors import InputError

_OUTCOME_NAME = re.compile(
    r"label|rating|vote|score|grade|outcome|target|reward|response|feedback|reaction|thumb|convert|^y$|^rate$|^result$"
)
_MOST_OUTCOME_LEVELS = 21
_NO_ACTION = re.compile(r"impress(ion|ions|ed)|shown|skip(ped)?|ignored?|(no|not|non|un)(click|clicked|liked)")
_UNIX_SECONDS = (6e8, 4e9)  # 1989 to 2096
_TIME_NAME = re.compile(r"time|date|stamp|epoch|when|created|^t$|ts$|(ed|_)(at|on)$")


def task_of(table: Table) -> Task:
    """A rating with no label makes a rating task, and all else is engagement."""
    options = table.options
    if options.positive or options.likes_only or "label" in options.columns:
        return "engagement"
    if "rating" in options.columns or (table.find("rating") and not table.named("label")):
        return "ratings"
    return "engagement"


def settled_options(table: Table) -> DataOptions:
    """The options with what the log shows filled in, so that its other parts and later tables are read alike."""
    if table.frame.is_empty():
        raise InputError(f"{table.name} has no rows.")
    options = table.options
    is_actions = options.likes_only or not _has_outcomes(table)
    needs_times = not is_actions and task_of(table) == "engagement"
    table.need_all(["user", "item", "time"] if needs_times else ["user", "item"])
    _check_named_columns(table)
    if is_actions and not options.likes_only:
        _ask_about_labels(table)
    if is_actions and not table.find("time"):
        _ask_about_times(table)
    columns = dict(options.columns)
    if (is_actions or options.positive) and (shown := _list_of_impressions(table)):
        columns["impressions"] = shown
    return options.model_copy(update={"likes_only": is_actions, "columns": columns})


def find_unignored(table: Table, role: Role) -> str | None:
    """The column for a role that a log can do without, unless `--kind` says to ignore it."""
    column = table.find(role)
    return None if column is None or _is_ignored(column, table.options) else column


def _is_ignored(column: str, options: DataOptions) -> bool:
    return chosen_kind(column, options) == "ignore"


def _has_outcomes(table: Table) -> bool:
    options = table.options
    if options.positive or "label" in options.columns or "rating" in options.columns:
        return True
    if options.weights:
        return bool(table.find("label"))
    return bool(table.find("rating") or table.find("label"))


def _list_of_impressions(table: Table) -> str | None:
    """A column of such a name may hold a count or one id instead."""
    column = find_unignored(table, "impressions")
    if column and ("impressions" in table.options.columns or values.holds_lists(table.frame[column])):
        return column
    return None


def _check_named_columns(table: Table) -> None:
    """Later tables may lack these columns, but the log that a model learns from must have them."""
    options = table.options
    for role in ("time", "known_at", "type", "impressions"):
        if role in options.columns:
            table.need(role)
    for text in options.keep:
        rule = Rule.parse(text, "--keep")
        if not rule.column_in(table):
            table.lacks(rule.column, "Check --keep.")
    for name in options.context:
        if not table.named(name):
            table.lacks(name, "Check --context.")


def _spare_columns(table: Table) -> Iterator[pl.Series]:
    """The plain columns that the user has said nothing about, and that hold no ids or times of events."""
    options = table.options
    taken = {table.find(role) for role in ("user", "item", "time", "known_at")}
    taken |= {table.named(name) for name in (*options.context, *options.columns.values())}
    for cells in table.frame:
        is_plain = not cells.dtype.is_nested() and cells.dtype not in (pl.Object, pl.Binary)
        if is_plain and cells.name not in taken and not _is_ignored(cells.name, options):
            yield cells


def _ask_about_labels(table: Table) -> None:
    """Reading impressions as actions would make every skip a like."""
    options = table.options
    if options.weights:
        return
    in_rules = {Rule.parse(text, "--keep").column_in(table) for text in options.keep}
    for cells in _spare_columns(table):
        if cells.name not in in_rules and (way := _way_to_outcomes(cells)):
            found = ", ".join(sorted(rules.commonest_values(cells)))
            raise InputError(
                f'{table.name} has no column "label", but {cells.name} could be one: it holds {found}. '
                f"If so, use {way} or else, if every row is an action such as a click, use --likes-only"
            )


def _way_to_outcomes(cells: pl.Series) -> str | None:
    """The option that reads this column as the outcome, if it looks like one."""
    distinct = cells.unique()
    has_few_levels = len(distinct) <= _MOST_OUTCOME_LEVELS
    if distinct.count() < 2 or not (has_few_levels or _OUTCOME_NAME.fullmatch(plain(cells.name))):
        return None
    numbers = label_numbers(distinct.drop_nulls())
    if not numbers.has_nulls() and set(numbers) in ({0, 1}, {-1, 1}):
        return rules.hint("--column", f"label={cells.name}")
    words = rules.commonest_values(cells)
    actions = [word for word in words if not _NO_ACTION.fullmatch(plain(word))]
    if 0 < len(actions) < len(words):
        return rules.hint("--positive", rules.rule_for(cells.name, actions))
    is_signed = not numbers.has_nulls() and set(numbers) == {-1, 0, 1}
    if not (is_signed or _OUTCOME_NAME.search(plain(cells.name))):
        return None
    if is_signed or numbers.has_nulls():
        return rules.positive_hint(cells)
    return f"{rules.hint('--column', f'rating={cells.name}')} or {rules.positive_hint(cells)}"


def _ask_about_times(table: Table) -> None:
    """Made-up times are far worse than real ones under an unusual name."""
    for cells in _spare_columns(table):
        if _could_be_times(cells, table.options.time_format):
            raise InputError(
                f'{table.name} has no column "time", but {cells.name} could be one. '
                f"If so, use {rules.hint('--column', f'time={cells.name}')} "
                f"or else {rules.hint('--kind', f'{cells.name}=ignore')}"
            )


def _could_be_times(cells: pl.Series, time_format: str | None) -> bool:
    kind = infer_kind(cells, time_format)
    if kind != "number":
        return kind == "time"
    readings = values.number_readings(cells)
    if not readings or not _TIME_NAME.search(cells.name.lower()):
        return False
    earliest, latest = _UNIX_SECONDS
    ranges = [(earliest * scale, latest * scale) for scale in (1, 1e3, 1e6, 1e9)]
    return any(readings[0].is_between(*each).all() for each in [*ranges, (19890101, 20961231)])
