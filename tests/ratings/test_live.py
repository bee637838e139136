"""Ratings that arrive after the fit."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dayzero.base.arrays import end_to_end
from dayzero.base.log import Query, Tokens
from dayzero.base.units import DAY
from dayzero.models.ratings import scorer


def test_a_new_user_counts_at_once(world, model):
    kind, harsh = world.users, world.users + 1
    model.resize(world.users + 2, world.items)
    unknown = model.score(world.ask(0, range(20, 60))).mean()
    model.update(world.log([kind] * 10 + [harsh] * 10, list(range(1, 11)) * 2, [5] * 10 + [1] * 10))
    assert model.score(world.ask(kind, range(20, 60))).mean() > unknown + 0.5
    assert model.score(world.ask(harsh, range(20, 60))).mean() < unknown - 0.5


@pytest.mark.parametrize("name", ["factors", "auto"])
def test_folding_in_finds_a_new_users_taste(world, fitted, name):
    train, test = (log.take(log.user > 250) for log in (world.train, world.test))
    model = world._replace(train=world.train.take(world.train.user <= 250)).fit(name)
    model.update(train)
    late = world._replace(test=test)
    assert late.rmse(model) < late.rmse(fitted(name)) + 0.04


def test_a_new_item_warms_up_for_everyone(world, model):
    loved, hated = world.items - 1, world.items - 7
    model.update(world.log(list(range(1, 21)) * 2, [loved] * 20 + [hated] * 20, [5] * 20 + [1] * 20))
    assert np.subtract(*model.score(world.ask(99, [loved, hated]))) > 2


def test_batches_change_nothing(world, model):
    again = world.test.take(slice(100))._replace(value=np.full(100, 2, np.float32))
    log = end_to_end([world.test, again])
    split = copy.deepcopy(model)
    model.update(log)
    for rows in np.array_split(np.arange(len(log.user)), 40):
        split.update(log.take(rows))
    split.update(log.take(slice(0)))
    assert_allclose(split.score(world.train.queries()), model.score(world.train.queries()), atol=1e-5)


def test_the_latest_rating_of_an_item_counts(world, model):
    user = 7
    items = np.append(world.train.item[world.train.user == user][:15], world.items - 1)
    before, once = model.score(world.catalogue(user)), copy.deepcopy(model)
    for value, day in ((5, 398), (1, 400), (4, 399)):
        model.update(world.log(user, items, value, day * DAY))
    once.update(world.log(user, items, 1, 400 * DAY))
    assert_allclose(model.score(world.catalogue(user)), once.score(world.catalogue(user)), atol=1e-5)
    assert model.score(world.catalogue(user)).mean() < before.mean() - 0.1


def test_a_fit_reads_only_the_latest_rating(world, fitted):
    stale = world.train.take(slice(500))
    old = (stale.user, stale.item, 6 - stale.value, stale.time - DAY)
    new = (world.train.user, world.train.item, world.train.value, world.train.time)
    model = world._replace(train=world.log(*map(np.append, old, new))).fit("rbm")
    assert_array_equal(model.score(world.test.queries()), fitted("rbm").score(world.test.queries()))


def test_a_forgotten_user_is_a_stranger_and_leaves_no_live_trace(world, model):
    stranger = model.score(world.catalogue(0))
    model.update(world.log(7, [world.items - 1, 1], 5, 123_456_789_012_345))
    model.forget(7)
    assert_allclose(model.score(world.catalogue(7)), stranger, atol=1e-5)
    assert 123_456_789_012_345 not in model.pack()[1]["history/time"]


@pytest.mark.parametrize("name", ["factors", "auto"])
def test_the_shortlist_holds_the_best_items_and_one_that_was_loved_since(world, fitted, name, monkeypatch):
    monkeypatch.setattr(scorer, "_SHORTLIST", 5)
    model = fitted(name)
    loved = world.items - 3  # unrated, and of the worst genre
    model.update(world.log(range(10, 60), loved, 5))
    allowed = np.arange(world.items) % 7 > 0
    for user in (0, 1, 2, 3):
        view = model.scorer(Query(user, 401 * DAY, Tokens.blank(1)))
        shortlist = view.retrieve(SimpleNamespace(mask=lambda: allowed), k=2)
        assert len(shortlist) == 25
        assert allowed[shortlist].all()
        assert loved in shortlist
        everything = np.flatnonzero(allowed).astype(np.int32)
        assert_allclose(np.sort(view.score(shortlist))[-2:], np.sort(view.score(everything))[-2:], atol=1e-5)
