"""State against brute force."""

from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from dayzero.base.log import Log, Queries, Tokens
from dayzero.base.units import SECOND
from dayzero.models.engagement.settings import EngagementSettings
from dayzero.models.engagement.state.empty import empty_tables
from dayzero.models.engagement.state.features import FeatureNames
from dayzero.models.engagement.state.history import SPARE_SLOTS
from dayzero.models.engagement.state.minhash import BANDS, band_keys
from dayzero.models.engagement.state.state import State
from dayzero.models.inputs import LogSize

COUNTED = [f"{what}{speed}" for speed in ("", "_slow", "_fast", "_now") for what in ("rate", "count")]
COUNTS = FeatureNames(tuple(f"user_{name}" for name in COUNTED), tuple(f"item_{name}" for name in COUNTED))


def make_log(rows, delay=0):
    """From rows of user, item, second and label."""
    user, item, second, label = np.array(sorted(rows, key=lambda row: row[2])).T
    log = Log.plain(user.astype(np.int32), item.astype(np.int32), second * SECOND, label.astype(np.float32))
    return log._replace(known_at=log.time + delay * SECOND)


def make_state(log, features=COUNTS, parts=("counts", "history"), likes_only=False, **options):
    chosen = EngagementSettings(**options)
    size = LogSize(len(log.user), int(log.value.sum()), 3, int(np.ptp(log.time)))
    state = State(empty_tables(parts, chosen, size, likes_only), parts, features, chosen.history)
    state.resize(log.user.max() + 1, log.item.max() + 1)
    return state


def afterwards(log):
    """Every pair of the log, a second after its end."""
    return log.queries()._replace(time=np.full(len(log.time), log.time.max() + SECOND))


event = st.tuples(st.integers(1, 3), st.integers(1, 6), st.integers(0, 30), st.integers(0, 1))


@settings(deadline=None, derandomize=True, max_examples=60)
@given(st.lists(event, max_size=50), st.integers(0, 5), st.sampled_from([None, 8]))
def test_features_are_what_was_known_strictly_before(rows, delay, window):
    log = make_log([*rows, (1, 1, 0, 0), (1, 1, 40, 1)], delay)
    names = FeatureNames(("user_count",), ("item_count_slow",))
    state = make_state(log, names, history=3, window=window and timedelta(seconds=window))
    ((_, found),) = state.replay(log, log.queries())
    slow_half_life = 40 * SECOND / 30
    for row, now in enumerate(log.time):
        known = log.known_at < now
        own = known & (log.user == log.user[row])
        for label in (0, 1):
            recent = own & (log.value == label) & (log.time >= now - (window or 99) * SECOND)
            assert [item for item in found.history[row, label] if item] == list(log.item[recent][::-1][:3])
        assert found.user[row, 0] == pytest.approx(np.log1p(own.sum()), abs=1e-5)
        ages = now - log.time[known & (log.item == log.item[row])]
        assert found.pair[row, 0] == pytest.approx(np.log1p((0.5 ** (ages / slow_half_life)).sum()), abs=1e-4)


def test_late_events_give_the_same_decayed_counts():
    log = make_log([(1, 1, time, time % 3 == 0) for time in range(0, 3000, 100)])
    in_order = make_state(log)
    in_order.update(log)
    shuffled = make_state(log)
    shuffled.update(log.take(np.random.default_rng(0).permutation(30)))
    assert_allclose(shuffled.read(afterwards(log)).user, in_order.read(afterwards(log)).user, atol=1e-4)


