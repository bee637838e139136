"""The loss and the batches that an engagement network is trained on."""

from functools import partial
from pathlib import Path

import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from dayzero.models.engagement.episodes import TrainingSet
from dayzero.models.engagement.network.batches import Batch, Dealer
from dayzero.models.engagement.network.design import NetworkConfig
from dayzero.models.engagement.network.device import DeviceDealer
from dayzero.models.engagement.network.network import HEADS, Network
from dayzero.models.engagement.network.paper import item_network
from dayzero.models.engagement.shelf import open_shelf
from dayzero.models.neural import loop
from dayzero.models.neural.layers import Layers
from dayzero.models.neural.problem import OptimiserSettings, Problem, Worker
from dayzero.models.neural.schedule import BatchSizes, Schedule
from dayzero.runtime.devices import is_accelerated
from dayzero.runtime.job import Job


def train(design: NetworkConfig, episodes: TrainingSet, job: Job) -> tuple[Network, list[float]]:
    trained = loop.train(partial(problem, design, episodes), job)
    return Network(design, trained.weights, episodes.scales), trained.validation_losses


def open_problem(folder: Path, worker: Worker) -> Problem:
    return problem(*open_shelf(folder), worker)


def problem(design: NetworkConfig, episodes: TrainingSet, worker: Worker) -> Problem:
    settings = design.settings
    if is_accelerated(worker.device):
        dealer: Dealer = DeviceDealer(episodes, settings.block, settings.token_dropout, worker.device)
    else:
        dealer = Dealer(episodes, settings.block, settings.token_dropout)
    rows = sum(block.rows for block in episodes.older)
    usual = max(min(rows // 1000, 16_384) // worker.workers, 2048)
    sizes = BatchSizes(min(settings.batch or usual, max(rows // (100 * worker.workers), 32)), 4096, 40_000)
    batches = Schedule(episodes.older, episodes.latest, dealer, sizes, settings.seed, worker)
    optimiser = OptimiserSettings(
        epochs=settings.epochs,
        patience=settings.patience,
        learning_rate=settings.learning_rate,
        weight_decay=settings.weight_decay,
        seed=settings.seed,
        own_decays={"F.tokens": settings.token_decay},
    )
    return Problem(partial(_loss, design), batches, optimiser)


def _loss(design: NetworkConfig, net: Layers, batch: Batch) -> torch.Tensor:
    vectors = item_network(net, design, batch.tokens, batch.items)
    logits = HEADS[design.name](net, design, vectors, batch.inputs).float() + batch.offset[:, None]
    if not net.training:
        logits = logits.mean(1, keepdim=True)
    return binary_cross_entropy_with_logits(logits, torch.broadcast_to(batch.label[:, None], logits.shape))
