"""The default head: the paper's two adaptations, and all that State's counts and online learners say."""

from dayzero.models.engagement.config import HeadInputs, ModelConfig
from dayzero.models.engagement.network.paper import adapted_weights, known_bias, representatives
from dayzero.models.neural.layers import Layers, Tensor


def auto(net: Layers, config: ModelConfig, vectors: Tensor, inputs: HeadInputs) -> Tensor:
    """Logits [n, members]. The members share F, are trained each on its own loss, and are averaged."""
    members = config.settings.members
    width = members * config.settings.hidden
    item = net.rows(vectors, inputs.item)

    logits = net.affine("direct.user", inputs.user_features, members, gain=0)
    logits = logits + net.linear("direct.pair", inputs.pair_features, members, gain=0)
    bias = net.affine("user", inputs.user_features, width, gain=0.5)
    bias = bias + known_bias(net, config, inputs, "user", width, ctr=False)

    means = representatives(net, config, vectors, inputs.history)
    logits = logits + net.dot(item, adapted_weights(net, means))  # as in LWA
    bias = bias + net.linear("V", means, width, gain=0.5)  # as in NLBA

    hidden = net.linear_of_two("W", inputs.pair_features, item, width, gain=0.7)
    hidden += bias
    return logits + _later_layers(net, config, net.relu(hidden))


def _later_layers(net: Layers, config: ModelConfig, first: Tensor) -> Tensor:
    """Each member's own layers, from its share of the first [n, members * units] to its logit."""
    members = config.settings.members
    units = config.settings.hidden
    hidden = first.reshape(-1, members, units).swapaxes(0, 1)
    for layer in range(1, config.settings.layers):
        weight = net.weight(f"W.{layer}", (members, hidden.shape[-1], units // 2), spread=units**-0.5)
        bias = net.weight(f"W.{layer}.bias", (members, 1, units // 2))
        hidden = net.relu(hidden @ weight + bias)
    out = net.weight("w", (members, hidden.shape[-1], 1), spread=0.05)
    return (hidden @ out)[:, :, 0].T
