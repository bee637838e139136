"""Terms of the form `values[slot] * feature`, fitted one at a time against a running residual."""

from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Floats, Rows
from dayzero.base.kernels import kernel


class Effect(NamedTuple):
    """One coefficient per slot (a user, a user-day, an item...), under a Gaussian prior of mean zero."""

    slot: Rows
    """Each rating's slot."""
    feature: Floats
    """What multiplies the coefficient, for each rating."""
    penalty: float
    """The prior's precision."""
    values: Floats

    @classmethod
    def zeros(cls, slot: Rows, slots: int, feature: Floats, penalty: float) -> "Effect":
        return cls(slot, feature, float(penalty), np.zeros(slots, np.float32))


@kernel
def draw_effect(effect: Effect, residual: Floats, weight: Floats, noise: Floats) -> None:
    """Draw the values from their posterior, given standard normal noise, and update `residual`."""
    slot = effect.slot
    feature = effect.feature
    values = effect.values

    correlation = np.zeros(len(values))
    precision = np.zeros(len(values))
    for row in range(len(slot)):
        correlation[slot[row]] += weight[row] * feature[row] * residual[row]
        precision[slot[row]] += weight[row] * feature[row] * feature[row]

    change = np.empty(len(values), np.float32)
    for number in range(len(values)):
        total = precision[number] + effect.penalty
        evidence = correlation[number] + precision[number] * values[number]
        new = np.float32((evidence + noise[number] * np.sqrt(total)) / total)
        change[number] = new - values[number]
        values[number] = new

    for row in range(len(slot)):
        residual[row] -= change[slot[row]] * feature[row]


@kernel
def backfit(effects: tuple[Effect, ...], residual: Floats, weight: Floats, rounds: int) -> None:
    """Move each effect in turn to its posterior mean, and update `residual`."""
    for _ in range(rounds):
        for effect in effects:
            draw_effect(effect, residual, weight, np.zeros(len(effect.values), np.float32))
