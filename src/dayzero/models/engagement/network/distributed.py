"""Train on several workers with Ray Train. Each runs `train` on its own blocks, and they share their gradients."""

import json
import math
import secrets
from pathlib import Path
from typing import Any

import numpy as np

from dayzero.errors import ClusterError, TrainingError
from dayzero.models.engagement.network.design import NetworkConfig
from dayzero.models.engagement.network.network import Network
from dayzero.models.engagement.shelf import open_shelf
from dayzero.runtime import checkpoints
from dayzero.runtime.cluster import RESTARTS, cluster
from dayzero.runtime.job import Job


def train_on_ray(design: NetworkConfig, folder: Path, job: Job) -> tuple[Network, list[float]]:
    """`folder` holds the episodes, and every worker must see it under the same path."""
    assert job.workers
    job.progress("Training on Ray", 0, 1)
    with cluster(job.workers, job.ray_address, job.temp) as ray:
        from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
        from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

        gpus = ray.cluster_resources().get("GPU", 0)
        if job.device == "cuda" and not (job.ray_address or gpus >= job.workers):
            raise ClusterError(f"{job.workers} workers need as many GPUs, and this machine has {gpus:.0f}.")
        on_gpus = job.device == "cuda" or (job.device == "auto" and gpus >= job.workers)
        trainer = DataParallelTrainer(
            _work,
            train_loop_config={
                "folder": folder,
                "device": "cuda" if on_gpus else "cpu",
                "seconds": checkpoints.SECONDS_BETWEEN,
            },
            scaling_config=ScalingConfig(num_workers=job.workers, use_gpu=on_gpus),
            run_config=RunConfig(storage_path=str(folder / "ray"), failure_config=FailureConfig(max_failures=RESTARTS)),
        )
        try:
            trainer.fit()
        except TrainingFailedError as error:
            raise ClusterError(
                f"Ray's workers failed {RESTARTS + 1} times. Each needs dayzero installed, and must see {folder}. "
                f"The last error: {error}"
            ) from None
    outcome = json.loads((folder / "outcome.json").read_text())
    if "refusal" in outcome:
        raise TrainingError(outcome["refusal"])
    with np.load(folder / "network.npz") as arrays:
        return Network.unpack(design, dict(arrays)), outcome["curve"]


def _work(given: dict[str, Any]) -> None:
    """When a worker dies, Ray starts them all again, and they go on from the first one's last checkpoint."""
    import ray.train.collective
    import torch.distributed

    from dayzero.models.engagement.network.training import train

    context, folder = ray.train.get_context(), given["folder"]
    rank, outcome = context.get_world_rank(), dict[str, Any]()
    kept = checkpoints.Checkpoints(folder, math.inf if rank else given["seconds"])
    job = Job(checkpoints=kept, device=given["device"], workers=context.get_world_size())
    # They meet through a file. PyTorch's usual way listens on every interface, and looks names up in the DNS.
    meeting = folder / ray.train.collective.broadcast_from_rank_zero(f"meeting-{secrets.token_hex(8)}")
    store = torch.distributed.FileStore(str(meeting), context.get_world_size())  # type: ignore[attr-defined]
    backend = "nccl" if job.device == "cuda" else "gloo"
    torch.distributed.init_process_group(backend, store=store, rank=rank, world_size=context.get_world_size())
    try:
        network, outcome["curve"] = train(*open_shelf(folder), job, rank)
    except TrainingError as error:  # trying again would not help
        outcome["refusal"] = str(error)
    torch.distributed.destroy_process_group()
    if rank == 0:
        if "curve" in outcome:
            np.savez(folder / "network.npz", allow_pickle=False, **network.pack())
        (folder / "outcome.json").write_text(json.dumps(outcome))
