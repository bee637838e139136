"""A report's charts, as SVG to put in a page. They are drawn at a phone's width, so that their text stays legible."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from dayzero.errors import import_extra
from dayzero.evaluation.results import Results, headline, metric_names
from dayzero.evaluation.slices import BY_TYPE, BY_TYPE_WITH_REPEATS

Layout = Literal["any", "wide", "narrow"]
"""The windows in which a chart shows."""
Axes = Any

_STYLE = {
    "svg.fonttype": "none",  # text stays text, so the browser draws any script
    "svg.hashsalt": "dayzero",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_INCHES = {"any": (4.0, 3.1), "wide": (9.0, 6.0), "narrow": (4.0, 5.0)}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_FEWEST_ROWS = 50  # a smaller slice would only stretch the axis; the tables have it
_TICK_LENGTH = 8
_LABEL_LENGTH = 30
_CHARACTER_INCHES = 0.07
_LINE_INCHES = 0.26


class Chart(NamedTuple):
    caption: str
    note: str
    layout: Layout
    svg: str


def charts(results: Results) -> Iterator[Chart]:
    definition = headline(results)
    direction = f"{definition.better.capitalize()} is better."
    yield _chart(f"{definition.title}, with 95% intervals", direction, partial(_overall, results))

    for (by,), rows in results.slices.group_by("by", maintain_order=True):
        if by not in (BY_TYPE, BY_TYPE_WITH_REPEATS):  # types have no order to draw a line along
            note = f"{direction} Bands are 95% intervals."
            yield _chart(f"{definition.title} by {by}", note, partial(_sliced, results, rows))

    if len(results.calibration):
        note = "Each point is a tenth of the predictions. Nearer the dotted line is better."
        yield _chart("Calibration", note, partial(_calibration, results))

    curves = {model: described.get("validation_loss", ()) for model, described in results.models.items()}
    if curves := {model: losses for model, losses in curves.items() if len(losses) > 1}:
        note = "The loss on held-out training rows. Lower is better."
        yield _chart("Learning curves", note, partial(_learning_curves, results, curves))

    members = next(iter(results.models.values())).get("members", ())
    if members := [member for member in members if member["probe_rmse"]]:
        note = "Each one's error on the probe: the training ratings held out to weigh them. Lower is better."
        yield _chart("The blend's members", note, partial(_members, members))

    if len(results.item_map):
        note = "Items that the first model finds alike lie close together. Larger dots had more events."
        for layout in ("wide", "narrow"):
            yield _chart("The most shown items", note, partial(_item_map, results.item_map), layout)


def _chart(caption: str, note: str, draw: Callable[[Axes], None], layout: Layout = "any") -> Chart:
    matplotlib = import_extra("matplotlib", "plot")
    figures = import_extra("matplotlib.figure", "plot")
    file = io.StringIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = figures.Figure(_INCHES[layout], layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(file, format="svg", metadata=_NO_METADATA)
    document = file.getvalue()
    return Chart(caption, note, layout, document[document.index("<svg") :])


def _label(results: Results, model: str) -> str:
    return f"{model} (baseline)" if model in results.baselines else model


def _colour(results: Results, model: str) -> str:
    return f"C{list(results.metrics).index(model) % 10}"


def _plot_line(axes: Axes, results: Results, model: str, x: Any, y: Any) -> None:
    style = "o--" if model in results.baselines else "o-"
    axes.plot(x, y, style, color=_colour(results, model), label=_label(results, model), markersize=3)


def _add_legend(axes: Axes) -> None:
    axes.figure.legend(loc="outside upper center", ncols=2, columnspacing=1, handlelength=1.8)


def _overall(results: Results, axes: Axes) -> None:
    metric = metric_names(results)[0]
    for model, estimates in reversed(results.metrics.items()):
        value, low, high = estimates[metric]
        label = _label(results, model).replace(" ", "\n")
        axes.plot([low, high], [label, label], color=_colour(results, model), linewidth=2)
        axes.plot(value, label, "o", color=_colour(results, model))
        axes.annotate(f"{value:.3f}", (value, label), (0, 7), textcoords="offset points", ha="center")
    axes.set(xlabel=headline(results).title, ylabel="Model")
    axes.margins(0.1, 0.2)


def _sliced(results: Results, slices: pl.DataFrame, axes: Axes) -> None:
    large = slices.filter(pl.col("rows") >= pl.col("rows").max().clip(upper_bound=_FEWEST_ROWS))
    for (model,), rows in large.group_by("model", maintain_order=True):
        groups = [textwrap.fill(name, _TICK_LENGTH) for name in rows["group"]]
        _plot_line(axes, results, model, groups, rows["value"])
        axes.fill_between(groups, rows["low"], rows["high"], color=_colour(results, model), alpha=0.12, linewidth=0)
    axes.set(xlabel=slices["by"][0].capitalize(), ylabel=headline(results).title)
    axes.margins(x=0.08)
    _add_legend(axes)


def _calibration(results: Results, axes: Axes) -> None:
    for (model,), rows in results.calibration.group_by("model", maintain_order=True):
        _plot_line(axes, results, model, rows["predicted"], rows["observed"])
    on_diagonal = results.calibration["observed"][0]
    axes.axline((on_diagonal, on_diagonal), slope=1, color="grey", linestyle=":", linewidth=1)
    axes.set(xlabel="Mean prediction", ylabel="Mean outcome")
    _add_legend(axes)


def _learning_curves(results: Results, curves: dict[str, list[float]], axes: Axes) -> None:
    for model, losses in curves.items():
        _plot_line(axes, results, model, range(1, len(losses) + 1), losses)
    axes.set(xlabel="Check during training", ylabel="Validation loss")
    axes.locator_params(axis="x", integer=True)
    _add_legend(axes)


def _members(members: list[dict[str, Any]], axes: Axes) -> None:
    labels = [f"{member['name']} ({member['weight']:.2f})" for member in members]
    axes.plot([member["probe_rmse"] for member in members], labels, "o")
    axes.set(xlabel="Probe RMSE", ylabel="Member (weight)")
    axes.margins(0.1, 0.15)


def _item_map(items: pl.DataFrame, axes: Axes) -> None:
    """Titles go to the most shown items first, wherever there is still room."""
    size = axes.figure.get_size_inches() - 0.4
    places = items.select("x", "y").to_numpy()
    places = size * (places - places.min(axis=0)) / (np.ptp(places, axis=0) + 1e-12)
    areas = 4 + 30 * np.sqrt(items["events"].to_numpy() / items["events"][0])
    axes.scatter(*places.T, s=areas, alpha=0.25, linewidths=0)

    taken: list[tuple[float, float, float]] = []
    for title, (x, y) in zip(items["title"], places, strict=True):
        label = title if len(title) <= _LABEL_LENGTH else f"{title[: _LABEL_LENGTH - 1]}…"
        width = _CHARACTER_INCHES * (len(label) + 2)
        left = np.clip(x - width / 2, 0, size[0] - width)
        right = left + width
        if all(right < start or left > end or abs(y - height) > _LINE_INCHES for start, end, height in taken):
            taken.append((left, right, y))
            axes.plot(x, y, ".", color="black", markersize=3)
            axes.text((left + right) / 2, y + 0.05, label, ha="center", fontsize=8.5, in_layout=False)
    axes.set(xlabel="First principal axis", ylabel="Second principal axis", xticks=[], yticks=[])
    axes.margins(0.02, 0.04)
