"""Visitors, related items and audiences, for every model on every kind of log."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import dayzero as dz
from tests.contract.cases import CASES, CUT, ITEMS

every_case = pytest.mark.parametrize("case", CASES, ids=str)
ALL_ITEMS = sorted(ITEMS["item"])
CLICKS = ["a61", "a70", "a75"]
LATER = CUT + timedelta(hours=1)


def scores(ranking):
    return ranking.sort("item")["score"].to_numpy()


@every_case
def test_they_write_nothing_and_survive_a_reload(case, tmp_path):
    def answers(rec):
        lists = [rec.recommend(user, 5, history=[*CLICKS, "typo"]) for user in (None, "u1", "stranger")]
        return [*lists, rec.recommend(None, 5), rec.similar("a70", 5), rec.similar(CLICKS, 5), rec.audience("a75", 5)]

    rec = case.fitted()
    rec.save(tmp_path / "before.dz")
    found = answers(rec)
    rec.save(tmp_path / "after.dz")
    assert (tmp_path / "after.dz").read_bytes() == (tmp_path / "before.dz").read_bytes()
    for first, again in zip(found, answers(dz.load(tmp_path / "before.dz")), strict=True):
        assert len(first) == 5
        assert first["score"].is_finite().all()
        assert_allclose(first["score"], again["score"], atol=1e-5)


@every_case
@pytest.mark.parametrize("user", [None, "u1"])
def test_a_history_scores_nearly_as_the_same_likes_would_once_observed(case, user):
    rec = case.fitted()
    had = case.log.past.filter(user=user or "")["item"]
    clicks = [item for item in ALL_ITEMS[::-1] if item not in had and item < "a8"][:3]
    others = [item for item in ALL_ITEMS if item not in clicks]
    without = scores(rec.rank(user, others, at=LATER))
    visiting = scores(rec.rank(user, others, history=clicks, at=LATER))
    assert_allclose(scores(rec.rank(user, others[:7], history=clicks, at=LATER)), visiting[:7], atol=1e-5)
    assert not set(clicks) & set(rec.recommend(user, 100, history=clicks)["item"])

    times = [LATER - timedelta(microseconds=back) for back in (3, 2, 1)]
    likes = pl.DataFrame({"user": user or "ana", "item": clicks, "time": times, case.log.outcome: case.log.best})
    rec.observe(likes)
    known = scores(rec.rank(user or "ana", others, at=LATER))
    if case.kind == "actions" and case.spec.name == "auto":  # it has learned that visitors differ
        assert np.corrcoef(np.log(visiting), np.log(known))[0, 1] > 0.8
        assert not np.allclose(visiting, without, rtol=0.01)
    else:
        assert np.abs(visiting - known).mean() <= 0.5 * np.abs(without - known).mean() + 1e-5


@every_case
def test_related_items_obey_the_rules_and_a_basket_has_no_order(case):
    rec = case.fitted()
    found = rec.similar(CLICKS, 4, max_per={"author": 1}, exclude=["a1"])
    assert not {"a1", *CLICKS} & set(found["item"])
    assert ITEMS.join(found, on="item")["author"].n_unique() == 4
    assert rec.similar(CLICKS[::-1], 4, max_per={"author": 1}, exclude=["a1"]).equals(found)
    whole = dict(rec.similar(CLICKS, 100).rows())
    assert_allclose(found["score"], [whole[item] for item in found["item"]], atol=1e-5)


@pytest.mark.parametrize("case", [case for case in CASES if case.spec.name == "auto"], ids=str)
def test_an_item_added_a_moment_ago_finds_its_like(case):
    rec = case.fitted()
    rec.add_items({"item": ["one", "two"], "title": ["Zebra quilts of Peru", "Quilts of zebra wool"]})
    assert rec.similar("one", 3)["item"][0] == "two"


@every_case
def test_an_audience_holds_only_known_users_who_have_not_had_the_item(case):
    rec = case.fitted()
    past = case.log.past
    expected = set(past["user"]) - set(past.filter(item="a40")["user"])
    forgotten = min(expected)
    rec.forget(forgotten)
    found = rec.audience("a40", 1000)
    assert sorted(found["user"]) == sorted(expected - {forgotten})
    assert found["score"].is_sorted(descending=True)


@pytest.mark.parametrize("case", [case for case in CASES if case.spec.name == "auto"], ids=str)
def test_of_two_users_with_the_same_likes_the_one_who_was_here_lately_comes_first(case):
    rec = case.fitted()
    for user, time in (("gone", CUT), ("here", CUT + timedelta(days=20))):
        rec.observe([{"user": user, "item": item, "time": time, case.log.outcome: case.log.best} for item in CLICKS])
    found = dict(rec.audience("a76", 100).rows())
    assert found["here"] > 3 * found["gone"]
