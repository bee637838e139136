"""Logs in which one user, one item or one moment has a third of all events, beside even ones."""

import argparse
import time

import polars as pl

import dayzero as dz
from benchmarks.common import print_table

SIZES = (750_000, 3_000_000)
WARM_UP_EVENTS = 30_000
SHAPES = {
    "Even": None,
    "One user": ("user", lambda log: pl.lit("u1")),
    "One item": ("item", lambda log: pl.lit("a1")),
    "One timestamp": ("time", lambda log: pl.lit(log["time"][len(log) // 2])),
}


def microseconds_per_event(events: int, shape: str, task: str) -> float:
    log, items, truth, _ = dz.simulate(events, users=events // 50, items=events // 50)
    if SHAPES[shape]:
        role, value = SHAPES[shape]
        log = log.with_columns(pl.when(pl.int_range(events) % 3 == 0).then(value(log)).otherwise(role).alias(role))
    settings = {"epochs": 1, "patience": 1000, "device": "cpu"}
    if task == "ratings":  # a pair counts once, so the one user or item needs as many partners as rows
        partner = {"One user": "item", "One item": "user"}.get(shape)
        row = pl.int_range(events)
        if partner:
            log = log.with_columns(pl.when(row % 3 == 0).then(row.cast(pl.String)).otherwise(partner).alias(partner))
        log = log.drop("label").with_columns(rating=1 + (5 * truth).floor())
        settings = {"model": "rbm", "passes": 2}
    began = time.perf_counter()
    dz.fit(log, items=items, **settings)
    return (time.perf_counter() - began) / events * 1e6


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    for task in ("engagement", "ratings"):
        microseconds_per_event(WARM_UP_EVENTS, "Even", task)  # so that no figure includes compiling
        rows = ([shape, *(f"{microseconds_per_event(size, shape, task):.1f}" for size in SIZES)] for shape in SHAPES)
        print_table(f"{task.title()}: µs an event", ["", *(f"{size // 3:,} of {size:,}" for size in SIZES)], rows)
