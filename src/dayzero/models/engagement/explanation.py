"""Which past likes and skips, and which other features, moved a score. Effects are in logits."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Floats, Rows
from dayzero.models.engagement.facts import VERBS, Facts
from dayzero.models.engagement.feature_groups import REASON_GROUPS, leave_out
from dayzero.models.engagement.network import paper
from dayzero.models.engagement.network.network import HEADS, Network
from dayzero.models.engagement.state.features import FeatureNames, StateFeatures
from dayzero.models.interface import Reason


class Baselines(NamedTuple):
    stranger: StateFeatures
    """An unknown user's, for an unknown item."""
    candidates: StateFeatures
    """This user's, for some typical items."""


def by_removal(
    logit: Callable[[StateFeatures], float],
    names: FeatureNames,
    features: StateFeatures,
    baselines: Baselines,
    facts: Facts,
) -> list[Reason]:
    """Each effect is how much lower the logit is without one past event, or with one group at its baseline.

    That is the median candidate's or, for a group that is the same for any item, a stranger's.
    """
    whole = logit(copy.deepcopy(features))
    typical = baselines.candidates._replace(pair=np.median(baselines.candidates.pair, axis=0, keepdims=True))
    reasons = []
    for group in REASON_GROUPS:
        changed = copy.deepcopy(features)
        leave_out(group, names, changed, baselines.stranger if group.is_general else typical)
        effect = whole - logit(changed)
        reasons.append(Reason(*facts.about(group, is_for=effect > 0), effect, group.is_general))
    history = features.history[0]
    for label, slot in np.argwhere(history).tolist():
        changed = copy.deepcopy(features)
        changed.history[0, label] = np.append(np.delete(history[label], slot), 0)
        reasons.append(_past_event(history, label, slot, whole - logit(changed)))
    return reasons


def _past_event(history: Rows, label: int, slot: int, effect: float) -> Reason:
    return Reason(f"this user {VERBS[label]}", int(history[label, slot]), effect)


def is_additive(network: Network) -> bool:
    """Whether `additive_terms` holds for it."""
    return HEADS[network.config.head] is paper.lwa


def additive_terms(network: Network, vectors: Floats, item: int, history: Rows, logit: float) -> list[Reason]:
    """Equation 5 is a sum with one term for each event of the history [2, k], so these add up to the logit exactly."""
    shares = paper.history_shares(network.layers, network.config, history[None])[0]
    shares = shares / (shares.sum(axis=1, keepdims=True) + 1e-12)
    class_weights = paper.adapted_weights(network.layers, np.eye(2, dtype=np.float32))  # w0 and w1
    terms = class_weights * shares * (vectors[history] @ vectors[item])

    reasons = [Reason("the bias: the usual rate, and this user's", 0, logit - float(terms.sum()), is_general=True)]
    for label, slot in np.argwhere(history):
        reasons.append(_past_event(history, label, slot, float(terms[label, slot])))
    return reasons
