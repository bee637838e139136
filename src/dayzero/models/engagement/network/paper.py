"""Vartak et al. (2017): the item network F, the class representatives, the heads and the baselines.

A head maps the table of item vectors and the inputs to logits [n, 1].
"""

from dayzero.models.engagement.network.design import Inputs, NetworkConfig
from dayzero.models.engagement.state.tables import ITEM_SIGNALS, USER_SIGNALS
from dayzero.models.neural.bags import Bag
from dayzero.models.neural.layers import Layers, Tensor

_CTR, _ACTIVITY = USER_SIGNALS.index("user_rate"), USER_SIGNALS.index("user_count")
_AGE_AND_COUNTS = ITEM_SIGNALS.index("item_since_last")
_RECENCY_GAIN = 4  # lets a few hundred steps learn weights that differ severalfold


def item_network(net: Layers, design: NetworkConfig, tokens: Bag, rows: Tensor) -> Tensor:
    """F(t), [items, width]: a feed-forward network over an item's tokens, with residual layers.

    With likes only, an item that was in training also has a token of its own, as co-occurrence is the main signal.
    """
    width = design.settings.width
    vector = net.embed("F.tokens", tokens, design.sizes.item_tokens, width)
    vector = vector + net.weight("F.bias", (width,), spread=0.05)
    if design.likes_only:
        vector = vector + _own_vectors(net, "F.ids", rows, design.sizes.items, width)
    for layer in range(1, design.depth):
        vector = vector + net.relu(net.affine(f"F.{layer}", vector, width, gain=0.5))
    return vector


def _own_vectors(net: Layers, name: str, rows: Tensor, count: int, width: int) -> Tensor:
    """A learned vector for each of the first `count` rows, and 0 for any other."""
    index = (rows * (rows < count))[:, None]
    return net.embed(name, Bag(index, net.xp.ones_like(index, dtype=net.xp.float32)), count, width)


def history_shares(net: Layers, design: NetworkConfig, history: Tensor) -> Tensor:
    """G's weight for each slot of a history, [n, 2, k], before normalising: equal, or learned by recency."""
    settings = design.settings
    shares = net.xp.asarray(history != 0, dtype=net.xp.float32)
    if settings.classes != "both":
        shares[:, int(settings.classes == "skips")] = 0
    if settings.mean == "plain":
        return shares
    return shares * net.xp.exp(_RECENCY_GAIN * net.weight("G.recency", (2, settings.history)))


def representatives(net: Layers, design: NetworkConfig, vectors: Tensor, history: Tensor) -> Tensor:
    """R^0 and R^1 side by side, [n, 2 * width]: G over each class's history (eq. 3). An empty class gives 0."""
    k = history.shape[-1]
    shares = history_shares(net, design, history).reshape(-1, k)
    means = net.pool(vectors, history.reshape(-1, k), shares) / (shares.sum(-1)[:, None] + 1e-12)
    return means.reshape(len(history), 2 * vectors.shape[1])


def known_bias(net: Layers, design: NetworkConfig, inputs: Inputs, name: str, width: int, ctr: bool) -> Tensor:
    """The part of a bias that comes from the user's CTR, and from user and context columns where there are any."""
    bias = net.linear(f"{name}.ctr", inputs.user_signals[:, _CTR : _CTR + 1], width, gain=0.3) if ctr else 0
    if inputs.user_tokens.index.shape[1]:
        bias = bias + net.embed(f"{name}.user", inputs.user_tokens, design.sizes.user_tokens, width)
    if inputs.context.index.shape[1]:
        bias = bias + net.embed(f"{name}.context", inputs.context, design.sizes.context_tokens, width)
    return bias


def adapted_weights(net: Layers, means: Tensor) -> Tensor:
    """w0 R^0 + w1 R^1 (eq. 4)."""
    width = means.shape[1] // 2
    return net.weight("w0", start=-1) * means[:, :width] + net.weight("w1", start=1) * means[:, width:]


def lwa(net: Layers, design: NetworkConfig, vectors: Tensor, inputs: Inputs) -> Tensor:
    """Vartak et al., eq. 5: b + F(t) . (w0 R^0 + w1 R^1)."""
    weights = adapted_weights(net, representatives(net, design, vectors, inputs.history))
    bias = net.weight("b") + known_bias(net, design, inputs, "b", 1, design.settings.ctr)
    return bias + net.dot(net.rows(vectors, inputs.item), weights)


def lwa_star(net: Layers, design: NetworkConfig, vectors: Tensor, inputs: Inputs) -> Tensor:
    """LWA*: eq. 5 plus a network that sees the new item alone."""
    hidden = net.relu(net.affine("alone.hidden", net.rows(vectors, inputs.item), design.settings.hidden))
    return lwa(net, design, vectors, inputs) + net.linear("alone.out", hidden, 1)


def nlba(net: Layers, design: NetworkConfig, vectors: Tensor, inputs: Inputs) -> Tensor:
    """Vartak et al., eq. 6: shared weights W_l and w, and a bias V0 R^0 + V1 R^1 for every layer."""
    units, layers = design.settings.hidden, design.settings.layers
    means = representatives(net, design, vectors, inputs.history)

    def bias(name: str, width: int) -> Tensor:
        return net.linear(name, means, width) + known_bias(net, design, inputs, name, width, design.settings.ctr)

    hidden = net.rows(vectors, inputs.item)
    for layer in range(layers):
        hidden = net.relu(net.linear(f"W.{layer}", hidden, units) + bias(f"V.{layer}", units))
    return net.linear("w", hidden, 1) + bias("v", 1)


def base(net: Layers, design: NetworkConfig, vectors: Tensor, inputs: Inputs, ctr: bool = False) -> Tensor:
    """PROD-BASE: the item's features, age and counts, the user's features and activity, and no history."""
    units = design.settings.hidden
    item = net.join(net.rows(vectors, inputs.item), inputs.pair_signals[:, :_AGE_AND_COUNTS])
    activity = net.linear("activity", inputs.user_signals[:, _ACTIVITY : _ACTIVITY + 1], units, gain=0.1)
    user = activity + known_bias(net, design, inputs, "hidden.0", units, ctr)
    hidden = net.relu(net.affine("hidden.0", item, units) + user)
    for layer in range(1, design.settings.layers):
        hidden = net.relu(net.affine(f"hidden.{layer}", hidden, units))
    return net.affine("out", hidden, 1)


def mf(net: Layers, design: NetworkConfig, vectors: Tensor, inputs: Inputs) -> Tensor:
    """MF: PROD-BASE plus the inner product of F(t) and a vector learned for each training user."""
    taste = _own_vectors(net, "users", inputs.user, design.sizes.users, design.settings.width)
    return base(net, design, vectors, inputs, design.settings.ctr) + net.dot(net.rows(vectors, inputs.item), taste)
