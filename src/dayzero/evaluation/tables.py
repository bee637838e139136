"""A report's tables as text, for any medium. Each model has a column."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from dayzero.evaluation.glossary import GLOSSARY, Definition
from dayzero.evaluation.metrics import Estimate
from dayzero.evaluation.results import Results, headline, metric_names
from dayzero.evaluation.slices import BY_TYPE, BY_TYPE_WITH_REPEATS

LEGEND = "* marks the best value in a row. Each ± is half of a 95% interval from resampling users."


class Cell(NamedTuple):
    value: str
    margin: str
    is_best: bool


class Row(NamedTuple):
    label: str
    hint: str
    """Which way is better, or the number of test rows."""
    meaning: str
    cells: list[Cell]


class FigureTable(NamedTuple):
    title: str
    rows: list[Row]
    is_detail: bool
    """Whether a terminal shows it only on request."""


def figure_tables(results: Results) -> list[FigureTable]:
    """Every metric overall, then the headline metric by slice."""
    overall = []
    for name in metric_names(results):
        definition = GLOSSARY[name]
        cells = _cells(definition, (own[name] for own in results.metrics.values()))
        overall.append(Row(definition.title, f"{definition.better} is better", definition.meaning, cells))
    tables = [FigureTable("Overall", overall, is_detail=False)]

    definition = headline(results)
    for (by,), part in results.slices.group_by("by", maintain_order=True):
        rows = []
        for (group, size), models in part.group_by("group", "rows", maintain_order=True):
            cells = _cells(definition, map(Estimate._make, models.select(Estimate._fields).rows()))
            rows.append(Row(group, f"{size:,} rows", "", cells))
        is_detail = by not in (BY_TYPE, BY_TYPE_WITH_REPEATS)
        tables.append(FigureTable(f"{definition.title} by {by}", rows, is_detail))
    return tables


def _cells(definition: Definition, estimates: Iterable[Estimate]) -> list[Cell]:
    shown = [each._replace(value=round(each.value, 4)) for each in estimates]
    merits = {definition.merit(each.value) for each in shown if math.isfinite(each.value)}
    best = max(merits) if len(merits) > 1 else None
    cells = []
    for value, low, high in shown:
        text = f"{value:.4f}" if math.isfinite(value) else "n/a"
        margin = f"±{(high - low) / 2:.3f}" if math.isfinite(value + high - low) else ""
        cells.append(Cell(text, margin, is_best=definition.merit(value) == best))
    return cells
