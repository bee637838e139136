"""Train a network: early stopping on the latest rows, then a last pass that includes them."""

import itertools
import math
from collections.abc import Iterable, Iterator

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

import os
P = dict(AVG=0.02, RS=150, MS=60, DEC=1.0, LAST=1.0, OLD=1.0, MD=3e-4, INIT=0.05) | eval(os.environ.get("TRN", "{}"))
_STEPS_PER_CHECK = P["MS"], P["RS"]  # at least, at most
_VALIDATION_ROWS = 60_000
_WORTHWHILE = P["MD"]  # share of the validation loss
_DIVERGED = 30.0  # nats a row


class Trainer:
    """AdamW on a stream of batches. It also keeps a running average of the weights, which is what gets used."""

    def __init__(self, design: Design, first: Batch, random: np.random.Generator) -> None:
        self.design, self.net, self.averaged = design, Learner(random), Learner(random)
        self.loss(self.net, first)
        self.averaged.weights = {name: weight.detach().clone() for name, weight in self.net.weights.items()}
        self._moments = [[torch.zeros_like(weight) for weight in self.averaged.weights.values()] for _ in range(2)]
        self._counts = [torch.zeros(()) for _ in self.net.weights]
        self.steps = 0

    def loss(self, net: Learner, batch: Batch) -> torch.Tensor:
        ids = as_tensors(id_bag(batch.items, self.design.sizes.items))
        batch = as_tensors(batch)
        vectors = item_network(net, self.design, batch.tokens, ids)
        logits = HEADS[self.design.name](net, self.design, vectors, batch.inputs) + batch.offset[:, None]
        if net is self.averaged:
            logits = logits.mean(1, keepdim=True)
        return binary_cross_entropy_with_logits(logits, batch.label[:, None].expand_as(logits))

    def step(self, batch: Batch, pace: float = 1) -> None:
        settings, weights = self.design.settings, list(self.net.weights.values())
        loss = self.loss(self.net, batch)
        if not loss.item() < _DIVERGED:
            raise TrainingError(
                f"Training diverged at step {self.steps}: the loss is {loss.item():.3g}. "
                f"Try a smaller step than --set learning_rate={settings.learning_rate}."
            )
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, weights, materialize_grads=True)]
        self.steps += 1
        with torch.no_grad():
            adamw(
                *(weights, gradients, self._moments[0], self._moments[1], [], self._counts),
                lr=settings.learning_rate * pace * min(self.steps / 10, 1),
                weight_decay=settings.weight_decay,
                **{"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "amsgrad": False, "maximize": False, "fused": True},
            )
            torch._foreach_lerp_(list(self.averaged.weights.values()), weights, max(P["AVG"], 4 / (self.steps + 3)))

    def validate(self, batches: Iterable[Batch]) -> float:
        with torch.no_grad():
            return float(np.mean([self.loss(self.averaged, batch).item() for batch in batches]))

    def snapshot(self) -> dict[str, Array]:
        return {name: weight.numpy().copy() for name, weight in self.averaged.weights.items()}

    def restore(self, weights: dict[str, Array]) -> None:
        with torch.no_grad():
            for net, (name, weight) in itertools.product((self.net, self.averaged), weights.items()):
                net.weights[name].copy_(torch.from_numpy(weight))


def train(design: Design, episodes: Episodes, validate_from: int, progress: Progress) -> tuple[Network, list[float]]:
    """The network and its validation loss at each check. Rows from `validate_from` on decide when to stop."""
    from dayzero.feed.network import layers; layers.INIT = P['INIT']
    settings, random = design.settings, np.random.default_rng(design.settings.seed)
    scales = Scale.fit(episodes.reading.user), Scale.fit(episodes.reading.pair)
    standardise(episodes.reading.user, *scales[0])
    standardise(episodes.reading.pair, *scales[1])
    older, latest = np.split(np.arange(len(episodes.examples.label)), [validate_from])
    size = min(settings.batch, max(len(older) // 100, 32))

    def batches(rows: Array) -> Iterator[Batch]:
        return episodes.batches(episodes.shuffled(rows, settings.block, random), size, settings.token_dropout, random)

    sample = episodes.shuffled(latest, 64, random)[:_VALIDATION_ROWS]
    validation = list(episodes.batches(sample, 4096, 0, random))
    trainer = Trainer(design, validation[0], random)
    stream = itertools.chain.from_iterable(batches(older) for _ in itertools.count())
    per_epoch = math.ceil(len(older) / size)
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

    # The newest rows say most about the future, so they are learned last, beside as many older ones.
    trainer.restore(best_weights)
    rows = np.concatenate([latest, episodes.shuffled(older, settings.block, random)[: int(P["OLD"] * len(latest))]])
    steps = max(round(len(rows) / size), 1)
    for done, batch in enumerate(batches(rows)):
        trainer.step(batch, pace=P["LAST"] * (1 - P["DEC"] * done / steps))
        progress("Learning the latest rows", done + 1, steps)
    return Network(design, trainer.snapshot(), scales), curve
