"""How fast lists are, on one thread: against an earlier release, against a small catalogue and against SASRec."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import polars as pl

import dayzero as dz
from benchmarks.common import cpu_seconds, print_table
from benchmarks.lists import product
from benchmarks.lists.peers import sasrec
from benchmarks.lists.speed_process import BATCH
from benchmarks.lists.tasks import TOP, Task, load, task_folders, task_parser

_ROOT = Path(__file__).parents[2]
_USERS = 500

Row = list[str]


def row(work: str, ours: float, theirs: float, other: str) -> Row:
    """Both are in seconds."""
    ours_shown, theirs_shown = (f"{each:.3g} s" if each >= 1 else f"{each * 1000:.3g} ms" for each in (ours, theirs))
    return [work, ours_shown, f"{theirs_shown} ({other})", f"{theirs / ours:.2f}x"]


def timed_with(checkout: Path, task: Path) -> dict[str, float]:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [checkout.absolute() / "src", _ROOT]))}
    command = [sys.executable, "-m", "benchmarks.lists.speed_process", task]
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def against_release(task: Path, released: Path) -> Iterator[Row]:
    ours = timed_with(_ROOT, task)
    theirs = timed_with(released, task)
    yield row(f"`recommend`, {task.name}", ours["recommend"], theirs["recommend"], "released")
    yield row(f"`observe` of {BATCH:,}, {task.name}", ours["observe"], theirs["observe"], "released")


def against_small_catalogue(small: int, large: int, events: int) -> Row:
    """Both models answer in turn, so that a change in the machine's speed falls on both."""
    calls = []
    for items in (small, large):
        feed = dz.simulate(events, items=items)
        actions = feed.events.filter(label=1).drop("label")
        recommender = dz.fit(actions, items=feed.items, likes_only=True)
        users = actions["user"].tail(_USERS)
        calls.append([partial(recommender.recommend, user, TOP) for user in users])
    waits = [(cpu_seconds(few), cpu_seconds(many)) for few, many in zip(*calls, strict=False)]
    with_few, with_many = map(median, zip(*waits, strict=True))
    return row(f"`recommend`, {large:,} items", with_many, with_few, f"{small:,} items")


def against_sasrec(task: Task, arguments: argparse.Namespace) -> Iterator[Row]:
    """Both fit on the rows before the validation period, and list for all of their users."""
    search = sasrec.search(task, arguments)
    validation = task.validation
    recommender = product.fit(validation)  # so that the timed fit loads no library and no kernel
    fit_seconds = cpu_seconds(partial(product.fit, validation))
    checkpoint = f"SASRec, best at {search.best.epochs} of {search.most_epochs} epochs"
    yield row(f"`fit`, {task.name}", fit_seconds, search.best.fit_seconds, checkpoint)

    users = validation.past["user"].unique().to_list()
    rules = {"repeats": True} if task.repeats else {}
    recommender.recommend(users[0], TOP, **rules)
    seconds = cpu_seconds(lambda: pl.concat(recommender.recommend_all(users, TOP, **rules)))
    other = f"SASRec, history {arguments.window}"
    yield row(f"`recommend_all`, a list, {task.name}", seconds / len(users), 1 / search.lists_per_second, other)


def rows(arguments: argparse.Namespace) -> Iterator[Row]:
    if arguments.released:
        for folder in task_folders(arguments):
            yield from against_release(folder, arguments.released)
    if arguments.catalogues:
        yield against_small_catalogue(*arguments.catalogues, arguments.events)
    for name in arguments.sasrec_tasks:
        yield from against_sasrec(load(arguments.data / name), arguments)


def main() -> None:
    parser = task_parser(__doc__)
    parser.add_argument("--released", type=Path, help="a checkout of the release to compare with on the tasks")
    parser.add_argument("--catalogues", type=int, nargs=2, metavar="ITEMS", help="a small and a large size")
    parser.add_argument("--events", type=int, default=600_000, help="impressions to simulate for those; a third click")
    parser.add_argument("--sasrec-tasks", nargs="+", default=[], help="the tasks on which to compare with SASRec")
    sasrec.add_arguments(parser)
    arguments = parser.parse_args()
    print_table("Speed of lists, in CPU time", ["Work", "dayzero", "Against", "Times as fast"], rows(arguments))


if __name__ == "__main__":
    main()
