"""Train a network: early stopping on the latest rows, then a last pass that includes them."""

import math
from dataclasses import dataclass, field

import numpy as np

from dayzero.models.engagement.episodes import TrainingSet
from dayzero.models.engagement.network.batches import Dealer
from dayzero.models.engagement.network.design import NetworkConfig
from dayzero.models.engagement.network.device import DeviceDealer
from dayzero.models.engagement.network.network import Network
from dayzero.models.engagement.network.schedule import Schedule
from dayzero.models.engagement.network.trainer import Trainer
from dayzero.runtime.devices import chosen_device, is_accelerated
from dayzero.runtime.job import Job

_STEPS_PER_CHECK = 60, 120  # at least, and at most unless the log is huge
_WORTHWHILE = 3e-4  # the share of the validation loss that counts as progress
_STAGE = "training"


@dataclass
class _Standing:
    steps: int = 0
    curve: list[float] = field(default_factory=list)
    """The validation loss at each check."""
    waited: int = 0
    stopped_at: int | None = None


def train(design: NetworkConfig, episodes: TrainingSet, job: Job, rank: int = 0) -> tuple[Network, list[float]]:
    """The network and its validation loss at each check. With workers, each calls this with its own rank."""
    course = Course(design, episodes, job, rank)
    course.until_no_better()
    course.close()
    return Network(design, course.trainer.weights(), episodes.scales), course.standing.curve


class Course:
    """A trainer, its batches, and how far it has come. It starts from the job's checkpoint, if there is one."""

    def __init__(self, design: NetworkConfig, episodes: TrainingSet, job: Job, rank: int = 0) -> None:
        device, workers = chosen_device(job.device), job.workers or 1
        dealer = DeviceDealer(episodes, device) if is_accelerated(device) else Dealer(episodes)
        self.schedule = Schedule(design.settings, episodes, dealer, rank, workers)
        self._job, self._validation = job, self.schedule.validation()
        self.trainer = Trainer(design, self._validation[0], device, workers)
        arrays = self.trainer.arrays()
        self.standing = _Standing(**job.checkpoints.restore(_STAGE, lambda: arrays) or {})
        self.trainer.resume(arrays, self.standing.steps)

    def until_no_better(self) -> None:
        """Leaves the trainer at its best check."""
        trainer, standing, settings = self.trainer, self.standing, self.trainer.design.settings
        if standing.stopped_at is not None:
            return
        per_epoch = self.schedule.per_epoch
        most = math.ceil(settings.epochs * max(per_epoch, _STEPS_PER_CHECK[0]))
        per_check = max(int(np.clip(per_epoch // 2, *_STEPS_PER_CHECK)), per_epoch // 20)
        for batch in self.schedule.epochs(trainer.steps, most):
            trainer.step(batch)
            self._job.progress("Training", trainer.steps, most)
            if trainer.steps % per_check == 0 or trainer.steps == most:
                self._check()
                if standing.waited >= settings.patience:
                    break
            self._save()
        trainer.return_to_best()
        standing.stopped_at = trainer.steps

    def close(self) -> None:
        done, steps = self.trainer.steps - (self.standing.stopped_at or 0), self.schedule.closing_steps
        for step, batch in enumerate(self.schedule.closing(done), done):
            self.trainer.step(batch, pace=1 - step / steps)
            self._job.progress("Learning the latest rows", step + 1, steps)
            self._save(last=step + 1 == steps)

    def _check(self) -> None:
        standing = self.standing
        best, loss = min(standing.curve, default=math.inf), self.trainer.validate(self._validation)
        standing.curve.append(loss)
        standing.waited = 0 if loss < best * (1 - _WORTHWHILE) else standing.waited + 1
        if loss < best:
            self.trainer.mark_best()

    def _save(self, last: bool = False) -> None:
        self.standing.steps = self.trainer.steps
        self._job.checkpoints.save(_STAGE, self.trainer.arrays, vars(self.standing), last)
