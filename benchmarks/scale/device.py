"""Training rows a second on one device. `prepare` needs dayzero's dependencies; `run` only PyTorch, NumPy and Numba."""

import argparse
import math
import time
from pathlib import Path

from dayzero.models.engagement.network.training import Course
from dayzero.models.engagement.shelf import open_shelf
from dayzero.runtime.checkpoints import Checkpoints
from dayzero.runtime.job import Job

WARM_UP_STEPS = 10


def prepare(folder: Path, model: str, events: int, batch: int) -> None:
    import dayzero as dz
    from dayzero.data.dataset import read_dataset
    from dayzero.data.options import DataOptions
    from dayzero.models.engagement import examples, fitting, replay
    from dayzero.models.engagement.fitting import network_config
    from dayzero.models.engagement.settings import EngagementSettings
    from dayzero.training.prepared import PreparedData

    log, items, _, _ = dz.simulate(events)
    inputs = PreparedData(read_dataset(log, items, None, DataOptions())).inputs()
    design = network_config(model, EngagementSettings(**{"batch": batch}), inputs)
    folder.mkdir()
    state, lessons = fitting.empty_state(design, inputs), examples.choose_examples(design, inputs)
    replay.shelved(design, inputs, state, lessons, Job(checkpoints=Checkpoints(folder, math.inf)))


def run(folder: Path, device: str) -> None:
    """One epoch, with the loading of blocks and the assembly of batches. Each step waits for its loss."""
    design, episodes = open_shelf(folder)
    course = Course(design, episodes, Job(device=device))
    for batch in course.schedule.epochs(0, WARM_UP_STEPS):
        course.trainer.step(batch)
    began = time.perf_counter()
    for batch in course.schedule.epochs(0, course.schedule.per_epoch):
        course.trainer.step(batch)
    rate = sum(block.rows for block in episodes.older) / (time.perf_counter() - began)
    print(f"{design.name} on {device}: {rate:,.0f} rows/s")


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
