"""Join the steps of a funnel into impressions.

Many logs write a row when an item is shown, and another when it is clicked, put in a cart or bought. Read as a skip and
then a like, the first row gives the second away. They are one impression: shown at the first time, known at the second.
"""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Times
from dayzero.base.settings import microseconds
from dayzero.base.units import DAY
from dayzero.data import spool
from dayzero.data.events import CONTEXT, Events, pair_hash, read_types, sample_of_pairs
from dayzero.data.log_kind import find_unignored
from dayzero.data.options import DataOptions
from dayzero.data.tables import Table

VISIT = DAY // 48
"""In a file, a view this soon after another row of its user and item is the same impression, as when a page reloads."""
LONGEST_WAIT = 30 * DAY
"""For live likes. Files have no such limit, as a view left unjoined would give its purchase away."""
JOINED = "joined"
"""An optional column that marks rows which are whole impressions already, so that joining twice does no harm."""

_FIRST_STEP = re.compile(r"view|impression|shown|detail|visit|brows|click|^pv$")
_NEGATION = re.compile(r"^(no|un)|not")
_SAMPLE_ROWS = 200_000
_FUNNEL_ODDS = 2
_SIGNIFICANCE = 0.001
_STEPS_SHARE = 0.98  # of the rows that follow a like
_WAITED_SHARE = 0.95  # of likes
_NEGLIGIBLE_WAIT = 0.0025  # of the log's span


def impression_of(pair: Array, time: Times, liked: Array, visit: int = 0, longest_wait: int | None = None) -> Array:
    """For each row, the position of the row that opened its impression.

    A skip opens one, unless it comes less than `visit` after another row of its `pair`. A like belongs to its pair's
    latest impression at or before its own time, and opens one only if there is none, or if the pair's last row
    is over `longest_wait` old.
    """
    order = np.lexsort((liked, time, pair))
    gaps = np.diff(time[order])
    opens = ~liked[order]
    opens[1:] &= gaps >= visit
    if longest_wait is not None:
        opens[1:] |= gaps > longest_wait
    opens[1:] |= pair[order][1:] != pair[order][:-1]
    latest_opener = np.maximum.accumulate(np.where(opens, np.arange(len(order)), 0))
    opener = np.empty_like(order)
    opener[order] = order[latest_opener]
    return opener


def join_steps(events: Events) -> Events:
    """One row for each impression, in the order of the source's rows. It keeps the context that it was shown in."""
    rows = spool.mapped_by_group(events.rows, "user", lambda group: _joined(group.collect()).lazy())
    return replace(events, rows=rows.sort("row", "item"))


def _joined(rows: pl.DataFrame) -> pl.DataFrame:
    # Of equal views the first opens the impression, and that must not depend on the order of rows.
    rows = rows.sort("known_at", *(name for name in rows.columns if name.startswith(CONTEXT)))
    is_later_step = rows["value"] == 1
    if JOINED in rows.columns:
        is_later_step &= ~rows[JOINED].fill_null(False)
    pair = rows.select(pair_hash()).to_series()
    opener = impression_of(pair.to_numpy(), rows["time"].to_numpy(), is_later_step.to_numpy(), VISIT)
    first_like = pl.when(pl.col("value") == 1).then("known_at").min().over("opener")
    rows = rows.with_columns(opener=opener).with_columns(
        value=pl.max("value").over("opener"), known_at=first_like.fill_null(pl.col("known_at"))
    )
    return rows.filter(opener == np.arange(len(rows))).drop("opener").with_columns(pl.lit(True).alias(JOINED))


def skips_are_views(table: Table, events: Events) -> bool:
    """Whether the table's types say that it is a funnel: every skip is a step such as a view, and no like is."""
    column = find_unignored(table, "type")
    if column is None or table.frame[column].dtype.is_nested():
        return False
    types = pl.DataFrame([table.numbers.alias("row"), read_types(table, column)])
    outcomes = events.frame.join(types, on="row").select("type", "value").unique()
    of_skips = outcomes.filter(value=0)["type"].fill_null("")
    if outcomes["type"].is_duplicated().any() or of_skips.is_empty():
        return False
    return all(_FIRST_STEP.search(name) and not _NEGATION.search(name) for name in of_skips)


def is_funnel(events: Events) -> bool:
    """Whether an earlier row of a user and item gives the next one away, as it does not among true impressions."""
    rows = sample_of_pairs(events, _SAMPLE_ROWS).sort("pair", "time", "value")
    return _likes_follow_skips(rows) or _likes_come_in_steps(rows)


def _likes_follow_skips(rows: pl.DataFrame) -> bool:
    """Whether a row is far likelier to be a like when it follows a skip of its pair than when it is the pair's first.

    Where each row is a true impression it is not: what was skipped once tends to be skipped again.
    """
    is_first = (rows["pair"] != rows["pair"].shift()).fill_null(True)
    first = rows["value"].filter(is_first).to_numpy()
    after_skip = rows["value"].filter(~is_first & (rows["value"].shift() == 0)).to_numpy()
    return _has_far_higher_odds(after_skip, first)


def _likes_come_in_steps(rows: pl.DataFrame) -> bool:
    """Whether likes are followed by likes alone, and far more often than a skipped item is shown again.

    That is a cart and its purchase, in a log that has no view row for them.
    """
    rows = rows.unique(maintain_order=True)  # a row that was written twice is no step, and gives nothing away
    has_next = (rows["pair"] == rows["pair"].shift(-1)).fill_null(False)
    is_like = rows["value"] == 1
    after_like = rows["value"].shift(-1).filter(is_like & has_next).to_numpy()
    if not len(after_like) or after_like.mean() < _STEPS_SHARE:
        return False
    is_reload = has_next & (rows["time"].shift(-1) - rows["time"] < VISIT)
    shown_again = has_next.filter(~is_like & ~is_reload).to_numpy()
    return _has_far_higher_odds(has_next.filter(is_like).to_numpy(), shown_again)


def _has_far_higher_odds(outcomes: Array, usual: Array) -> bool:
    """Whether the odds of a 1 are clearly over twice the usual ones."""
    if not outcomes.any() or not len(usual):
        return False
    usual_rate = usual.mean(dtype=np.float64)
    plausible_rate = _FUNNEL_ODDS * usual_rate / (1 - usual_rate + _FUNNEL_ODDS * usual_rate)
    from scipy.special import bdtrc  # slow to import

    chance_of_so_many = bdtrc(np.count_nonzero(outcomes) - 1, len(outcomes), plausible_rate)
    return bool(chance_of_so_many < _SIGNIFICANCE)


def settled_until(events: Events, options: DataOptions) -> int | None:
    """The time of the last impression whose like would almost surely be in the log by now. None if all are so.

    Later ones hold too few likes, so a model that learned from them, or was tested on them, would be miscalibrated.
    """
    if not options.funnel:
        return None
    time = pl.col("time")
    waits = (pl.col("known_at") - time).filter(pl.col("value") == 1)
    found = events.rows.lazy().select(
        wait=waits.quantile(_WAITED_SHARE), first=time.min(), last=time.max(), newest=pl.max("known_at")
    )
    wait, first, last, newest = found.collect().row(0)
    if wait is None or wait - microseconds(options.label_delay) <= _NEGLIGIBLE_WAIT * (last - first):
        return None
    return max(newest - int(wait), (first + last) // 2)
