"""A report as HTML."""

import jinja2

from dayzero.data.summary import in_words
from dayzero.evaluation.charts import charts
from dayzero.evaluation.live_report import LiveReport
from dayzero.evaluation.live_tables import COLUMNS, tables_of
from dayzero.evaluation.results import Results
from dayzero.evaluation.tables import LEGEND, figure_tables

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("dayzero.evaluation"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def whole_page(results: Results) -> str:
    """With charts, and needing no other file."""
    return _render("page.html", results, charts=list(charts(results)), data=in_words(results.data))


def notebook_cell(results: Results) -> str:
    return _render("notebook.html", results)


def live_page(report: LiveReport) -> str:
    return _TEMPLATES.get_template("live.html").render(report=report, tables=tables_of(report), columns=COLUMNS)


def _render(template: str, results: Results, **more: object) -> str:
    overall, *sliced = figure_tables(results)
    values = {"results": results, "overall": overall, "sliced": sliced, "legend": LEGEND}
    return _TEMPLATES.get_template(template).render(values | more)
