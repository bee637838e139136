"""The loss and the batches that an engagement network is trained on. PyTorch is imported only once training starts."""

from functools import partial
from pathlib import Path

from dayzero.models.engagement.config import ModelConfig
from dayzero.models.engagement.network.network import HEADS
from dayzero.models.engagement.network.paper import item_network
from dayzero.models.engagement.training.block_store import BlockStore
from dayzero.models.engagement.training.collator import HostCollator, TrainingBatch
from dayzero.models.engagement.training.training_set import TrainingSet
from dayzero.models.neural.layers import Layers, Tensor
from dayzero.models.neural.problem import OptimiserSettings, Problem, Worker
from dayzero.models.neural.schedule import BatchSizes, Schedule

# Outside these sizes, a row costs more.
_LEAST_BATCH = 2048
_LARGEST_BATCH = 16_384

_USUAL_STEPS = 1000  # in an epoch
_FEWEST_STEPS = 100
_TINY_BATCH = 32
_VALIDATION_BATCH = 4096
_VALIDATION_ROWS = 40_000


def problem_of(config: ModelConfig, data: TrainingSet, worker: Worker) -> Problem:
    settings = config.settings
    batch = _batch_size(settings.batch, data.older_rows, worker.workers)
    sizes = BatchSizes(batch, _VALIDATION_BATCH, _VALIDATION_ROWS)
    collator = _collator(config, data, worker)
    batches = Schedule(data.older, data.latest, collator, sizes, settings.seed, worker)
    optimiser = OptimiserSettings(
        epochs=settings.epochs,
        patience=settings.patience,
        learning_rate=settings.learning_rate,
        weight_decay=settings.weight_decay,
        seed=settings.seed,
        own_decays={"F.tokens": settings.token_decay},  # token weights can memorise items
    )
    return Problem(partial(_log_loss, config), batches, optimiser)


def problem_in(folder: Path, worker: Worker) -> Problem:
    """The same for rows that were written to a `BlockStore`."""
    store = BlockStore(folder)
    return problem_of(store.config(), store.training_set(), worker)


def _collator(config: ModelConfig, data: TrainingSet, worker: Worker) -> HostCollator:
    from dayzero.models.engagement.training.device_collator import DeviceCollator
    from dayzero.runtime.devices import is_accelerated

    if is_accelerated(worker.device):
        return DeviceCollator(config, data, worker.device)
    return HostCollator(config, data)


def _batch_size(chosen: int | None, rows: int, workers: int) -> int:
    """One worker's rows in a step. A small log takes a hundred steps an epoch; a large one, larger steps."""
    of_all_workers = min(rows // _USUAL_STEPS, _LARGEST_BATCH)
    usual = max(of_all_workers // workers, _LEAST_BATCH)
    most = max(rows // (_FEWEST_STEPS * workers), _TINY_BATCH)
    return min(chosen or usual, most)


def _log_loss(config: ModelConfig, net: Layers, batch: TrainingBatch) -> Tensor:
    """In training, each member of a head has its own loss. In validation they are averaged, as in serving."""
    vectors = item_network(net, config, batch.tokens, batch.items)
    logits = HEADS[config.head](net, config, vectors, batch.inputs)
    logits = logits.float() + batch.offset[:, None]
    if not net.training:
        logits = logits.mean(1, keepdim=True)
    labels = batch.label[:, None].expand_as(logits)
    return net.xp.nn.functional.binary_cross_entropy_with_logits(logits, labels)
