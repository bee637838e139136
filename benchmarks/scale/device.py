"""Training rows a second on one device. `prepare` needs dayzero's dependencies; `run` only PyTorch, NumPy and Numba."""

import argparse
import math
import time
from functools import partial
from pathlib import Path

from dayzero.models.engagement.training.block_store import BlockStore
from dayzero.models.engagement.training.problem import problem_in
from dayzero.models.neural.loop import TrainingLoop
from dayzero.runtime.checkpoints import Checkpoints
from dayzero.runtime.job import Job

WARM_UP_STEPS = 10


def prepare(folder: Path, model: str, events: int, batch: int) -> None:
    import dayzero as dz
    from dayzero.data.dataset import read_dataset
    from dayzero.data.options import DataOptions
    from dayzero.models.engagement import fitting
    from dayzero.models.engagement.settings import EngagementSettings
    from dayzero.models.engagement.training.replay import TrainingReplay
    from dayzero.models.specs import find_spec
    from dayzero.training.prepared import PreparedData

    feed = dz.simulate(events)
    inputs = PreparedData(read_dataset(feed.events, feed.items, None, DataOptions())).inputs()
    architecture = find_spec("impressions", model).architecture
    config, state = fitting.start(architecture, EngagementSettings(batch=batch), inputs)
    folder.mkdir()
    TrainingReplay(config, inputs, state, Job(checkpoints=Checkpoints(folder, math.inf))).on_disk()


def run(folder: Path, device: str) -> None:
    """One epoch, with the loading of blocks and the assembly of batches. Each step waits for its loss."""
    loop = TrainingLoop(partial(problem_in, folder), Job(device=device))
    for batch in loop.batches.epochs(0, WARM_UP_STEPS):
        loop.trainer.step(batch)
    began = time.perf_counter()
    for batch in loop.batches.epochs(0, loop.batches.steps_per_epoch):
        loop.trainer.step(batch)
    seconds = time.perf_counter() - began
    store = BlockStore(folder)
    print(f"{store.config().head} on {device}: {store.training_set().older_rows / seconds:,.0f} rows/s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verb", choices=["prepare", "run"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="nlba")
    parser.add_argument("--events", type=int, default=5_000_000)
    parser.add_argument("--batch", type=int, default=32_768)
    parser.add_argument("--device", default="cuda")
    given = parser.parse_args()
    if given.verb == "prepare":
        prepare(given.folder, given.model, given.events, given.batch)
    else:
        run(given.folder, given.device)
