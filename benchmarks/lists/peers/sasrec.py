"""RecTools' SASRec, frozen at the cut and given fresh histories. Popularity serves users whom it knows nothing of.

RecTools needs NumPy 1, so it runs in a process of its own: see `sasrec_process.py`.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import polars as pl

from benchmarks.lists.peers import Tuned
from benchmarks.lists.peers.counts import tuned_counts
from benchmarks.lists.tasks import Lists, Task

_PROGRAM = Path(__file__).with_name("sasrec_process.py")


class Checkpoint(NamedTuple):
    epochs: int
    fit_seconds: float
    """CPU time of training alone, up to here."""
    lists: Lists


class Search(NamedTuple):
    best: Checkpoint
    most_epochs: int
    lists_per_second: float
    """In batch, for every user of the training rows."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sasrec-python", type=Path, help="a Python that has requirements-sasrec.txt installed")
    parser.add_argument("--epochs", type=int, nargs="+", default=[5, 10, 20, 30, 40], help="SASRec's checkpoints")
    parser.add_argument("--window", type=int, default=50, help="the length of SASRec's history")


def search(task: Task, arguments: argparse.Namespace) -> Search:
    """Train before the validation period, and find the best checkpoint on it."""
    validation = task.validation
    checkpoints, rate = _train(validation, arguments.epochs, arguments)
    counts = tuned_counts(task)
    best = max(checkpoints, key=lambda each: validation.ndcg(counts.filled(each.lists, validation)))
    return Search(best, max(arguments.epochs), rate)


def tuned(task: Task, arguments: argparse.Namespace) -> Tuned:
    """With one number of epochs there is nothing to search."""
    epochs = arguments.epochs[0] if len(arguments.epochs) == 1 else search(task, arguments).best.epochs
    (checkpoint,), _ = _train(task, [epochs], arguments)
    settings = {"epochs": epochs, "window": arguments.window}
    return Tuned(settings, tuned_counts(task).filled(checkpoint.lists, task))


def _train(task: Task, epochs: list[int], arguments: argparse.Namespace) -> tuple[list[Checkpoint], float]:
    if arguments.sasrec_python is None:
        raise SystemExit("SASRec needs --sasrec-python.")
    names = task.events["item"].unique().sort().to_list()
    numbers = {name: number for number, name in enumerate(names)}
    log = task.past.select(user=pl.col("user").rank("dense"), item=pl.col("item").replace_strict(numbers))
    # Each query is a user of its own. Only a list without repeats needs more than the window.
    kept = slice(-arguments.window, None) if task.repeats else slice(None)
    histories = [(query, numbers[item]) for query, items in enumerate(task.histories()) for item in items[kept]]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        log.write_csv(folder / "log.csv")
        _windows(log, arguments.window).write_csv(folder / "windows.csv")
        pl.DataFrame(histories, ["user", "item"], orient="row").write_csv(folder / "histories.csv")
        job = {"epochs": sorted(epochs), "window": arguments.window, "repeats": task.repeats}
        subprocess.run([arguments.sasrec_python, "-P", _PROGRAM, folder, json.dumps(job)], check=True)
        result = json.loads((folder / "result.json").read_text())

    checkpoints = []
    for each in result["checkpoints"]:
        lists = [[names[item] for item in each["lists"].get(str(query), [])] for query in range(len(task.queries))]
        checkpoints.append(Checkpoint(each["epochs"], each["fit_seconds"], lists))
    return checkpoints, result["lists_per_second"]


def _windows(log: pl.DataFrame, window: int) -> pl.DataFrame:
    """RecTools trains on each user's last window alone. So that it sees every event, each window is a user."""
    from_end = pl.len().over("user") - 1 - pl.int_range(pl.len()).over("user")
    return log.with_columns(user=pl.struct("user", window=from_end // (window + 1)).rank("dense"))
