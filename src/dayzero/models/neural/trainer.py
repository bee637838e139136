"""One step of training, on any device, alone or as one of several workers."""

from collections.abc import Iterable
from functools import partial
from typing import cast

import torch
from torch.optim.adamw import adamw

from dayzero.base.arrays import Array, Arrays, each_array
from dayzero.errors import TrainingError
from dayzero.models.neural.problem import Batch, Loss, OptimiserSettings, Worker
from dayzero.models.neural.torch_layers import DeviceLayers, TorchLayers
from dayzero.runtime.devices import is_accelerated, mixed_precision

_DIVERGED = 30.0  # nats a row
_WARM_UP_STEPS = 10
_AVERAGING_RATE = 0.02


class _AdamW:
    """PyTorch's functional AdamW. Its optimiser classes import the compiler, which adds a second to every fit."""

    def __init__(self, weights: list[torch.Tensor], decay: float) -> None:
        self._weights = weights
        self._decay = decay
        self._counts = [weight.new_zeros(()) for weight in weights]
        self._means = [torch.zeros_like(weight) for weight in weights]
        self._squares = [torch.zeros_like(weight) for weight in weights]
        self.moments = [*self._counts, *self._means, *self._squares]

    def step(self, rate: float) -> None:
        adamw(
            params=self._weights,
            grads=[cast(torch.Tensor, weight.grad) for weight in self._weights],
            exp_avgs=self._means,
            exp_avg_sqs=self._squares,
            max_exp_avg_sqs=[],
            state_steps=self._counts,
            lr=rate,
            beta1=0.9,
            beta2=0.99,
            eps=1e-8,
            weight_decay=self._decay,
            fused=True,
            amsgrad=False,
            maximize=False,
        )
        for weight in self._weights:
            weight.grad = None


class Trainer:
    """AdamW on a stream of batches. It also keeps a running average of the weights, which is what gets used."""

    def __init__(self, loss: Loss, example: Batch, settings: OptimiserSettings, worker: Worker) -> None:
        self.steps = 0
        self._loss_of = loss
        self._learning_rate = settings.learning_rate
        self._worker = worker

        kind = DeviceLayers if is_accelerated(worker.device) else TorchLayers
        self._layers = kind(settings.seed, worker.device)
        self._layers.training = True
        self._loss(self._layers, example)  # creates the weights
        named = self._layers.weights
        self._averaged = kind(settings.seed, worker.device)
        self._averaged.weights = {name: weight.detach().clone() for name, weight in named.items()}

        self._weights = list(named.values())
        self._means = list(self._averaged.weights.values())
        self._best = [mean.clone() for mean in self._means]

        by_decay: dict[float, list[torch.Tensor]] = {}
        for name, weight in named.items():
            decay = settings.own_decays.get(name, settings.weight_decay)
            by_decay.setdefault(decay, []).append(weight)
        self._optimisers = [_AdamW(weights, decay) for decay, weights in by_decay.items()]

    def _loss(self, layers: TorchLayers, batch: Batch) -> torch.Tensor:
        device = self._worker.device
        batch = each_array(partial(torch.as_tensor, device=device), batch)
        with mixed_precision(device):
            return self._loss_of(layers, batch)

    def step(self, batch: Batch, pace: float = 1) -> None:
        """`pace` multiplies the learning rate."""
        loss = self._loss(self._layers, batch)
        loss.backward()
        self.steps += 1
        with torch.no_grad():
            self._average_over_workers([loss, *(weight.grad for weight in self._weights)])
            if not loss.item() < _DIVERGED:
                raise TrainingError(
                    f"Training diverged at step {self.steps}: the loss is {loss.item():.3g}. "
                    f"Try a smaller step than --set learning_rate={self._learning_rate}."
                )
            warm_up = min(self.steps / _WARM_UP_STEPS, 1)
            for optimiser in self._optimisers:
                optimiser.step(self._learning_rate * pace * warm_up)
            # The average soon forgets the first, random weights.
            share = max(_AVERAGING_RATE, 4 / (self.steps + 3))
            torch._foreach_lerp_(self._means, self._weights, share)

    @torch.no_grad()
    def validate(self, batches: Iterable[Batch]) -> float:
        loss = torch.stack([self._loss(self._averaged, batch) for batch in batches]).mean()
        self._average_over_workers([loss])
        return loss.item()

    def _average_over_workers(self, tensors: list[torch.Tensor]) -> None:
        """In one message. Every worker then holds the same numbers, and so makes the same decisions."""
        if self._worker.workers == 1:
            return
        joined = torch.cat([tensor.reshape(-1) for tensor in tensors]) / self._worker.workers
        torch.distributed.all_reduce(joined)
        parts = joined.split([tensor.numel() for tensor in tensors])
        for tensor, part in zip(tensors, parts, strict=True):
            tensor.copy_(part.view_as(tensor))

    def mark_best(self) -> None:
        _overwrite(self._best, self._means)

    def return_to_best(self) -> None:
        _overwrite(self._weights, self._best)
        _overwrite(self._means, self._best)

    def weights(self) -> Arrays:
        named = self._averaged.weights
        return {name: weight.numpy(force=True).copy() for name, weight in named.items()}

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
