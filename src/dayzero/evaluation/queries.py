"""Draw the actions at which lists are asked for."""

from dataclasses import replace

import numpy as np
import polars as pl

from dayzero.data.events import action_weights
from dayzero.evaluation.split import Split, some_users

_QUERIES_OF_A_TYPE = 500


def action_log(split: Split, one_in: int) -> pl.DataFrame:
    """All actions of one user in `one_in`, in the order of folding, with their `weight` and `is_repeat`."""
    later = split.later_events
    assert later is not None
    is_kept = some_users(split.test, one_in)
    rows = pl.concat([each.filter(is_kept).rows.lazy().collect() for each in (split.known.events, later)])
    log = replace(later, rows=rows).in_order().frame
    first_known = pl.col("known_at").min().over("user", "item")
    weights = action_weights(log, split.known.options.weights)
    return log.with_columns(weight=weights, is_repeat=first_known < pl.col("time"))


def draw_queries(targets: pl.DataFrame, most: int, repeats: bool) -> pl.DataFrame:
    """A seeded sample in time order. Without `repeats`, only of a user's first action on each item.

    A rare type is topped up with further rows, which are not `is_uniform`.
    """
    rows = targets if repeats else targets.filter(~pl.col("is_repeat"))
    rows = rows.with_columns(lot=np.random.default_rng(0).permutation(len(rows)))
    is_uniform = pl.col("lot") < most
    is_drawn = is_uniform
    if "type" in rows.columns:
        quota = min(_QUERIES_OF_A_TYPE, most // max(rows["type"].n_unique(), 1))
        is_drawn |= pl.col("lot").rank().over("type") <= quota
    drawn = rows.filter(is_drawn).with_columns(is_uniform=is_uniform, repeats=pl.lit(repeats))
    return drawn.drop("lot").sort("time", maintain_order=True)
