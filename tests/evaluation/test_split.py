"""No test row is fitted on, however the log is shaped."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import dayzero as dz
from dayzero.data.dataset import read_dataset
from dayzero.data.options import DataOptions
from dayzero.evaluation.split import split

START = datetime(2024, 1, 1)
CUT = START + timedelta(hours=400)


def pairs(events):
    return set(events.frame.select("user", "item").rows())


def distinct_pairs():
    numbers = np.random.default_rng(0).permutation(50 * 40)[:500]
    return pl.DataFrame({"user": numbers // 40, "item": numbers % 40}).cast(pl.String)


def funnel():
    """A view an hour, and a purchase five and a half hours after every third."""
    views = distinct_pairs().with_columns(time=START + pl.duration(hours=pl.int_range(500)), label=0)
    purchases = views.gather_every(3).with_columns(time=pl.col("time") + timedelta(minutes=330), label=1)
    return pl.concat([views, purchases]).sort("time")


@pytest.mark.parametrize("by_file", [False, True])
def test_a_purchase_is_tested_only_with_its_view(by_file):
    log = funnel()
    before = log.filter(pl.col("time") < CUT)
    data = read_dataset(before if by_file else log, None, None, DataOptions())
    parts = split(data, None, log.filter(pl.col("time") >= CUT)) if by_file else split(data, CUT, None)
    assert not pairs(parts.test) & set(before.select("user", "item").rows())
    assert not pairs(parts.test) & pairs(parts.known.events)
    assert len(parts.test) == len(pairs(parts.test)) > 80
    assert parts.test.frame["value"].mean() == pytest.approx(1 / 3, abs=0.02)


@pytest.mark.parametrize("order", [[], ["user"], ["user", "item"]])
@pytest.mark.parametrize("by_file", [False, True])
def test_a_log_with_no_times_is_divided_without_overlap(order, by_file):
    log = distinct_pairs()
    log, test = (log[:400], log[400:]) if by_file else (log, None)
    log = log.sort(order, maintain_order=True) if order else log
    parts = split(read_dataset(log, None, None, DataOptions()), None, test)
    assert (len(parts.known.events), len(parts.test), len(parts.later)) == (400, 100, 100)
    assert not pairs(parts.test) & pairs(parts.known.events)
    assert parts.known.events.frame["known_at"].max() < parts.test.frame["time"].min()
    assert "no times" in parts.protocol


def test_made_up_times_are_neither_shown_nor_cut_at():
    report = dz.evaluate(distinct_pairs(), models=["popular"])
    assert report.predictions["time"].is_null().all()
    assert 0 < report.metrics["popular"]["recall@10"].value < 0.6
    with pytest.raises(dz.InputError, match="needs times"):
        dz.evaluate(distinct_pairs(), test_from=CUT)


@pytest.mark.parametrize("by_file", [False, True])
def test_the_skips_of_a_log_of_actions_are_replayed_and_never_tested(feed, by_file):
    data = read_dataset(feed.past if by_file else feed.events, None, None, DataOptions(likes_only=True))
    parts = split(data, None, feed.future) if by_file else split(data, feed.cut, None)
    assert len(parts.test) == len(parts.later_events) == feed.future["label"].sum()
    assert len(parts.later) == len(feed.future)
    assert len(parts.known.events) + len(parts.known.skips) == len(feed.past)
