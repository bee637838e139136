"""Vartak et al. (2017): the item network F, the class representatives, the heads and the baselines.

A head maps the table of item vectors and the inputs to logits [n, 1].
"""

from dayzero.models.engagement.config import HeadInputs, ModelConfig
from dayzero.models.engagement.state.counts import LIKE, SKIP
from dayzero.models.engagement.state.features import ITEM_COUNTS, FeatureNames
from dayzero.models.neural.bags import Bag
from dayzero.models.neural.layers import Layers, Tensor

ADAPTIVE_FEATURES = FeatureNames(user=("user_rate",))
"""All that LWA and NLBA read beside the history: the user's CTR."""
BASE_FEATURES = FeatureNames(
    user=("user_rate", "user_count"),
    pair=ITEM_COUNTS[: ITEM_COUNTS.index("item_since_last")],
)
"""What PROD-BASE and MF read: the user's CTR and activity, and the item's age and counts."""

_RECENCY_GAIN = 4  # lets a few hundred steps learn weights that differ severalfold


def item_network(net: Layers, config: ModelConfig, tokens: Bag, rows: Tensor) -> Tensor:
    """F(t), [items, width]: a feed-forward network over an item's tokens, with residual layers.

    With likes only, an item that was in training also has a token of its own, as co-occurrence is the main signal.
    """
    width = config.settings.width
    vector = net.embed("F.tokens", tokens, config.sizes.item_tokens, width)
    vector = vector + net.weight("F.bias", (width,), spread=0.05)
    if config.likes_only:
        vector = vector + _own_vectors(net, "F.ids", rows, config.sizes.items, width)
    for layer in range(1, config.depth):
        vector = vector + net.relu(net.affine(f"F.{layer}", vector, width, gain=0.5))
    return vector


def _own_vectors(net: Layers, name: str, rows: Tensor, count: int, width: int) -> Tensor:
    """A learned vector for each of the first `count` rows, and 0 for any other."""
    index = (rows * (rows < count))[:, None]
    ones = net.xp.ones_like(index, dtype=net.xp.float32)
    return net.embed(name, Bag(index, ones), count, width)


def history_shares(net: Layers, config: ModelConfig, history: Tensor) -> Tensor:
    """G's weight for each slot of a history, [n, 2, k], before normalising: equal, or learned by recency."""
    settings = config.settings
    shares = net.xp.asarray(history != 0, dtype=net.xp.float32)
    if settings.classes != "both":
        shares[:, LIKE if settings.classes == "skips" else SKIP] = 0
    if settings.mean == "plain":
        return shares
    return shares * net.xp.exp(_RECENCY_GAIN * net.weight("G.recency", (2, settings.history)))


def representatives(net: Layers, config: ModelConfig, vectors: Tensor, history: Tensor) -> Tensor:
    """R^0 and R^1 side by side, [n, 2 * width]: G over each class's history (eq. 3). An empty class gives 0."""
    k = history.shape[-1]
    shares = history_shares(net, config, history).reshape(-1, k)
    sums = net.pool(vectors, history.reshape(-1, k), shares)
    means = sums / (shares.sum(-1)[:, None] + 1e-12)
    return means.reshape(len(history), 2 * vectors.shape[1])


def _user_feature(config: ModelConfig, inputs: HeadInputs, name: str) -> Tensor:
    """[n, 1]."""
    column = config.features.user.index(name)
    return inputs.user_features[:, column : column + 1]


def known_bias(net: Layers, config: ModelConfig, inputs: HeadInputs, name: str, width: int, ctr: bool) -> Tensor:
    """The part of a bias that comes from the user's CTR, and from user and context columns where there are any."""
    bias = 0
    if ctr:
        bias = net.linear(f"{name}.ctr", _user_feature(config, inputs, "user_rate"), width, gain=0.3)
    if inputs.user_tokens.index.shape[1]:
        bias = bias + net.embed(f"{name}.user", inputs.user_tokens, config.sizes.user_tokens, width)
    if inputs.context.index.shape[1]:
        bias = bias + net.embed(f"{name}.context", inputs.context, config.sizes.context_tokens, width)
    return bias


def adapted_weights(net: Layers, means: Tensor) -> Tensor:
    """w0 R^0 + w1 R^1 (eq. 4)."""
    width = means.shape[1] // 2
    skipped_mean = means[:, :width]
    liked_mean = means[:, width:]
    return net.weight("w0", start=-1) * skipped_mean + net.weight("w1", start=1) * liked_mean


def lwa(net: Layers, config: ModelConfig, vectors: Tensor, inputs: HeadInputs) -> Tensor:
    """Vartak et al., eq. 5: b + F(t) . (w0 R^0 + w1 R^1)."""
    weights = adapted_weights(net, representatives(net, config, vectors, inputs.history))
    bias = net.weight("b") + known_bias(net, config, inputs, "b", 1, config.settings.ctr)
    return bias + net.dot(net.rows(vectors, inputs.item), weights)


def lwa_star(net: Layers, config: ModelConfig, vectors: Tensor, inputs: HeadInputs) -> Tensor:
    """LWA*: eq. 5 plus a network that sees the new item alone."""
    item = net.rows(vectors, inputs.item)
    hidden = net.relu(net.affine("alone.hidden", item, config.settings.hidden))
    return lwa(net, config, vectors, inputs) + net.linear("alone.out", hidden, 1)


def nlba(net: Layers, config: ModelConfig, vectors: Tensor, inputs: HeadInputs) -> Tensor:
    """Vartak et al., eq. 6: shared weights W_l and w, and a bias V0 R^0 + V1 R^1 for every layer."""
    settings = config.settings
    means = representatives(net, config, vectors, inputs.history)

    def bias(name: str, width: int) -> Tensor:
        return net.linear(name, means, width) + known_bias(net, config, inputs, name, width, settings.ctr)

    hidden = net.rows(vectors, inputs.item)
    for layer in range(settings.layers):
        shared = net.linear(f"W.{layer}", hidden, settings.hidden)
        hidden = net.relu(shared + bias(f"V.{layer}", settings.hidden))
    return net.linear("w", hidden, 1) + bias("v", 1)


def base(net: Layers, config: ModelConfig, vectors: Tensor, inputs: HeadInputs, ctr: bool = False) -> Tensor:
    """PROD-BASE: the item's features, age and counts, the user's features and activity, and no history."""
    units = config.settings.hidden
    item = net.join(net.rows(vectors, inputs.item), inputs.pair_features)
    activity = net.linear("activity", _user_feature(config, inputs, "user_count"), units, gain=0.1)
    user = activity + known_bias(net, config, inputs, "hidden.0", units, ctr)
    hidden = net.relu(net.affine("hidden.0", item, units) + user)
    for layer in range(1, config.settings.layers):
        hidden = net.relu(net.affine(f"hidden.{layer}", hidden, units))
    return net.affine("out", hidden, 1)


def mf(net: Layers, config: ModelConfig, vectors: Tensor, inputs: HeadInputs) -> Tensor:
    """MF: PROD-BASE plus the inner product of F(t) and a vector learned for each training user."""
    taste = _own_vectors(net, "users", inputs.user, config.sizes.users, config.settings.width)
    logits = base(net, config, vectors, inputs, config.settings.ctr)
    return logits + net.dot(net.rows(vectors, inputs.item), taste)