@settings(deadline=None, derandomize=True, max_examples=40)
@given(st.lists(st.tuples(st.integers(1, 2), st.integers(0, 1)), min_size=5, max_size=30), st.data())
def test_a_retracted_skip_and_a_late_like_count_as_a_like(rows, data):
    """Each user meets an item once, as without a window the history holds no times to tell two showings apart."""
    rows = [(1, 0), (2, 1), *rows]
    log = make_log([(user, 1 + sum(u == user for u, _ in rows[:n]), n, label) for n, (user, label) in enumerate(rows)])
    skips = np.flatnonzero(log.value == 0).tolist()
    late = data.draw(st.lists(st.sampled_from(skips), min_size=1, max_size=SPARE_SLOTS, unique=True))
    likes = log.take(np.array(late))._replace(value=np.ones(len(late), np.float32))
    options = {"history": 2, "window": data.draw(st.sampled_from([None, "20s"]))}

    corrected = make_state(log, **options)
    corrected.update(log)
    corrected.retract(log.take(np.array(late)))
    corrected.update(likes)
    never_skipped = make_state(log, **options)
    never_skipped.update(log.take(~np.isin(np.arange(len(rows)), late)))
    never_skipped.update(likes)

    for found, expected in zip(corrected.read(afterwards(log)), never_skipped.read(afterwards(log)), strict=True):
        assert_allclose(found, expected, atol=1e-4)


def test_a_skip_of_a_forgotten_user_is_not_retracted():
    log = make_log([(1, 1, 0, 0), (2, 1, 1, 0), (2, 1, 2, 1)])
    state = make_state(log)
    state.update(log)
    state.forget(1)
    before = state.read(afterwards(log))
    state.retract(log.take(slice(1)))
    assert_array_equal(state.read(afterwards(log)).pair, before.pair)


def test_a_state_of_likes_only_ignores_skips():
    log = make_log([(n % 3 + 1, n % 7 + 1, n, n % 2) for n in range(40)])
    packed = []
    for events in (log, log.take(log.value == 1)):
        state = make_state(log, parts=("counts", "history", "learners"), likes_only=True, memory_slots=64)
        state.update(events)
        metadata, arrays = state.pack(4, 8)
        packed.append((metadata, {key: array.tobytes() for key, array in arrays.items()}))
    assert packed[0] == packed[1]


@pytest.mark.parametrize("memory_slots", [16, 4096])
def test_a_forgotten_users_affinities_are_not_saved_and_change_nothing(memory_slots):
    log = make_log([(n % 3 + 1, n % 11 + 1, n, n % 2) for n in range(90)])
    names = FeatureNames(pair=("repeat_evidence", "repeat_weight"))
    state = make_state(log, names, ("counts", "learners"), memory_slots=memory_slots)
    state.update(log.take(slice(60)))
    serial = state.tables.user_counts["serial"][2]
    assert serial in state.tables.affinities["owner"]

    state.forget(2)
    held = state.tables.affinities.copy()
    loaded = State.unpack(*state.pack(4, 12), names, 0)
    loaded.tables = type(loaded.tables)(*(table.copy() for table in loaded.tables))
    assert_array_equal(state.tables.affinities, held)
    assert set(loaded.tables.affinities["owner"]) == set(held["owner"]) - {serial}
    assert not state.read(afterwards(log)).pair[log.user == 2].any()

    for each in (state, loaded):
        each.update(log.take(slice(60, 66)))
    assert_array_equal(state.read(afterwards(log)).pair, loaded.read(afterwards(log)).pair)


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
    state = make_state(log, FeatureNames(pair=("repeat_evidence",)), ("counts", "learners"), memory_slots=64)
    state.update(log)
    assert len(state.tables.affinities) == 66
    evidence = state.read(afterwards(log)).pair[:, 0]
    assert evidence[-1] == pytest.approx(1)
    assert evidence[0] == 0


def test_minhash_bands_are_shared_as_often_as_texts_overlap():
    words = np.random.default_rng(0).integers(1, 2**32, (4000, 10), np.uint32)
    shared = band_keys(np.ascontiguousarray(words[:, :9])) == band_keys(np.ascontiguousarray(words[:, 1:]))
    assert shared.mean(axis=0) == pytest.approx(0.8 ** np.array(BANDS), abs=0.03)
