"""Train a network: early stopping on the latest rows, then a closing pass that includes them."""

import math
from dataclasses import asdict, dataclass, field
from functools import partial

import torch

from dayzero.models.neural.problem import OpenProblem, Trained, Worker
from dayzero.models.neural.trainer import Trainer
from dayzero.runtime.devices import chosen_device, on_device
from dayzero.runtime.job import Job

_FEWEST_STEPS_PER_CHECK = 60
_USUAL_STEPS_PER_CHECK = 120
_MOST_CHECKS_PER_EPOCH = 20
_WORTHWHILE = 3e-4  # the share of the validation loss that counts as progress
_STAGE = "training"


def train(open_problem: OpenProblem, job: Job, rank: int = 0) -> Trained:
    """Train in this process. With workers, each calls this with its own rank.

    A CPU that takes over from a GPU starts at the last checkpoint, as a step that failed may have been half applied.
    """
    return on_device(job.device, "Training", partial(_train_on, open_problem, job, rank))


def _train_on(open_problem: OpenProblem, job: Job, rank: int, device: torch.device) -> Trained:
    loop = TrainingLoop(open_problem, job, rank, device)
    loop.until_no_better()
    loop.close()
    return Trained(loop.trainer.weights(), loop.stopping.losses)


@dataclass
class EarlyStopping:
    losses: list[float] = field(default_factory=list)
    """The validation loss at each check."""
    waited: int = 0
    """Checks since the last that made progress."""
    stopped_at: int | None = None

    def record(self, loss: float) -> bool:
        """Returns whether this loss is the best so far."""
        best = min(self.losses, default=math.inf)
        self.losses.append(loss)
        self.waited = 0 if loss < best * (1 - _WORTHWHILE) else self.waited + 1
        return loss < best


class TrainingLoop:
    """A trainer, its batches, and how far it has come. It starts from the job's checkpoint, if there is one."""

    def __init__(self, open_problem: OpenProblem, job: Job, rank: int = 0, device: torch.device | None = None) -> None:
        worker = Worker(device or chosen_device(job.device), rank, job.workers or 1)
        problem = open_problem(worker)
        self.batches = problem.batches
        self._settings = problem.settings
        self._job = job
        self._validation = self.batches.validation()
        self.trainer = Trainer(problem.loss, self._validation[0], problem.settings, worker)
        self.stopping = EarlyStopping()

        arrays = self.trainer.arrays()
        if saved := job.checkpoints.restore(_STAGE, lambda: arrays):
            self.trainer.resume(arrays, saved["steps"])
            self.stopping = EarlyStopping(**saved["stopping"])

    def until_no_better(self) -> None:
        """Leaves the trainer at its best check."""
        if self.stopping.stopped_at is not None:
            return
        trainer = self.trainer
        per_epoch = self.batches.steps_per_epoch
        most = math.ceil(self._settings.epochs * max(per_epoch, _FEWEST_STEPS_PER_CHECK))
        per_check = _steps_per_check(per_epoch)
        for batch in self.batches.epochs(trainer.steps, most):
            trainer.step(batch)
            self._job.progress("Training", trainer.steps, most)
            if trainer.steps % per_check == 0 or trainer.steps == most:
                if self.stopping.record(trainer.validate(self._validation)):
                    trainer.mark_best()
                if self.stopping.waited >= self._settings.patience:
                    break
            self._save()
        trainer.return_to_best()
        self.stopping.stopped_at = trainer.steps

    def close(self) -> None:
        """Learn the validation rows too, at a rate that falls to 0."""
        done = self.trainer.steps - (self.stopping.stopped_at or 0)
        steps = self.batches.closing_steps
        for step, batch in enumerate(self.batches.closing(done), done):
            self.trainer.step(batch, pace=1 - step / steps)
            self._job.progress("Learning the latest rows", step + 1, steps)
            self._save(last=step + 1 == steps)

    def _save(self, last: bool = False) -> None:
        reached = {"steps": self.trainer.steps, "stopping": asdict(self.stopping)}
        self._job.checkpoints.save(_STAGE, self.trainer.arrays, reached, last)


def _steps_per_check(per_epoch: int) -> int:
    usual = min(per_epoch // 2, _USUAL_STEPS_PER_CHECK)
    return max(usual, _FEWEST_STEPS_PER_CHECK, per_epoch // _MOST_CHECKS_PER_EPOCH)
