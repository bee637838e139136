"""Each model finds what was planted for it."""

import numpy as np
import pytest

from dayzero.models.ratings.blend import BlendInputs, LinearBlend
from dayzero.models.ratings.factors.posterior import Observations, draw_rows
from dayzero.models.ratings.neighbours import SparseVectors, near_in_space, near_in_tokens
from dayzero.models.ratings.plans import PLANS
from dayzero.models.ratings.settings import RatingSettings


def test_each_equation_beats_the_one_before(simulate):
    world = simulate(users=1500, items=50, taste=0.0, mood=0.6, binge=0.6)
    errors = [world.rmse(world.fit("rbm", equation=equation, passes=30)) for equation in (19, 20, 21)]
    assert errors[1] < errors[0] - 0.05
    assert errors[2] < errors[1] - 0.01


def test_the_day_bias_and_the_day_units_each_find_moods(simulate):
    world = simulate(taste=0.0, mood=0.9)
    neither = world.rmse(world.fit("rbm", day_rate=0, passes=40))
    assert world.rmse(world.fit("rbm", passes=40)) < neither - 0.02
    assert world.rmse(world.fit("rbm", day_rate=0, day_units=8, passes=40)) < neither - 0.02


@pytest.mark.parametrize("side", ["user", "item"])
def test_hidden_units_find_tastes(world, fitted, side):
    assert world.rmse(world.fit("rbm", side=side, passes=60, hidden=16)) < world.rmse(fitted("bias")) - 0.05


def test_factors_and_auto_find_tastes(world, fitted):
    baseline, factors = world.rmse(fitted("bias")), world.rmse(fitted("factors"))
    assert baseline < 0.85 * world.test.value.std()
    assert factors < baseline - 0.15
    assert world.rmse(fitted("factors", ordinal=True)) < baseline - 0.15
    assert world.rmse(fitted("auto")) < factors + 0.01


@pytest.mark.parametrize("name", ["factors", "auto"])
def test_features_place_items_that_have_no_ratings(world, fitted, name):
    cold = np.arange(world.items - 12, world.items)
    scores = fitted(name).score(world.ask(0, cold))
    assert np.corrcoef(scores, world.tokens.index[cold, 0])[0, 1] > 0.85


@pytest.mark.parametrize("count", [0, 2, 4, 600])
def test_a_row_is_drawn_from_its_exact_posterior(count):
    random, size, rows = np.random.default_rng(0), 4, 9
    design, target = random.normal(size=(count, size)), random.normal(size=count)
    weight, entry = random.uniform(0.5, 2, count), np.arange(count, dtype=np.int32)
    floats = (each.astype(np.float32) for each in (design, target, weight))
    observed = Observations(np.arange(rows + 1) * count, np.tile(entry, rows), entry, *floats)
    # A draw is linear in its noise, so unit vectors as noise reveal its covariance.
    means, draws = np.empty((2, rows, size), np.float32)
    draw_rows(observed, np.eye(rows, 2 * size, dtype=np.float32), means, draws, 0, rows)
    covariance = np.linalg.inv(np.eye(size) + design.T * weight @ design)
    np.testing.assert_allclose(means[0], covariance @ design.T @ (weight * target), atol=1e-5)
    np.testing.assert_allclose((draws - means).T @ (draws - means), covariance, atol=1e-5)


def test_the_blend_finds_the_weights():
    random = np.random.default_rng(0)
    members = random.normal(size=(5000, 3)).astype(np.float32)
    ratings = members @ [0.7, 0.3, 0] + random.normal(0, 0.1, len(members))
    nothing = members[:, :0]
    blend = LinearBlend.fit(np.full(3, 1 / 3), BlendInputs(members, nothing, nothing), ratings, np.arange(len(members)))
    np.testing.assert_allclose(blend.weights(), [0.7, 0.3, 0], atol=0.02)


def test_sparse_and_dense_neighbours_agree():
    random, start = np.random.default_rng(0), np.array([0, 7, 7, 20])
    user, residual = np.array([0, 0, 1, 2, 2], np.int32), random.normal(size=20).astype(np.float32)
    index = random.permuted(np.tile(np.arange(1, 6, dtype=np.int32), (25, 1)), axis=1)[:, :3].copy()
    weight, dense = random.uniform(-0.2, 0.8, (25, 3)).astype(np.float32), np.zeros((25, 6), np.float32)
    np.put_along_axis(dense, index, weight, axis=1)
    index <<= 20  # so that all tokens share one list of the inverted index
    rated = SparseVectors(index[:20], weight[:20])
    asked = SparseVectors(index[20:], weight[20:])
    found = near_in_tokens(start, residual, rated, user, asked)
    np.testing.assert_allclose(found, near_in_space(start, residual, dense[:20].T.copy(), user, dense[20:]), atol=1e-6)
    squares = np.square((dense[:7] @ dense[20]).clip(0))
    assert found[0, 0] == pytest.approx(squares @ residual[:7] / (squares.sum() + 0.5), abs=1e-5)


def test_the_paper_preset_plans_the_seven_machines_of_the_report():
    settings = RatingSettings(preset="paper")
    assert (settings.user_rate, settings.day_rate, settings.frequency_rate) == (0.0025, 0.008, 0.0002)
    assert RatingSettings(preset="paper", hidden=9).hidden == 9
    assert [run.names for run in PLANS["bellkor"](settings).runs] == [
        ["eq. 20, 200 units, 52 passes"],
        [f"eq. 20, 400 units, {passes} passes" for passes in (62, 82, 100)],
        [f"eq. 21, 200 units, {passes} passes" for passes in (90, 140)],
        ["eq. 22, 50 + 50 units, 70 passes"],
    ]


def test_only_contest_rules_read_the_pairs(world, fitted):
    queries = world.test.queries()
    np.testing.assert_array_equal(world.fit("auto", queries).score(queries), fitted("auto").score(queries))
    blind, told = (world.fit("rbm", pairs, contest=True) for pairs in (None, queries))
    assert np.abs(blind.score(queries) - told.score(queries)).max() > 0.01
    assert world.rmse(world.fit("auto", queries, contest=True)) < world.rmse(fitted("auto")) + 0.02
