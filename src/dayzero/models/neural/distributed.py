"""Train on several workers with Ray Train. Each runs `train` on its own batches, and they share their gradients."""

import json
import logging
import math
import secrets
from pathlib import Path
from typing import Any

import numpy as np

from dayzero.errors import ClusterError, GpuError, TrainingError
from dayzero.models.neural.problem import OpenProblem, Trained
from dayzero.runtime import checkpoints
from dayzero.runtime.cluster import RESTARTS, cluster, use_node_interface
from dayzero.runtime.job import Job

logger = logging.getLogger(__name__)
_OUTCOME = "outcome.json"
_WEIGHTS = "weights.npz"


def train_on_ray(open_problem: OpenProblem, folder: Path, job: Job) -> Trained:
    """Each worker gets a pickle of `open_problem`, so it should hold a path and not the rows.

    Checkpoints and the result pass through `folder`, which every worker must see under the same path.
    """
    assert job.workers
    job.progress("Training on Ray", 0, 1)
    with cluster(job.workers, job.ray_address, job.temp) as ray:
        gpus = ray.cluster_resources().get("GPU", 0)
        if job.device == "cuda" and not (job.ray_address or gpus >= job.workers):
            raise ClusterError(f"{job.workers} workers need as many GPUs, and this machine has {gpus:.0f}.")
        on_gpus = job.device == "cuda" or (job.device == "auto" and gpus >= job.workers)
        try:
            _run_workers(open_problem, folder, job.workers, on_gpus)
        except GpuError as error:
            if job.device == "cuda":
                raise
            logger.warning(f"A worker's GPU failed: {error.args[0]}. Training goes on with the CPUs.")
            _run_workers(open_problem, folder, job.workers, on_gpus=False)
    outcome = json.loads((folder / _OUTCOME).read_text())
    if "refusal" in outcome:
        raise TrainingError(outcome["refusal"])
    with np.load(folder / _WEIGHTS) as weights:
        return Trained(dict(weights), outcome["validation_losses"])


def _run_workers(open_problem: OpenProblem, folder: Path, workers: int, on_gpus: bool) -> None:
    """Workers share gradients through one kind of device, so none may fall back to its CPU alone."""
    from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    trainer = DataParallelTrainer(
        _work,
        train_loop_config={
            "open_problem": open_problem,
            "folder": folder,
            "device": "cuda" if on_gpus else "cpu",
            "seconds": checkpoints.SECONDS_BETWEEN,
        },
        scaling_config=ScalingConfig(num_workers=workers, use_gpu=on_gpus),
        run_config=RunConfig(storage_path=str(folder / "ray"), failure_config=FailureConfig(max_failures=RESTARTS)),
    )
    try:
        trainer.fit()
    except TrainingFailedError as error:
        for failure in getattr(error, "worker_failures", {}).values():
            if isinstance(failure, GpuError):
                raise failure from None
        raise ClusterError(
            f"Ray's workers failed {RESTARTS + 1} times. Each needs dayzero installed, and must see {folder}. "
            f"The last error: {error}"
        ) from None


def _work(given: dict[str, Any]) -> None:
    """When a worker dies, Ray starts them all again, and they go on from the first one's last checkpoint."""
    import ray.train
    import torch.distributed

    from dayzero.models.neural.loop import train
    from dayzero.runtime.devices import check_gpu

    folder = given["folder"]
    rank = ray.train.get_context().get_world_rank()
    workers = ray.train.get_context().get_world_size()
    kept = checkpoints.Checkpoints(folder, math.inf if rank else given["seconds"])
    job = Job(checkpoints=kept, device=given["device"], workers=workers)

    if job.device == "cuda":
        check_gpu()  # or NCCL would fail first, with an error of its own
    _meet(folder, job.device, rank, workers)
    outcome: dict[str, Any]
    try:
        trained = train(given["open_problem"], job, rank)
    except TrainingError as error:  # trying again would not help
        outcome = {"refusal": str(error)}
    else:
        outcome = {"validation_losses": trained.validation_losses}
        if rank == 0:
            np.savez(folder / _WEIGHTS, allow_pickle=False, **trained.weights)
    torch.distributed.destroy_process_group()
    if rank == 0:
        (folder / _OUTCOME).write_text(json.dumps(outcome))


def _meet(folder: Path, device: str, rank: int, workers: int) -> None:
    """Join the others through a file. PyTorch's usual way listens on every interface, and asks the DNS."""
    import torch.distributed
    from ray.train.collective import broadcast_from_rank_zero

    use_node_interface()
    meeting = folder / broadcast_from_rank_zero(f"meeting-{secrets.token_hex(8)}")
    store = torch.distributed.FileStore(str(meeting), workers)  # type: ignore[attr-defined]
    backend = "nccl" if device == "cuda" else "gloo"
    torch.distributed.init_process_group(backend, store=store, rank=rank, world_size=workers)
