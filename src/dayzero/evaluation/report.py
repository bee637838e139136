"""What `evaluate` returns, and how it shows in a terminal, a notebook and a page."""

import html
import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl
from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from dayzero.base.files import PathLike, replacing
from dayzero.data.summary import in_words
from dayzero.evaluation.charts import charts
from dayzero.evaluation.metrics import Estimate

_TITLES = {
    "auroc": "AUROC",
    "cold_auroc": "Cold AUROC",
    "user_auroc": "Per-user AUROC",
    "log_loss": "Log loss",
    "calibration": "Predicted / observed",
    "gain_over_base": "Gain over base, %",
    "rmse": "RMSE",
    "mae": "MAE",
}
_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>dayzero report</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><style>
body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; color: #222 }}
table {{ border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums }}
th, td {{ padding: .2rem .7rem; border-bottom: 1px solid #ddd; text-align: left }} small {{ color: #888 }}
td {{ white-space: nowrap }}
main {{ display: flex; flex-wrap: wrap; gap: 1.5rem 1rem }}
figure {{ margin: 0 }} svg {{ max-width: 100%; height: auto }}
figcaption {{ font-weight: 600 }} pre {{ white-space: pre-wrap; font: inherit }}
</style><h1>dayzero report</h1><p>{protocol}</p>{overall}<main>{figures}</main>{sliced}
<h2>Data</h2><pre>{data}</pre></html>"""
_Cells = list[list[str | Estimate]]


@dataclass(frozen=True, repr=False)
class Report:
    protocol: str
    """How the rows were split and scored, in words."""
    metrics: dict[str, dict[str, Estimate]]
    """By model, then by metric. Intervals hold 95% of the values from resampling users."""
    slices: pl.DataFrame
    """by, group, rows, model, and the AUROC or RMSE as value, low and high."""
    calibration: pl.DataFrame
    """model, and the predicted and observed mean of each tenth of its predictions."""
    predictions: pl.DataFrame
    """user, item, time and the first model's prediction, for the test rows that were measured, in their order."""
    data: dict[str, Any]
    """What was understood of the training data."""
    models: dict[str, dict[str, Any]]
    """Each model's settings, and its learning curve or the members of its blend."""
    item_map: pl.DataFrame
    """title, events, x and y of the most shown items, by the first model's embeddings."""

    def to_dict(self) -> dict[str, Any]:
        """The figures, ready for JSON. One that the rows cannot give is None."""
        metrics = {model: {name: _finite(each) for name, each in own.items()} for model, own in self.metrics.items()}
        tables = {"slices": self.slices.fill_nan(None).to_dicts(), "calibration": self.calibration.to_dicts()}
        return {"protocol": self.protocol, "metrics": metrics, **tables, "data": self.data, "models": self.models}

    def save_html(self, path: PathLike) -> None:
        """Write one page that needs no other file. It takes the `plot` extra."""
        overall, *sliced = map(_html_table, self._tables())
        figures = "".join(
            f"<figure><figcaption>{html.escape(text)}</figcaption>{svg}</figure>" for text, svg in charts(self)
        )
        texts = {"protocol": html.escape(self._caption()), "data": html.escape(in_words(self.data))}
        with replacing(path) as draft:
            draft.write_text(_PAGE.format(overall=overall, sliced="".join(sliced), figures=figures, **texts), "utf-8")

    def headline(self) -> tuple[str, str]:
        """The main metric's name and title."""
        name = next(iter(next(iter(self.metrics.values()))))
        return name, _TITLES.get(name, name)

    def _caption(self) -> str:
        return f"{self.protocol} Each ± is half of a 95% interval from resampling users."

    def _tables(self) -> Iterator[_Cells]:
        names = list(next(iter(self.metrics.values())))
        rows: _Cells = [[model, *own.values()] for model, own in self.metrics.items()]
        yield [["Model", *(_TITLES.get(name, name) for name in names)], *rows]
        for part in self.slices.partition_by("by") if len(self.slices) else ():
            groups = part.group_by("group", "rows", maintain_order=True)
            rows = [
                [name, f"{n:,}", *map(Estimate._make, own[list(Estimate._fields)].rows())] for (name, n), own in groups
            ]
            yield [[f"{self.headline()[1]} by {part['by'][0]}", "Rows", *self.metrics], *rows]

    def __rich__(self) -> Group:
        tables = []
        for header, *rows in self._tables():
            tables.append(table := Table(*map(str, header), box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False))
            for row in rows:
                table.add_row(*(Text.assemble(value, (doubt, "dim")) for value, doubt in map(_cell, row)))
        return Group(Text(self._caption()), *(part for table in tables for part in (Text(), table)))

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(self._caption())}</p>{''.join(map(_html_table, self._tables()))}"

    def __repr__(self) -> str:
        Console(file=(text := io.StringIO()), width=120, force_jupyter=False).print(self)
        return text.getvalue()


def _finite(estimate: Estimate) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in estimate._asdict().items()}


def _cell(cell: str | Estimate) -> tuple[str, str]:
    """What to show, and what to show faintly after it."""
    if isinstance(cell, str):
        return cell, ""
    return (f"{cell.value:.4f}", f" ±{(cell.high - cell.low) / 2:.3f}") if math.isfinite(cell.value) else ("", "n/a")


def _html_table(cells: _Cells) -> str:
    def row(tag: str, parts: list[str | Estimate]) -> str:
        return "".join(
            f"<{tag}>{html.escape(value)}<small>{doubt}</small></{tag}>" for value, doubt in map(_cell, parts)
        )

    return (
        "<table>"
        + "".join(f"<tr>{row('td' if at else 'th', parts)}</tr>" for at, parts in enumerate(cells))
        + "</table>"
    )
