"""Which past likes and skips, and which other features, moved a score. Effects are in logits."""

import copy
from collections.abc import Callable

import numpy as np

from dayzero.base.arrays import Floats, Rows
from dayzero.models.engagement.feature_groups import FEATURE_GROUPS, leave_out
from dayzero.models.engagement.network import paper
from dayzero.models.engagement.network.network import HEADS, Network
from dayzero.models.engagement.state.features import FeatureNames, StateFeatures
from dayzero.models.interface import Reason

_CLASSES = ("skipped", "liked")


def by_removal(
    logit: Callable[[StateFeatures], float], names: FeatureNames, features: StateFeatures, blank: StateFeatures
) -> list[Reason]:
    """Each effect is how much lower the logit is without that one group or that one past event."""
    whole = logit(copy.deepcopy(features))
    reasons = []
    for group in FEATURE_GROUPS.values():
        changed = copy.deepcopy(features)
        leave_out(group, names, changed, blank)
        reasons.append(Reason(group.reason, 0, whole - logit(changed)))
    history = features.history[0]
    for label, slot in np.argwhere(history).tolist():
        changed = copy.deepcopy(features)
        changed.history[0, label] = np.append(np.delete(history[label], slot), 0)
        reasons.append(Reason(_CLASSES[label], int(history[label, slot]), whole - logit(changed)))
    return reasons


def is_additive(network: Network) -> bool:
    """Whether `additive_terms` holds for it."""
    return HEADS[network.config.head] is paper.lwa


def additive_terms(network: Network, vectors: Floats, item: int, history: Rows, logit: float) -> list[Reason]:
    """Equation 5 is a sum with one term for each event of the history [2, k], so these add up to the logit exactly."""
    shares = paper.history_shares(network.layers, network.config, history[None])[0]
    shares = shares / (shares.sum(axis=1, keepdims=True) + 1e-12)
    class_weights = paper.adapted_weights(network.layers, np.eye(2, dtype=np.float32))  # w0 and w1
    terms = class_weights * shares * (vectors[history] @ vectors[item])

    reasons = [Reason("the bias: the usual rate, and this user's", 0, logit - float(terms.sum()))]
    for label, slot in np.argwhere(history):
        reasons.append(Reason(_CLASSES[label], int(history[label, slot]), float(terms[label, slot])))
    return reasons
