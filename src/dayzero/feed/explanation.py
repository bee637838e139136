"""Which past likes and skips, and which other signals, moved a score. Effects are in logits."""

from collections.abc import Callable

import numpy as np

from dayzero.arrays import Floats
from dayzero.engine import Reason
from dayzero.feed.network.design import Design
from dayzero.feed.network.layers import Layers
from dayzero.feed.network.paper import adapted_weights, history_shares
from dayzero.feed.parts import PARTS, leave_out
from dayzero.feed.state.tables import Reading

_CLASSES = ("skipped", "liked")


def by_removal(logit: Callable[[Reading], float], reading: Reading, blank: Reading) -> list[Reason]:
    """Each effect is how much lower the logit is without that one part or that one past event."""

    def effect(change: Callable[[Reading], None]) -> float:
        changed = Reading(*(part.copy() for part in reading))
        change(changed)
        return whole - logit(changed)

    def drop(label: int, slot: int) -> Callable[[Reading], None]:
        def change(changed: Reading) -> None:
            changed.history[0, label] = np.append(np.delete(changed.history[0, label], slot), 0)

        return change

    whole = logit(Reading(*(part.copy() for part in reading)))
    parts = [
        Reason(part.reason, 0, effect(lambda changed, part=part: leave_out(part, changed, blank)))
        for part in PARTS.values()
    ]  # type: ignore[misc]
    events = [
        Reason(_CLASSES[label], int(reading.history[0, label, slot]), effect(drop(label, slot)))
        for label, slot in np.argwhere(reading.history[0]).tolist()
    ]
    return parts + events


def lwa_terms(net: Layers, design: Design, vectors: Floats, item: int, reading: Reading, logit: float) -> list[Reason]:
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
