"""Each head against a direct, slow reading of its equation, and PyTorch against NumPy."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from dayzero.base.arrays import each_array
from dayzero.models.engagement.config import HeadInputs, ModelConfig, TableSizes
from dayzero.models.engagement.network.network import HEADS
from dayzero.models.engagement.network.paper import item_network
from dayzero.models.engagement.settings import EngagementSettings
from dayzero.models.neural.bags import Bag
from dayzero.models.neural.layers import Layers
from dayzero.models.neural.torch_layers import DeviceLayers, TorchLayers
from dayzero.models.specs import find_spec

ROWS = 12
ITEMS = 9
USERS = 5
TOKENS = 20
K = 4
WIDTH = 6


def case(name, **settings):
    """Random weights and inputs, with every history length from 0 to k."""
    random = np.random.default_rng(0)

    def normal(*shape):
        return random.normal(size=shape).astype(np.float32)

    architecture = find_spec("impressions", name).architecture
    config = ModelConfig(
        head=architecture.head,
        depth=settings.get("depth", architecture.depth),
        features=architecture.features,
        settings=EngagementSettings(history=K, width=WIDTH, hidden=8, **settings),
        sizes=TableSizes(item_tokens=TOKENS, user_tokens=1, context_tokens=1, users=USERS, items=ITEMS),
        likes_only=False,
    )
    lengths = random.permutation(np.arange(ROWS * 2) % (K + 1)).reshape(ROWS, 2, 1)
    no_tokens = Bag(np.zeros((ROWS, 0), np.int32), normal(ROWS, 0))
    inputs = HeadInputs(
        item=random.integers(1, ITEMS, ROWS, np.int32),
        history=random.integers(1, ITEMS, (ROWS, 2, K), np.int32) * (np.arange(K) < lengths),
        user_features=normal(ROWS, len(config.features.user)),
        pair_features=normal(ROWS, len(config.features.pair)),
        user=random.integers(1, USERS, ROWS, np.int32),
        user_tokens=no_tokens,
        context=no_tokens,
    )
    tokens = Bag(random.integers(TOKENS, size=(ITEMS, 3), dtype=np.int32), normal(ITEMS, 3))
    layers = TorchLayers(0, "cpu")
    forward(layers, config, as_tensors(tokens), as_tensors(inputs))
    weights = {key: np.asarray(normal(*weight.shape) * np.float32(0.4)) for key, weight in layers.weights.items()}
    return config, weights, tokens, inputs


def as_tensors(tree):
    return each_array(torch.from_numpy, tree)


def forward(net, config, tokens, inputs):
    return HEADS[config.head](net, config, item_network(net, config, tokens, None), inputs)


def slow_logit(config, w, tokens, inputs, row):
    settings = config.settings

    def f(item):
        vector = w["F.bias"] + sum(x * w["F.tokens"][t] for t, x in zip(*(p[item] for p in tokens), strict=True) if t)
        for layer in range(1, config.depth):
            vector = vector + np.maximum(vector @ w[f"F.{layer}"] + w[f"F.{layer}.bias"], 0)
        return vector

    def representative(label):
        members = [item for item in inputs.history[row, label] if item]
        if not members or settings.classes == ("likes", "skips")[label]:
            return np.zeros(WIDTH)
        shares = np.exp(4 * w["G.recency"][label, : len(members)]) if settings.mean == "weighted" else None
        return np.average([f(item) for item in members], axis=0, weights=shares)

    def ctr(name):
        user_rate = inputs.user_features[row, config.features.user.index("user_rate")]
        return w[f"{name}.ctr"][0] * user_rate if settings.ctr else 0

    t = f(inputs.item[row])
    r0 = representative(0)
    r1 = representative(1)
    if config.head == "nlba":
        h = t
        for layer in range(settings.layers):
            v0, v1 = np.split(w[f"V.{layer}"], 2)
            h = np.maximum(h @ w[f"W.{layer}"] + r0 @ v0 + r1 @ v1 + ctr(f"V.{layer}"), 0)
        v0, v1 = np.split(w["v"], 2)
        return h @ w["w"] + r0 @ v0 + r1 @ v1 + ctr("v")
    logit = np.atleast_1d(w["b"] + ctr("b") + t @ (w["w0"] * r0 + w["w1"] * r1))
    if config.head == "lwa-star":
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
    config, weights, tokens, inputs = case(name, **settings)
    expected = [slow_logit(config, weights, tokens, inputs, row) for row in range(ROWS)]
    assert_allclose(forward(Layers(weights), config, tokens, inputs), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", HEADS)
@pytest.mark.parametrize("kind", [TorchLayers, DeviceLayers])
def test_training_and_serving_compute_the_same(name, kind):
    config, weights, tokens, inputs = case(name)
    layers = kind(0, "cpu")
    layers.weights = {key: torch.from_numpy(weight) for key, weight in weights.items()}
    trained = forward(layers, config, as_tensors(tokens), as_tensors(inputs))
    assert_allclose(trained, forward(Layers(weights), config, tokens, inputs), rtol=1e-4, atol=1e-4)


def test_pooling_has_the_gradient_of_embedding_bag():
    seeded = torch.Generator().manual_seed(0)
    table, weight = (torch.randn(shape, generator=seeded, requires_grad=True) for shape in ((7, 5), (6, 4)))
    index = torch.randint(7, (6, 4), generator=seeded, dtype=torch.int32)
    library = torch.nn.functional.embedding_bag(index, table, mode="sum", per_sample_weights=weight, padding_idx=0)
    ours = TorchLayers(0, "cpu").pool(table, index, weight)
    torch.testing.assert_close(*(torch.autograd.grad(out.sin().sum(), [table, weight]) for out in (ours, library)))
