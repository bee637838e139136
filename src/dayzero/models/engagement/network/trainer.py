"""One step of training, on any device, alone or as one of several workers."""

from collections.abc import Iterable
from typing import Any, cast

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim.adamw import adamw

from dayzero.base.arrays import Array, each_array
from dayzero.errors import TrainingError
from dayzero.models.engagement.network.batches import Batch
from dayzero.models.engagement.network.design import NetworkConfig
from dayzero.models.engagement.network.learning import DeviceLearner, Learner
from dayzero.models.engagement.network.network import HEADS
from dayzero.models.engagement.network.paper import item_network
from dayzero.runtime.devices import is_accelerated, mixed_precision

_DIVERGED = 30.0  # nats a row
_WARM_UP_STEPS, _AVERAGING = 10, 0.02


class _AdamW:
    """PyTorch's functional AdamW. Its optimiser classes import the compiler, which adds a second to every fit."""

    def __init__(self, weights: list[torch.Tensor], decay: float) -> None:
        self._weights, self._counts = weights, [weight.new_zeros(()) for weight in weights]
        self._means, self._squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
        self._options: dict[str, Any] = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "weight_decay": decay}
        self.moments = [*self._counts, *self._means, *self._squares]

    def step(self, rate: float) -> None:
        gradients = [cast(torch.Tensor, weight.grad) for weight in self._weights]
        adamw(
            self._weights,
            gradients,
            self._means,
            self._squares,
            [],
            self._counts,
            lr=rate,
            fused=True,
            amsgrad=False,
            maximize=False,
            **self._options,
        )
        for weight in self._weights:
            weight.grad = None


class Trainer:
    """AdamW on a stream of batches. It also keeps a running average of the weights, which is what gets used."""

    def __init__(self, design: NetworkConfig, example: Batch, device: torch.device, workers: int) -> None:
        settings, kind = design.settings, DeviceLearner if is_accelerated(device) else Learner
        self.design, self.steps, self._device, self._workers = design, 0, device, workers
        self._net, self._averaged = (kind(np.random.default_rng(settings.seed), device) for _ in range(2))
        self._loss(self._net, example)  # creates the weights
        self._averaged.weights = {name: weight.detach().clone() for name, weight in self._net.weights.items()}
        self._weights, self._means = list(self._net.weights.values()), list(self._averaged.weights.values())
        self._best = [mean.clone() for mean in self._means]
        # Token weights can memorise items, so they decay faster than the rest.
        rest = dict(self._net.weights)
        self._optimisers = (
            _AdamW([rest.pop("F.tokens")], settings.token_decay),
            _AdamW([*rest.values()], settings.weight_decay),
        )

    def _loss(self, net: Learner, batch: Batch) -> torch.Tensor:
        batch = each_array(torch.as_tensor, batch)
        with mixed_precision(self._device):
            vectors = item_network(net, self.design, batch.tokens, batch.items)
            logits = HEADS[self.design.name](net, self.design, vectors, batch.inputs)
        logits = logits.float() + batch.offset[:, None]
        if net is self._averaged:
            logits = logits.mean(1, keepdim=True)
        return binary_cross_entropy_with_logits(logits, torch.broadcast_to(batch.label[:, None], logits.shape))

    def step(self, batch: Batch, pace: float = 1) -> None:
        rate, loss = self.design.settings.learning_rate, self._loss(self._net, batch)
        loss.backward()
        self.steps += 1
        with torch.no_grad():
            self._average_over_workers([loss, *(weight.grad for weight in self._weights)])
            if not loss.item() < _DIVERGED:
                raise TrainingError(
                    f"Training diverged at step {self.steps}: the loss is {loss.item():.3g}. "
                    f"Try a smaller step than --set learning_rate={rate}."
                )
            for optimiser in self._optimisers:
                optimiser.step(rate * pace * min(self.steps / _WARM_UP_STEPS, 1))
            torch._foreach_lerp_(self._means, self._weights, max(_AVERAGING, 4 / (self.steps + 3)))

    @torch.no_grad()
    def validate(self, batches: Iterable[Batch]) -> float:
        loss = torch.stack([self._loss(self._averaged, batch) for batch in batches]).mean()
        self._average_over_workers([loss])
        return loss.item()

    def _average_over_workers(self, tensors: list[torch.Tensor]) -> None:
        """In one message. Every worker then holds the same numbers, and so makes the same decisions."""
        if self._workers > 1:
            joined = torch.cat([tensor.reshape(-1) for tensor in tensors]) / self._workers
            torch.distributed.all_reduce(joined)
            for tensor, part in zip(tensors, joined.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(part.view_as(tensor))

    def mark_best(self) -> None:
        _overwrite(self._best, self._means)

    def return_to_best(self) -> None:
        _overwrite([*self._weights, *self._means], self._best * 2)

    def weights(self) -> dict[str, Array]:
        return {name: weight.numpy(force=True).copy() for name, weight in self._averaged.weights.items()}

    def arrays(self) -> list[Array]:
        """All that `step` changes, in the host's memory."""
        return [tensor.numpy(force=True) for tensor in self._tensors()]

    def resume(self, arrays: list[Array], steps: int) -> None:
        _overwrite(self._tensors(), [torch.from_numpy(array.copy()) for array in arrays])
        self.steps = steps

    def _tensors(self) -> list[torch.Tensor]:
        moments = [moment for optimiser in self._optimisers for moment in optimiser.moments]
        return [*self._weights, *self._means, *self._best, *moments]


@torch.no_grad()
def _overwrite(targets: list[torch.Tensor], sources: list[torch.Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)
