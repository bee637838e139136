"""A report for a terminal. Users' text goes in as `Text`, so that none of it is read as markup."""

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from dayzero.evaluation.results import Results
from dayzero.evaluation.tables import LEGEND, Cell, FigureTable, figure_tables


def render(results: Results, slices: bool) -> Group:
    tables = figure_tables(results)
    shown = [table for table in tables if slices or not table.is_detail]
    parts: list[RenderableType] = [Text(results.verdict, "bold")]
    for table in shown:
        parts += [Text(), _table(results, table)]

    notes = [f"{row.label}: {row.meaning}" for row in tables[0].rows]
    notes += ["", LEGEND, results.protocol]
    if len(shown) < len(tables):
        notes.append("For the figures by group of items and users, add --slices, or see `report.slices`.")
    return Group(*parts, Text(), Text("\n".join(notes), "dim"))


def _table(results: Results, table: FigureTable) -> Table:
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    drawn.add_column(Text(table.title), overflow="fold")
    for model in results.metrics:
        role = "\nbaseline" if model in results.baselines else ""
        drawn.add_column(Text.assemble(model, (role, "dim")), overflow="fold")
    for row in table.rows:
        drawn.add_row(Text.assemble(row.label, "\n", (row.hint, "dim")), *map(_cell, row.cells))
    return drawn


def _cell(cell: Cell) -> Text:
    value = (f"{cell.value}*", "bold") if cell.is_best else cell.value
    return Text.assemble(value, "\n", (cell.margin, "dim"))
