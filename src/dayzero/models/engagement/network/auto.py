"""The default head: the paper's two adaptations, and all that State's counts and online learners say."""

from dayzero.models.engagement.network.design import Inputs, NetworkConfig
from dayzero.models.engagement.network.paper import adapted_weights, known_bias, representatives
from dayzero.models.neural.layers import Layers, Tensor


def auto(net: Layers, design: NetworkConfig, vectors: Tensor, inputs: Inputs) -> Tensor:
    """Logits [n, members]. The members share F, are trained each on its own loss, and are averaged."""
    settings = design.settings
    members, units = settings.members, settings.hidden
    width = members * units
    item, user, pair = net.rows(vectors, inputs.item), inputs.user_signals, inputs.pair_signals
    logits = net.affine("direct.user", user, members, 0) + net.linear("direct.pair", pair, members, 0)
    bias = net.affine("user", user, width, 0.5) + known_bias(net, design, inputs, "user", width, ctr=False)
    means = representatives(net, design, vectors, inputs.history)
    logits = logits + net.dot(item, adapted_weights(net, means))  # as in LWA
    bias = bias + net.linear("V", means, width, 0.5)  # as in NLBA
    hidden = net.relu(net.linear("W", net.join(pair, item), width, 0.7) + bias)
    hidden = hidden.reshape(-1, members, units).swapaxes(0, 1)
    for layer in range(1, settings.layers):
        weight = net.weight(f"W.{layer}", (members, hidden.shape[-1], units // 2), spread=units**-0.5)
        hidden = net.relu(hidden @ weight + net.weight(f"W.{layer}.bias", (members, 1, units // 2)))
    out = net.weight("w", (members, hidden.shape[-1], 1), spread=0.05)
    return logits + (hidden @ out)[:, :, 0].T
