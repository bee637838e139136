"""Every model on every kind of log that it takes. A new row in the table of specs is covered at once."""

import copy
from dataclasses import dataclass
from datetime import datetime
from functools import cache

import numpy as np
import polars as pl

import dayzero as dz
from dayzero.models.specs import SPECS, ModelSpec

_QUICK = {"epochs": 1, "sweeps": 8, "passes": 3, "threads": 1}
"""Each model takes those of these settings that it has."""

_feed = dz.simulate(1000, users=20, items=100, days=30, seed=1)
_shown = _feed.events.with_columns(pl.col("time").dt.truncate("6h") + pl.duration(hours=6))  # many ties

ITEMS = _feed.items
CUT = datetime(2026, 1, 25)
"""Models are fitted on what was known before this."""


@dataclass(frozen=True, eq=False)
class SampleLog:
    events: pl.DataFrame
    outcome: str
    """The column that says how an event went."""
    worst: object
    best: object
    """Two of that column's values."""
    score_range: tuple[float, float]

    @property
    def past(self):
        return self.events.filter(pl.col("time") < CUT)

    @property
    def future(self):
        return self.events.filter(pl.col("time") >= CUT)

    def with_other_outcomes(self, events):
        other = pl.when(pl.col(self.outcome) == self.best).then(pl.lit(self.worst)).otherwise(pl.lit(self.best))
        return events.with_columns(other.cast(events.schema[self.outcome]).alias(self.outcome))


def _actions():
    kind = pl.when(pl.col("label") == 1).then(pl.lit("purchase")).otherwise(pl.lit("view"))
    return _shown.select("user", "item", "time", type=kind)


def _ratings():
    """A pair may be rated again, but not at the same time, where the order of rows would decide."""
    rated = _shown.select("user", "item", "time", rating=1 + (5 * _feed.truth).floor())
    return rated.unique(["user", "item", "time"], keep="first", maintain_order=True)


LOGS = {
    "impressions": SampleLog(_shown, "label", worst=0, best=1, score_range=(0, 1)),
    "actions": SampleLog(_actions(), "type", worst="view", best="purchase", score_range=(-np.inf, np.inf)),
    "ratings": SampleLog(_ratings(), "rating", worst=1, best=5, score_range=(1, 5)),
}


@dataclass(frozen=True)
class ModelCase:
    kind: str
    spec: ModelSpec

    def __str__(self):
        return f"{self.kind}-{self.spec.name}"

    @property
    def log(self):
        return LOGS[self.kind]

    @property
    def settings(self):
        return {key: value for key, value in _QUICK.items() if key in self.spec.settings.model_fields}

    def fit(self, events, items=ITEMS, **options):
        return dz.fit(events, items=items, model=self.spec.name, until=CUT, **self.settings, **options)

    def evaluate(self, events, **options):
        """The predictions for the rows from the cut on."""
        models = [self.spec.name]
        return dz.evaluate(events, items=ITEMS, models=models, test_from=CUT, **self.settings, **options).predictions

    def fitted(self):
        """A fresh copy of the model of this case's own log."""
        return copy.deepcopy(_fitted(self))


@cache
def _fitted(case):
    return case.fit(case.log.events)


CASES = [ModelCase(kind, spec) for spec in SPECS for kind in spec.logs]


def save_models(folder, order):
    def ordered(table):
        return table.sample(fraction=1, shuffle=True, seed=1) if order == "shuffled" else table

    for case in CASES:
        case.fit(ordered(case.log.events), ordered(ITEMS)).save(f"{folder}/{case}-{order}.dz")
