"""Terms of the form `coefficient[slot] * x`, fitted one at a time against a running residual."""

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.kernels import kernel
from dayzero.models.ratings.table import slots


class Effect:
    """One coefficient per slot (a user, a user-day, an item...), under a Gaussian prior of mean zero."""

    def __init__(self, slot: Rows, penalty: float, size: int = 0) -> None:
        self.slot = slot
        self.penalty = penalty
        self.values = np.zeros(size or slots(slot), np.float32)

    def refit(self, residual: Floats, x: Floats, weight: Floats, noise: Array | float = 0.0) -> None:
        """Move to the posterior mean, or to a draw given standard normal `noise`, and update `residual`."""
        pull, precision = _sums(self.slot, residual, x, weight, len(self.values))
        total = precision + self.penalty
        new = ((pull + precision * self.values + noise * np.sqrt(total)) / total).astype(np.float32)
        _subtract(self.slot, residual, x, new - self.values)
        self.values = new


@kernel
def _sums(slot: Rows, residual: Floats, x: Floats, weight: Floats, size: int) -> tuple[Array, Array]:
    pull, precision = np.zeros(size), np.zeros(size)
    for row in range(len(slot)):
        pull[slot[row]] += weight[row] * x[row] * residual[row]
        precision[slot[row]] += weight[row] * x[row] * x[row]
    return pull, precision


@kernel
def _subtract(slot: Rows, residual: Floats, x: Floats, change: Floats) -> None:
    for row in range(len(slot)):
        residual[row] -= change[slot[row]] * x[row]
