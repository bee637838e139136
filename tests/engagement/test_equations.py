"""Each head against a direct, slow reading of its equation, and PyTorch against NumPy."""

import numpy as np
import pytest
import torch
from dayzero.models.engagement.network.bags import Bag
from dayzero.models.engagement.network.layers import Layers
from dayzero.models.engagement.network.learning import DeviceLearner, Learner
from numpy.testing import assert_allclose

from dayzero.base.arrays import each_array
from dayzero.models.engagement.network.design import Inputs, NetworkConfig, Sizes
from dayzero.models.engagement.network.network import HEADS
from dayzero.models.engagement.network.paper import item_network
from dayzero.models.engagement.settings import EngagementSettings
from dayzero.models.engagement.state.state import PAIR_SIGNALS
from dayzero.models.engagement.state.tables import USER_SIGNALS

ROWS, ITEMS, K, WIDTH = 12, 9, 4, 6


def case(name, **settings):
    """Random weights and inputs, with every history length from 0 to k."""
    random = np.random.default_rng(0)

    def normal(*shape):
        return random.normal(size=shape).astype(np.float32)

    design = NetworkConfig(
        name, EngagementSettings(history=K, width=WIDTH, hidden=8, **settings), Sizes(20, 1, 1, 5, ITEMS), False
    )
    lengths = random.permutation(np.arange(ROWS * 2) % (K + 1)).reshape(ROWS, 2, 1)
    history = (random.integers(1, ITEMS, (ROWS, 2, K)) * (np.arange(K) < lengths)).astype(np.int32)
    none = Bag(np.zeros((ROWS, 0), np.int32), normal(ROWS, 0))
    item, user = (random.integers(1, top, ROWS, np.int32) for top in (ITEMS, 5))
    signals = normal(ROWS, len(USER_SIGNALS)), normal(ROWS, len(PAIR_SIGNALS["learners"]))
    inputs, tokens = (
        Inputs(item, history, *signals, user, none, none),
        Bag(random.integers(20, size=(ITEMS, 3), dtype=np.int32), normal(ITEMS, 3)),
    )
    learner = Learner(random, "cpu")
    forward(learner, design, as_tensors(tokens), as_tensors(inputs))
    weights = {key: normal(*weight.shape) * np.float32(0.4) for key, weight in learner.weights.items()}
    return design, {key: np.asarray(weight) for key, weight in weights.items()}, tokens, inputs


def as_tensors(tree):
    return each_array(torch.from_numpy, tree)


def forward(net, design, tokens, inputs):
    return HEADS[design.name](net, design, item_network(net, design, tokens, None), inputs)


def slow_logit(design, w, tokens, inputs, row):
    settings = design.settings

    def f(item):
        vector = w["F.bias"] + sum(x * w["F.tokens"][t] for t, x in zip(*(p[item] for p in tokens), strict=True) if t)
        for layer in range(1, design.depth):
            vector = vector + np.maximum(vector @ w[f"F.{layer}"] + w[f"F.{layer}.bias"], 0)
        return vector

    def representative(label):
        members = [item for item in inputs.history[row, label] if item]
        if not members or settings.classes == ("likes", "skips")[label]:
            return np.zeros(WIDTH)
        shares = np.exp(4 * w["G.recency"][label, : len(members)]) if settings.mean == "weighted" else None
        return np.average([f(item) for item in members], axis=0, weights=shares)

    def ctr(name):
        return w[f"{name}.ctr"][0] * inputs.user_signals[row, USER_SIGNALS.index("user_rate")] if settings.ctr else 0

    t, r0, r1 = f(inputs.item[row]), representative(0), representative(1)
    if design.name == "nlba":
        h = t
        for layer in range(settings.layers):
            v0, v1 = np.split(w[f"V.{layer}"], 2)
            h = np.maximum(h @ w[f"W.{layer}"] + r0 @ v0 + r1 @ v1 + ctr(f"V.{layer}"), 0)
        v0, v1 = np.split(w["v"], 2)
        return h @ w["w"] + r0 @ v0 + r1 @ v1 + ctr("v")
    logit = np.atleast_1d(w["b"] + ctr("b") + t @ (w["w0"] * r0 + w["w1"] * r1))
    if design.name == "lwa-star":
        logit = logit + np.maximum(t @ w["alone.hidden"] + w["alone.hidden.bias"], 0) @ w["alone.out"]
    return logit


@pytest.mark.parametrize("name", ["lwa", "lwa-star", "nlba"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"mean": "plain", "ctr": False},
        {"classes": "likes", "depth": 1},
        {"classes": "skips", "depth": 5, "layers": 3},
    ],
)
def test_head_matches_its_equation(name, settings):
    design, weights, tokens, inputs = case(name, **settings)
    expected = [slow_logit(design, weights, tokens, inputs, row) for row in range(ROWS)]
    assert_allclose(forward(Layers(weights), design, tokens, inputs), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", HEADS)
@pytest.mark.parametrize("kind", [Learner, DeviceLearner])
def test_training_and_serving_compute_the_same(name, kind):
    design, weights, tokens, inputs = case(name)
    learner = kind(None, "cpu")
    learner.weights = {key: torch.from_numpy(weight) for key, weight in weights.items()}
    trained = forward(learner, design, as_tensors(tokens), as_tensors(inputs))
    assert_allclose(trained, forward(Layers(weights), design, tokens, inputs), rtol=1e-4, atol=1e-4)


def test_pooling_has_the_gradient_of_embedding_bag():
    seeded = torch.Generator().manual_seed(0)
    table, weight = (torch.randn(shape, generator=seeded, requires_grad=True) for shape in ((7, 5), (6, 4)))
    index = torch.randint(7, (6, 4), generator=seeded, dtype=torch.int32)
    library = torch.nn.functional.embedding_bag(index, table, mode="sum", per_sample_weights=weight, padding_idx=0)
    ours = Learner(None, "cpu").pool(table, index, weight)
    torch.testing.assert_close(*(torch.autograd.grad(out.sin().sum(), [table, weight]) for out in (ours, library)))
