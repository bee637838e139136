"""Which past likes and skips, and which other signals, moved a score. Effects are in logits."""

import copy
from collections.abc import Callable

import numpy as np

from dayzero.base.arrays import Floats
from dayzero.models.engagement.network.design import NetworkConfig
from dayzero.models.engagement.network.paper import adapted_weights, history_shares
from dayzero.models.engagement.parts import PARTS, leave_out
from dayzero.models.engagement.state.tables import StateFeatures
from dayzero.models.interface import Reason
from dayzero.models.neural.layers import Layers

_CLASSES = ("skipped", "liked")


def by_removal(logit: Callable[[StateFeatures], float], reading: StateFeatures, blank: StateFeatures) -> list[Reason]:
    """Each effect is how much lower the logit is without that one part or that one past event."""

    whole, reasons = logit(copy.deepcopy(reading)), []
    for part in PARTS.values():
        leave_out(part, changed := copy.deepcopy(reading), blank)
        reasons.append(Reason(part.reason, 0, whole - logit(changed)))
    for label, slot in np.argwhere(reading.history[0]).tolist():
        changed, items = copy.deepcopy(reading), reading.history[0, label]
        changed.history[0, label] = np.append(np.delete(items, slot), 0)
        reasons.append(Reason(_CLASSES[label], int(items[slot]), whole - logit(changed)))
    return reasons


def lwa_terms(
    net: Layers, design: NetworkConfig, vectors: Floats, item: int, reading: StateFeatures, logit: float
) -> list[Reason]:
    """Equation 5 is a sum with one term for each past event, so these add up to the logit exactly."""
    history = reading.history[0]
    shares = history_shares(net, design, reading.history)[0]
    signs = adapted_weights(net, np.eye(2, dtype=np.float32))  # w0 and w1
    terms = signs * shares / (shares.sum(axis=1, keepdims=True) + 1e-12) * (vectors[history] @ vectors[item])
    events = [
        Reason(_CLASSES[label], int(history[label, slot]), float(terms[label, slot]))
        for label, slot in np.argwhere(history)
    ]
    return [Reason("the bias: the usual rate, and this user's", 0, logit - float(terms.sum())), *events]
