"""With `idle_after`, users who stay away leave memory, and the store keeps their events."""

import time
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from numpy.testing import assert_allclose

import dayzero as dz
from dayzero.bundle.idle import evict_idle_users
from dayzero.data.times import moment
from tests.contract.cases import CASES, CUT, ITEMS

AUTO = [case for case in CASES if case.spec.name == "auto"]


def visits(case, users, when, outcome=None):
    rows = pl.DataFrame({"user": users}).join(pl.DataFrame({"item": ["a70", "a75"]}), how="cross")
    return rows.with_columns(pl.lit(case.log.best if outcome is None else outcome).alias(case.log.outcome), time=when)


def evict(rec, before):
    return sum(evict_idle_users(rec._shared, moment(before, "before")))


def scores(rec, user):
    return rec.rank(user, ITEMS["item"]).sort("item")["score"]


@pytest.mark.parametrize("case", AUTO, ids=str)
def test_memory_levels_off_and_the_items_keep_what_idle_users_taught(case):
    rec = case.fitted()
    rows = []
    for day in range(1, 6):
        today = CUT + timedelta(days=day)
        rec.observe(visits(case, [f"{day}-{number}" for number in range(150)], today))
        trending = scores(rec, None)
        assert evict(rec, today) == (150 if day > 1 else 0)
        assert_allclose(scores(rec, None), trending, atol=1e-6)
        rows.append(len(rec._shared.bundle.catalogue.users))
    assert rows[1] == rows[-1]
    assert rec.knows("5-0")
    assert not rec.knows("4-0")
    assert rec.knows("u1"), "her events from the training file may yet be imported"


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_new_user_inherits_nothing_with_a_row(case):
    rec = case.fitted()
    rec._shared.bundle.learned.digest.claimed[:] = True  # as after a fit on a store
    assert evict(rec, CUT + timedelta(days=1)) == case.log.past["user"].n_unique()
    rec.add_users({"user": "heir"})
    assert rec._shared.bundle.catalogue.users.row("heir") == 1
    assert_allclose(scores(rec, "heir"), scores(rec, None), atol=1e-6)
    assert rec.history("heir").is_empty()
    assert len(rec.recommend("heir", 1000)) == len(rec.recommend(None, 1000))
    assert evict(rec, CUT + timedelta(days=1)) == 0


def test_a_user_who_only_ignored_things_leaves_too_and_frees_their_list():
    (case,) = (case for case in AUTO if case.kind == "actions")
    rec = case.fitted()
    for day in range(1, 4):
        rec.observe({"user": f"day-{day}", "item": "a70", "label": 0, "time": CUT + timedelta(days=day)})
        assert evict(rec, CUT + timedelta(days=day)) == 0
        assert evict(rec, CUT + timedelta(days=day, hours=1)) == 1
    assert rec._shared.bundle.model.state.tables.globals["ignored_rows"] == 2


@pytest.mark.parametrize("case", AUTO, ids=str)
def test_a_served_model_evicts_by_the_clock_and_the_store_keeps_everything(case, tmp_path):
    case.fitted().save(tmp_path / "m.dz")
    now = datetime.now(UTC)
    with dz.load(tmp_path / "m.dz", store=tmp_path / "m.db") as rec:
        rec.observe(visits(case, ["gone"], now - timedelta(days=3)))
        rec.observe(visits(case, ["here"], now))
    with dz.load(tmp_path / "m.dz", store=tmp_path / "m.db", idle_after="2d") as rec:
        deadline = time.monotonic() + 60
        while rec.knows("gone"):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        assert rec.knows("here")
    case.fit(case.log.past[::2]).save(tmp_path / "next.dz")
    with dz.load(tmp_path / "next.dz", store=tmp_path / "m.db") as rec:
        assert sorted(rec.history("gone")["item"]) == ["a70", "a75"]
