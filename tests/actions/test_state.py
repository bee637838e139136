"""State's bounded records, against slow and unbounded readings of what they stand for."""

from collections import defaultdict

import numpy as np
import pytest

from dayzero.base.log import Log
from dayzero.base.units import HOUR, MINUTE
from dayzero.data.dataset import read_dataset
from dayzero.data.options import DataOptions
from dayzero.models.actions.fitting import empty_state
from dayzero.models.actions.settings import ActionSettings
from dayzero.training.prepared import PreparedData


@pytest.fixture
def fold(make_log):
    """Random actions at distinct times, and the tables after them."""

    def run(events, users, items, **settings):
        random = np.random.default_rng(0)
        seconds = np.cumsum(random.integers(1, 400, events))
        chosen = (items * random.random(events) ** 2).astype(int)
        frame = make_log(list(zip(random.integers(users, size=events), chosen, seconds, strict=True)))
        inputs = PreparedData(read_dataset(frame, None, None, DataOptions(likes_only=True))).inputs()
        state = empty_state(inputs, ActionSettings(**settings))
        (log,) = inputs.log
        return log, state

    return run


def test_the_popular_lists_are_the_top_of_the_decayed_counts(fold):
    log, state = fold(3000, users=3000, items=900)
    state.update(log)
    tables = state.tables
    _, first = np.unique(np.stack([log.user, log.item]), axis=1, return_index=True)
    for life in (3, 4, 5):
        kept = 0.5 ** ((log.time[-1] - log.time[first]) / tables.globals["half_lives"][0, life])
        counts = np.bincount(log.item[first], kept)
        assert tables.popular[life, :50].tolist() == np.argsort(-counts)[:50].tolist()


def test_a_history_holds_the_latest_distinct_items(fold):
    log, state = fold(600, users=3, items=30, history=8)
    state.update(log)
    for user in (1, 2, 3):
        latest = list(dict.fromkeys(log.item[log.user == user][::-1].tolist()))
        assert state.tables.history["item"][user].tolist() == latest[:8]


def test_neighbours_are_the_sums_of_their_links(fold):
    log, state = fold(400, users=20, items=12, neighbours=16)
    state.tables.globals["half_lives"] = 1e9 * HOUR
    state.tables.globals["visit_gap"] = 30 * MINUTE
    state.update(log)

    near = defaultdict(float)
    histories = defaultdict(dict)
    for user, item, time in zip(log.user, log.item, log.time, strict=True):
        past = histories[user]
        if list(past)[-1:] != [item]:
            for distance, (earlier, then) in enumerate(reversed(past.items()), 1):
                weight = (1 if time - then <= 30 * MINUTE else 0.5) / distance
                near[earlier, item] += weight
                near[item, earlier] += 0.3 * weight
        past.pop(item, None)
        past[item] = time

    expected = {pair: weight for pair, weight in near.items() if pair[0] != pair[1]}
    found = {
        (item, other): weight
        for item in np.unique(log.item)
        for row in [state.tables.neighbours[state.tables.items["warm_row"][item]]]
        for other, weight in zip(row["item"], row["near"], strict=True)
        if other
    }
    assert found == pytest.approx(expected, rel=1e-4)


def test_a_full_row_keeps_its_strong_neighbours(fold):
    log, state = fold(400, users=400, items=300, neighbours=16)
    followers = np.array([2 if user % 3 == 0 else 3 + user // 2 for user in range(1, 200)])
    items = np.column_stack([np.ones_like(followers), followers]).ravel().astype(np.int32)
    users = np.repeat(np.arange(1, 200, dtype=np.int32), 2)
    state.update(Log.plain(users, items, log.time[0] + np.arange(len(items)), np.ones(len(items), np.float32)))
    row = state.tables.neighbours[state.tables.items["warm_row"][1]]
    assert row["near"][row["item"] == 2] == pytest.approx([np.sum(followers == 2)])


def test_only_items_with_events_have_neighbours(fold):
    log, state = fold(300, users=20, items=50)
    state.update(log)
    state.resize(100, 100_000)
    assert len(state.pack()["factors/rows"]) == (len(np.unique(log.item)) + 1) * state.tables.factors.itemsize
