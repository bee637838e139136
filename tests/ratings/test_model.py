"""What the rating models promise beyond the contract of all models."""

import json
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pydantic
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dayzero.base.log import Query, Tokens
from dayzero.base.units import DAY
from dayzero.models.ratings import history
from dayzero.models.ratings.model import RatingModel
from dayzero.models.ratings.plans import PLANS
from dayzero.models.ratings.settings import RatingSettings
from dayzero.models.ratings.table import RatingTable
from dayzero.runtime.job import Job


def test_predictions_are_in_scale_for_anyone_at_any_time(world, model):
    model.resize(world.users + 1, world.items + 1)
    grid = np.meshgrid([0, 1, world.users], [0, 1, world.items - 1, world.items], [-DAY * 9999, 0, DAY * 99999])
    scores = model.score(world.ask(*(axis.ravel() for axis in grid)))
    assert scores.dtype == np.float32
    assert ((scores >= 1) & (scores <= 5)).all()
    assert model.score(world.ask(0, 0))[0] == pytest.approx(world.train.value.mean(), abs=0.5)
    assert model.score(world.ask([], [])).shape == (0,)


def test_the_distribution_has_the_score_as_its_mean(world, model):
    queries = world.test.queries()
    shares = model.distribution(queries)
    assert_allclose(shares.sum(axis=1), 1, atol=1e-5)
    assert_allclose(shares @ model.levels, model.score(queries), atol=1e-4)


def test_a_score_ignores_the_other_pairs(world, model, monkeypatch):
    queries = world.test.queries()
    together = model.score(queries)
    assert_allclose([model.score(queries.take([row]))[0] for row in range(8)], together[:8], atol=1e-5)
    assert_allclose(model.score(world.catalogue(3)), model.score(world.ask(3, range(world.items))), atol=1e-5)
    monkeypatch.setattr(history, "PART_SIZE", 2000)
    assert_allclose(model.score(queries), together, atol=1e-5)


def test_the_scorer_agrees_with_scores_of_pairs(world, model):
    model.update(world.test.take(slice(200)))
    pairs = world.catalogue(world.test.user[0])
    scorer = model.scorer(Query(int(pairs.user[0]), int(pairs.time[0]), pairs.context))
    assert_allclose(scorer.score(pairs.item), model.score(pairs), atol=1e-5)


def test_packing_and_scoring_change_nothing(world, model):
    model.update(world.test.take(slice(50)))  # which leaves gaps among the histories
    before = pickle.dumps(model)
    model.pack()
    model.score(world.test.queries())
    assert pickle.dumps(model) == before


def test_a_refit_is_the_same_with_more_threads_and_unrated_rows(world, model, recipe):
    tokens = Tokens(*(np.concatenate((column, column[:30])) for column in world.tokens))
    again = world._replace(tokens=tokens, users=world.users + 9).fit(recipe[0], threads=3, **recipe[1])
    assert_array_equal(again.score(world.test.queries()), model.score(world.test.queries()))


@pytest.mark.parametrize("name", ["rbm", "factors"])
def test_the_seed_matters(world, fitted, name):
    assert world.rmse(world.fit(name, seed=1)) != world.rmse(fitted(name))


def test_a_packed_model_goes_on_as_the_original(world, model):
    model.update(world.test.take(slice(50)))
    metadata, arrays = model.pack()
    loaded = RatingModel.unpack(json.loads(json.dumps(metadata, allow_nan=False)), arrays)
    assert loaded.describe() == json.loads(json.dumps(model.describe()))
    for each in (model, loaded):
        each.update(world.test.take(slice(50, 90)))
    assert_array_equal(loaded.score(world.test.queries()), model.score(world.test.queries()))


def test_a_blend_describes_its_members(fitted):
    members = fitted("bellkor").describe()["members"]
    assert len(members) == 7
    assert sum(member["weight"] for member in members) == pytest.approx(1)
    errors = {member["name"]: member["probe_rmse"] for member in fitted("auto").describe()["members"]}
    assert errors["factors"] < errors["bias"]


def test_progress_reaches_its_total(world):
    calls = []
    world.fit("auto", job=Job(lambda *call: calls.append(call)), sweeps=2, passes=2)
    assert len({stage for stage, done, total in calls if done == total}) == 2


def test_check_finds_the_first_rating_outside_the_scale(fitted):
    model = fitted("bias")
    assert model.check(np.array([1, 2.5, 5], np.float32)) is None
    assert [model.check(np.array([3, bad, 9], np.float32)) for bad in (0.5, 5.5, np.nan)] == [1, 1, 1]


def test_a_continuous_scale_is_binned_and_says_so(simulate):
    world = simulate(continuous=True)
    model = world.fit("auto")
    assert "binned into 11 levels" in model.describe()["notes"][0]
    assert world.rmse(model) < 0.5 * world.test.value.std()


@pytest.mark.parametrize("name", PLANS)
@pytest.mark.parametrize("oddity", ["one rating", "one level", "no time", "no features", "huge values"])
def test_odd_data_gives_scores_in_scale(world, name, oddity):
    log = world.train.take(slice(1 if oddity == "one rating" else 4000))
    changes = {"one level": {"value": log.value * 0 + 4}, "no time": {"time": log.time * 0}}
    log = log._replace(**(changes | {"huge values": {"value": log.value * 1e9}}).get(oddity, {}))
    tokens = Tokens.blank(world.items) if oddity == "no features" else world.tokens
    scores = world._replace(train=log, tokens=tokens).fit(name, sweeps=8, passes=2).score(world.test.queries())
    assert ((scores >= log.value.min()) & (scores <= log.value.max())).all()


def test_day_units_need_the_user_side():
    with pytest.raises(pydantic.ValidationError, match="side=user"):
        RatingSettings(side="item", day_units=2)


def test_frequency_counts_the_day_so_far_or_under_contest_rules_all_of_it():
    time = np.append(np.arange(50), DAY)
    table = (1, np.zeros(51, np.int32), np.arange(51, dtype=np.int32), time, np.ones(51, np.float32))
    assert RatingTable.of(*table, whole_day=False).frequency.tolist() == [0] * 6 + [1] * 39 + [2] * 5 + [0]
    assert RatingTable.of(*table, whole_day=True).frequency.tolist() == [2] * 50 + [0]


def test_the_rating_models_do_not_import_pytorch():
    program = "import sys, dayzero.models.ratings.model; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_memory_does_not_grow_with_sweeps(world, fitted):
    def peak(sweeps):
        tracemalloc.start()
        world.fit("factors", sweeps=sweeps)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    fitted("factors")
    assert peak(80) < 1.1 * peak(8)
