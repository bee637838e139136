"""A report's charts, as SVG to put in a page."""

import io
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from dayzero.errors import import_extra

if TYPE_CHECKING:
    from dayzero.evaluation.report import Report

_STYLE = {
    "svg.fonttype": "none",  # text stays text, so the browser draws any script
    "svg.hashsalt": "dayzero",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_SMALL, _WIDE = (5, 3.1), (10.2, 6.5)
_FEWEST_ROWS = 50  # a smaller slice would only stretch the axis; the tables have it
_LABELS, _LABEL_LENGTH = 60, 38


def charts(report: "Report") -> Iterator[tuple[str, str]]:
    """Each chart's caption and its SVG."""
    matplotlib, figures = import_extra("matplotlib", "plot"), import_extra("matplotlib.figure", "plot")
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for caption, size, draw, data in _plan(report):
            figure, svg = figures.Figure(size, layout="constrained"), io.StringIO()
            draw(figure.add_subplot(), report, data)
            figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
            yield caption, svg.getvalue()[svg.getvalue().index("<svg") :]


def _plan(report: "Report") -> Iterator[tuple[str, tuple[float, float], Any, Any]]:
    name, title = report.headline()
    yield f"{title}, with 95% intervals", _SMALL, _overall, name
    for part in report.slices.partition_by("by") if len(report.slices) else ():
        yield f"{title} by {part['by'][0]}", _SMALL, _sliced, part
    if len(report.calibration):
        yield "Calibration, by tenths of the predictions", _SMALL, _calibration, report.calibration
    if curves := {
        model: metadata["validation_loss"]
        for model, metadata in report.models.items()
        if len(metadata.get("validation_loss", ())) > 1
    }:
        yield "Learning curves", _SMALL, _curves, curves
    members = next(iter(report.models.values())).get("members", ())
    if members := [member for member in members if member["probe_rmse"]]:
        yield "The blend's members on the probe, with their weights", _SMALL, _members, members
    if len(report.item_map):
        yield "The most shown items, placed by what the first model learned of them", _WIDE, _map, report.item_map


def _colour(report: "Report", model: str) -> str:
    return f"C{list(report.metrics).index(model) % 10}"


def _overall(axes: Any, report: "Report", metric: str) -> None:
    for model, own in reversed(report.metrics.items()):
        value, low, high = own[metric]
        axes.plot([low, high], [model, model], color=_colour(report, model), linewidth=2)
        axes.plot(value, model, "o", color=_colour(report, model))
        axes.annotate(f"{value:.3f}", (value, model), (0, 7), textcoords="offset points", ha="center")
    axes.margins(0.08, 0.2)


def _sliced(axes: Any, report: "Report", part: pl.DataFrame) -> None:
    for (model,), rows in part.filter(pl.col("rows") >= min(_FEWEST_ROWS, part["rows"].sort()[-1])).group_by(
        "model", maintain_order=True
    ):
        names = [f"{group}\n{count:,} rows" for group, count in rows["group", "rows"].rows()]
        axes.plot(names, rows["value"], "o-", color=_colour(report, model), label=model, markersize=4)
        axes.fill_between(names, rows["low"], rows["high"], color=_colour(report, model), alpha=0.12, linewidth=0)
    axes.margins(x=0.08)
    axes.figure.legend(loc="outside upper center", ncols=5, columnspacing=1, handlelength=1.2)


def _calibration(axes: Any, report: "Report", bins: pl.DataFrame) -> None:
    for (model,), rows in bins.group_by("model", maintain_order=True):
        axes.plot(rows["predicted"], rows["observed"], "o-", color=_colour(report, model), label=model, markersize=3)
    axes.axline((bins["observed"][0],) * 2, slope=1, color="grey", linestyle=":", linewidth=1)
    axes.set(xlabel="Predicted", ylabel="Observed")
    axes.legend()


def _curves(axes: Any, report: "Report", curves: dict[str, list[float]]) -> None:
    for model, losses in curves.items():
        axes.plot(range(1, len(losses) + 1), losses, "o-", color=_colour(report, model), label=model, markersize=3)
    axes.set(xlabel="Check", ylabel="Validation log loss")
    axes.locator_params(axis="x", integer=True)
    axes.legend()


def _members(axes: Any, report: "Report", members: list[dict[str, Any]]) -> None:
    axes.plot(
        [each["probe_rmse"] for each in members], [f"{each['name']} ({each['weight']:.2f})" for each in members], "o"
    )
    axes.set(xlabel="Probe RMSE")
    axes.margins(0.1, 0.15)


def _map(axes: Any, report: "Report", items: pl.DataFrame) -> None:
    """Titles go to the most shown items first, wherever there is still room."""
    places = items["x", "y"].to_numpy()
    places = (places - places.min(axis=0)) / (np.ptp(places, axis=0) + 1e-12)
    axes.scatter(
        *places.T, s=4 + 30 * np.sqrt(items["events"].to_numpy() / items["events"][0]), alpha=0.25, linewidths=0
    )
    taken: list[tuple[float, float, float]] = []
    for title, (x, y) in zip(items["title"], places, strict=True):
        title = title if len(title) <= _LABEL_LENGTH else f"{title[: _LABEL_LENGTH - 1]}…"
        reach = 0.0042 * len(title) + 0.008
        if len(taken) < _LABELS and all(abs(x - a) > reach + other or abs(y - b) > 0.04 for a, b, other in taken):
            taken.append((x, y, reach))
            axes.plot(x, y, ".", color="black", markersize=3)
            axes.annotate(title, (x, y), (0, 3), textcoords="offset points", ha="center", fontsize=7.5)
    axes.set_axis_off()
    axes.margins(0.1, 0.03)
