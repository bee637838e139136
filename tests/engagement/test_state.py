"""State against brute force."""

from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dayzero.base.log import Log, Queries, Tokens
from dayzero.models.engagement.settings import EngagementSettings
from dayzero.models.engagement.state.families import BANDS, family_keys
from dayzero.models.engagement.state.state import PAIR_SIGNALS, State
from dayzero.models.engagement.state.tables import USER_SIGNALS
from dayzero.models.inputs import LogSize

SECOND = 1_000_000


def make_log(rows, delay=0):
    user, item, time, label = np.array(sorted(rows, key=lambda row: row[2])).T
    time = time * SECOND
    user, item = user.astype(np.int32), item.astype(np.int32)
    return Log.plain(user, item, time, label.astype(np.float32))._replace(known_at=time + delay * SECOND)


def make_state(log, detail="counts", **options):
    chosen = EngagementSettings(**options)
    state = State.empty(
        LogSize(len(log.user), int(log.value.sum()), 3, int(np.ptp(log.time))), [], 0, detail, chosen.history, chosen
    )
    state.resize(log.user.max() + 1, log.item.max() + 1)
    return state


event = st.tuples(st.integers(1, 3), st.integers(1, 6), st.integers(0, 30), st.integers(0, 1))


@settings(deadline=None, derandomize=True, max_examples=60)
@given(st.lists(event, max_size=50), st.integers(0, 5), st.sampled_from([None, 8]))
def test_reading_is_what_was_known_strictly_before(rows, delay, window):
    log = make_log([*rows, (1, 1, 0, 0), (1, 1, 40, 1)], delay)
    state = make_state(log, history=3, window=window and timedelta(seconds=window))
    ((_, reading),) = state.replay(log, log.queries())
    slow_life = state.tables.world["half_lives"][0, 0]
    for row, now in enumerate(log.time):
        known = log.known_at < now
        own, same_item = known & (log.user == log.user[row]), known & (log.item == log.item[row])
        for label in (0, 1):
            recent = own & (log.value == label) & (log.time >= now - (window or 99) * SECOND)
            assert [item for item in reading.history[row, label] if item] == list(log.item[recent][::-1][:3])
        assert reading.user[row, USER_SIGNALS.index("user_count")] == pytest.approx(np.log1p(own.sum()), abs=1e-5)
        decayed = (0.5 ** ((now - log.time[same_item]) / slow_life)).sum()
        found = reading.pair[row, PAIR_SIGNALS["counts"].index("item_count_slow")]
        assert found == pytest.approx(np.log1p(decayed), abs=1e-4)


def test_late_events_give_the_same_decayed_counts():
    log = make_log([(1, 1, time, time % 3 == 0) for time in range(0, 3000, 100)])
    ask = Queries(log.user[:1], log.item[:1], log.time[-1:] + SECOND, Tokens.blank(1))
    in_order, shuffled = make_state(log), make_state(log)
    in_order.update(log)
    shuffled.update(log.take(np.random.default_rng(0).permutation(30)))
    counted = USER_SIGNALS.index("user_gap")
    assert shuffled.read(ask).user[0, :counted] == pytest.approx(in_order.read(ask).user[0, :counted], abs=1e-4)


@pytest.mark.parametrize(("window", "eligible"), [(None, range(1, 41)), ("20s", range(21, 41))])
def test_uniform_sampling_gives_each_event_the_same_chance(window, eligible):
    users = 2000
    log = make_log([(user, n, n, 1) for user in range(1, users + 1) for n in range(1, 41)] + [(1, 1, 0, 0)])
    state = make_state(log, history=4, sampling="uniform", window=window)
    state.update(log)
    rows = np.arange(1, users + 1, dtype=np.int32)
    likes = state.read(Queries(rows, rows * 0, np.full(users, 41 * SECOND), Tokens.blank(users))).history[:, 1]
    assert (np.diff(likes) < 0).all()
    assert set(likes.ravel()) == set(eligible)
    assert np.bincount(likes.ravel())[eligible] / users == pytest.approx(4 / len(eligible), abs=0.03)


def test_memory_stays_bounded_and_keeps_the_latest():
    log = make_log([(n % 500 + 1, n // 7 + 1, n, n % 2) for n in range(20_000)])
    state = make_state(log, "learners", memory_slots=64)
    state.update(log)
    assert len(state.tables.affinities) == 66
    ask = Queries(log.user[[-1, 0]], log.item[[-1, 0]], log.time[[-1, -1]] + 1, Tokens.blank(2))
    evidence = state.read(ask).pair[:, PAIR_SIGNALS["learners"].index("repeat_evidence")]
    assert list(evidence) == pytest.approx([1, 0])


def test_families_are_shared_as_often_as_texts_overlap():
    words = np.random.default_rng(0).integers(1, 2**32, (4000, 10), np.uint32)
    shared = family_keys(np.ascontiguousarray(words[:, :9])) == family_keys(np.ascontiguousarray(words[:, 1:]))
    assert shared.mean(axis=0) == pytest.approx(0.8 ** np.array(BANDS), abs=0.03)
