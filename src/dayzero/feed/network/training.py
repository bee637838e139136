"""Train a network: early stopping on the latest rows, then a last pass that includes them."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, cast

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim.adamw import adamw

from dayzero.arrays import Array
from dayzero.engine import Progress
from dayzero.errors import TrainingError
from dayzero.feed.episodes import Batch, Episodes
from dayzero.feed.network.design import Design
from dayzero.feed.network.learning import Learner, as_tensors
from dayzero.feed.network.network import HEADS, Network, Scale, id_bag, standardise
from dayzero.feed.network.paper import item_network

_STEPS_PER_CHECK = 60, 120  # at least, and at most unless the log is huge
_VALIDATION_ROWS = 40_000
_WORTHWHILE = 3e-4  # the share of the validation loss that counts as progress
_DIVERGED = 30.0  # nats a row
_WARM_UP_STEPS, _AVERAGING = 10, 0.02


class _AdamW:
    """PyTorch's functional AdamW. Its optimiser classes import the compiler, which adds a second to every fit."""

    def __init__(self, weights: list[torch.Tensor], decay: float) -> None:
        self._weights, self._counts = weights, [torch.zeros(()) for _ in weights]
        self._means, self._squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
        self._options: dict[str, Any] = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "weight_decay": decay}

    @torch.no_grad()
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

    def __init__(self, design: Design, episodes: Episodes, rows: int) -> None:
        settings = design.settings
        self.design, self.episodes, self.random = design, episodes, np.random.default_rng(settings.seed)
        self.batch_size, self.steps = min(settings.batch, max(rows // 100, 32)), 0
        self.net, self.averaged = Learner(self.random), Learner(self.random)
        self._loss(self.net, next(self.batches(np.arange(2))))  # creates the weights
        self.averaged.weights = {name: weight.detach().clone() for name, weight in self.net.weights.items()}
        # Token weights can memorise items, so they decay faster than the rest.
        rest = dict(self.net.weights)
        self._optimisers = (
            _AdamW([rest.pop("F.tokens")], settings.token_decay),
            _AdamW([*rest.values()], settings.weight_decay),
        )

    def batches(self, rows: Array) -> Iterator[Batch]:
        settings = self.design.settings
        order = self.episodes.shuffled(rows, settings.block, self.random)
        return self.episodes.batches(order, self.batch_size, settings.token_dropout, self.random)

    def _loss(self, net: Learner, batch: Batch) -> torch.Tensor:
        ids = as_tensors(id_bag(batch.items, self.design.sizes.items))
        batch = as_tensors(batch)
        vectors = item_network(net, self.design, batch.tokens, ids)
        logits = HEADS[self.design.name](net, self.design, vectors, batch.inputs) + batch.offset[:, None]
        if net is self.averaged:
            logits = logits.mean(1, keepdim=True)
        return binary_cross_entropy_with_logits(logits, torch.broadcast_to(batch.label[:, None], logits.shape))

    def step(self, batch: Batch, pace: float = 1) -> None:
        rate, loss = self.design.settings.learning_rate, self._loss(self.net, batch)
        self.steps += 1
        if not loss.item() < _DIVERGED:
            raise TrainingError(
                f"Training diverged at step {self.steps}: the loss is {loss.item():.3g}. "
                f"Try a smaller step than --set learning_rate={rate}."
            )
        loss.backward()
        for optimiser in self._optimisers:
            optimiser.step(rate * pace * min(self.steps / _WARM_UP_STEPS, 1))
        with torch.no_grad():
            share = max(_AVERAGING, 4 / (self.steps + 3))
            for name, weight in self.averaged.weights.items():
                weight.lerp_(self.net.weights[name], share)

    def validate(self, batches: Iterable[Batch]) -> float:
        with torch.no_grad():
            return float(np.mean([self._loss(self.averaged, batch).item() for batch in batches]))

    def snapshot(self) -> dict[str, Array]:
        return {name: weight.numpy().copy() for name, weight in self.averaged.weights.items()}

    def restore(self, weights: dict[str, Array]) -> None:
        with torch.no_grad():
            for net, (name, weight) in itertools.product((self.net, self.averaged), weights.items()):
                net.weights[name].copy_(torch.from_numpy(weight))


def standardised(episodes: Episodes) -> tuple[Scale, Scale]:
    """Standardise the signals in place, and return the scales for serving."""
    _, user, pair = episodes.reading
    scales = Scale.fit(user), Scale.fit(pair)
    standardise(user, *scales[0])
    standardise(pair, *scales[1])
    return scales


def train(design: Design, episodes: Episodes, validate_from: int, progress: Progress) -> tuple[Network, list[float]]:
    """The network and its validation loss at each check. Rows from `validate_from` on decide when to stop."""
    scales = standardised(episodes)
    older, latest = np.split(np.arange(len(episodes.examples.label)), [validate_from])
    trainer = Trainer(design, episodes, len(older))
    curve = _until_no_better(trainer, older, latest, progress)
    # The newest rows say most about the future, so they are learned last, beside as many older ones.
    rows = np.concatenate([episodes.shuffled(older, design.settings.block, trainer.random)[: len(latest)], latest])
    steps = max(round(len(rows) / trainer.batch_size), 1)
    for done, batch in enumerate(trainer.batches(rows)):
        trainer.step(batch, pace=1 - done / steps)
        progress("Learning the latest rows", done + 1, steps)
    return Network(design, trainer.snapshot(), scales), curve


def _until_no_better(trainer: Trainer, older: Array, latest: Array, progress: Progress) -> list[float]:
    """Leaves the trainer at its best check."""
    settings, episodes = trainer.design.settings, trainer.episodes
    sample = episodes.shuffled(latest, 64, trainer.random)[:_VALIDATION_ROWS]
    validation = list(episodes.batches(sample, 4096, 0, trainer.random))
    stream = itertools.chain.from_iterable(trainer.batches(older) for _ in itertools.count())
    per_epoch = math.ceil(len(older) / trainer.batch_size)
    most = math.ceil(settings.epochs * max(per_epoch, _STEPS_PER_CHECK[0]))
    per_check = max(int(np.clip(per_epoch // 2, *_STEPS_PER_CHECK)), per_epoch // 20)
    curve, best, best_weights, waited = [], math.inf, trainer.snapshot(), 0
    while trainer.steps < most and waited < settings.patience:
        for batch in itertools.islice(stream, min(per_check, most - trainer.steps)):
            trainer.step(batch)
            progress("Training", trainer.steps, most)
        curve.append(trainer.validate(validation))
        waited = 0 if curve[-1] < best * (1 - _WORTHWHILE) else waited + 1
        if curve[-1] < best:
            best, best_weights = curve[-1], trainer.snapshot()
    trainer.restore(best_weights)
    return curve
