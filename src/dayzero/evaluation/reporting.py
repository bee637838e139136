"""From the measurements of some models to a report."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from dayzero.base.arrays import Floats
from dayzero.data import spool
from dayzero.data.events import Events
from dayzero.evaluation.evaluator import Measurement
from dayzero.evaluation.metrics import Estimate, Metrics
from dayzero.evaluation.report import Report
from dayzero.evaluation.split import Split, measured_rows


def report_of(
    parts: Split,
    measurements: dict[str, Measurement],
    metrics: dict[str, Metrics],
    *,
    verdict: str,
    protocol: str,
    baselines: list[str],
    data: dict[str, Any],
    models: dict[str, dict[str, Any]],
    item_map: pl.DataFrame,
) -> Report:
    """`metrics` are the measurements' own, and any that compare the models. The rest is as in `Report`."""
    measured = measured_rows(parts)
    predictions = first_predictions(measurements)[measured.positions]
    return Report(
        verdict=verdict,
        protocol=protocol,
        metrics={model: {name: Estimate.of(each) for name, each in own.items()} for model, own in metrics.items()},
        baselines=baselines,
        slices=_stacked_slices(measurements),
        calibration=_stacked({name: each.calibration for name, each in measurements.items()}),
        predictions=pl.concat(beside_rows(measured.split.test, predictions)),
        data=data,
        models=models,
        item_map=item_map,
    )


def first_predictions(measurements: dict[str, Measurement]) -> Floats:
    predictions = next(iter(measurements.values())).predictions
    assert predictions is not None
    return predictions


def beside_rows(test: Events, predictions: Floats) -> Iterator[pl.DataFrame]:
    time = pl.col("time") if test.has_times else pl.lit(None).alias("time")
    for part in spool.beside(test.rows, prediction=predictions):
        yield part.select("user", "item", time.cast(pl.Datetime("us")), "prediction")


def _stacked(by_model: dict[str, pl.DataFrame]) -> pl.DataFrame:
    tables = [table.with_columns(model=pl.lit(model)) for model, table in by_model.items() if table.width]
    return pl.concat(tables) if tables else pl.DataFrame()


def _stacked_slices(measurements: dict[str, Measurement]) -> pl.DataFrame:
    """The models of each group stand together."""
    rows = _stacked({name: each.slices.with_row_index() for name, each in measurements.items()})
    return rows.sort("index", maintain_order=True).select("by", "group", "rows", "model", *Estimate._fields)
