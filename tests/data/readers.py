"""Read a log as `fit` does, before anything is made of its rows."""

from dataclasses import replace

import polars as pl

from dayzero.data.events import read_events
from dayzero.data.log_kind import settled_options, task_of
from dayzero.data.options import DataOptions
from dayzero.data.tables import read_table


def event_rows(source, **options):
    table = read_table(source, "events", DataOptions(**options))
    table = replace(table, options=settled_options(table))
    frame = read_events(table, task_of(table), drop_guests=True).frame
    return frame.select("user", "item", pl.col("time").cast(pl.Datetime("us")), "value").rows()
