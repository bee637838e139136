"""What training is given, and what it gives back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from dayzero.base.arrays import Arrays
from dayzero.models.neural.layers import Layers, Tensor

if TYPE_CHECKING:
    import torch

Batch = Any
"""A named tuple of arrays or tensors, to any depth. The loss gets it as tensors on the training device."""
Loss = Callable[[Layers, Batch], Tensor]
"""A batch's mean loss, in nats. It runs in mixed precision on a GPU, and uses every weight at every step."""


class Worker(NamedTuple):
    """One of the processes that train together, or the only one."""

    device: "torch.device"
    rank: int
    workers: int


class Batches(Protocol):
    """One worker's batches. A step's batch depends on nothing but its number, so a fit can resume anywhere."""

    steps_per_epoch: int
    closing_steps: int
    """Both are the same for every worker."""

    def epochs(self, start: int, stop: int) -> Iterator[Batch]:
        """These steps of the endless passes over the rows before the validation period."""

    def closing(self, start: int) -> Iterator[Batch]:
        """The steps from `start` on of the last pass, which takes in the validation period."""

    def validation(self) -> Sequence[Batch]:
        """At least one batch. They are held in memory throughout."""


@dataclass(frozen=True)
class OptimiserSettings:
    epochs: float
    """The most passes over the training rows."""
    patience: int
    """Stop after this many checks without a better validation loss."""
    learning_rate: float
    weight_decay: float
    seed: int
    own_decays: Mapping[str, float] = field(default_factory=dict)
    """By name, the weights that decay at another rate."""


class Problem(NamedTuple):
    loss: Loss
    batches: Batches
    settings: OptimiserSettings


OpenProblem = Callable[[Worker], Problem]


class Trained(NamedTuple):
    weights: Arrays
    """For `Layers`."""
    validation_losses: list[float]
    """One for each check."""
