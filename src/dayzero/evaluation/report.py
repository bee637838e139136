"""What `evaluate` returns."""

import io
import math
from dataclasses import dataclass
from typing import Any

import polars as pl
from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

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
    """user, item, time and the first model's prediction, in the order of the test rows."""
    data: dict[str, Any]
    """What was understood of the training data."""

    def to_dict(self) -> dict[str, Any]:
        """Everything but the predictions, ready for JSON. A figure that the rows cannot give is None."""
        metrics = {
            model: {
                name: {k: v if math.isfinite(v) else None for k, v in e._asdict().items()} for name, e in own.items()
            }
            for model, own in self.metrics.items()
        }
        tables = {"slices": self.slices.fill_nan(None).to_dicts(), "calibration": self.calibration.to_dicts()}
        return {"protocol": self.protocol, "metrics": metrics, **tables, "data": self.data}

    def __rich__(self) -> Group:
        names = list(next(iter(self.metrics.values())))
        overall = Table("Model", *(_TITLES.get(name, name) for name in names), box=box.SIMPLE_HEAD)
        for model, own in self.metrics.items():
            overall.add_row(model, *(_cell(own[name]) for name in names))
        parts = [Text(f"{self.protocol} Each ± is half of a 95% interval from resampling users."), overall]
        if not self.slices.is_empty():
            sliced = Table(f"{_TITLES[names[0]]} by", "", "Rows", *self.metrics, box=box.SIMPLE_HEAD)
            shown = None
            for (by, group, rows), part in self.slices.group_by("by", "group", "rows", maintain_order=True):
                cells = (_cell(Estimate(*row)) for row in part.select(Estimate._fields).rows())
                sliced.add_row("" if by == shown else by, group, f"{rows:,}", *cells)
                shown = by
            parts.append(sliced)
        return Group(*parts)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        text = io.StringIO()
        Console(file=text, width=120, force_jupyter=False).print(self)
        return text.getvalue()


def _cell(estimate: Estimate) -> Text:
    if not math.isfinite(estimate.value):
        return Text("n/a", "dim")
    return Text.assemble(f"{estimate.value:.4f}", (f" ±{(estimate.high - estimate.low) / 2:.3f}", "dim"))
