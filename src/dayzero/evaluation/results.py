"""The contents of a report, apart from how they are shown."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from dayzero.evaluation.glossary import GLOSSARY, Definition
from dayzero.evaluation.metrics import Estimate


@dataclass(frozen=True, repr=False)
class Results:
    """`Report` says what each field holds."""

    verdict: str
    protocol: str
    metrics: dict[str, dict[str, Estimate]]
    baselines: list[str]
    slices: pl.DataFrame
    calibration: pl.DataFrame
    predictions: pl.DataFrame
    data: dict[str, Any]
    models: dict[str, dict[str, Any]]
    item_map: pl.DataFrame


def metric_names(results: Results) -> list[str]:
    """The headline comes first."""
    return list(next(iter(results.metrics.values())))


def headline(results: Results) -> Definition:
    return GLOSSARY[metric_names(results)[0]]
