"""dayzero on a task, as the benchmarks share it."""

import argparse
from pathlib import Path
from typing import Any

from benchmarks.feeds.tasks import Task, load
from dayzero.data.dataset import read_dataset
from dayzero.data.options import DataOptions
from dayzero.data.times import moment
from dayzero.evaluation.split import Split, at_time

VALIDATION_ROWS = 25_000


def chosen_tasks(description: str, default: list[str] | None = None) -> list[Task]:
    return _load(_parser(description, default).parse_args())


def chosen_comparison(description: str, default: list[str] | None = None) -> tuple[list[Task], bool]:
    """The tasks, and whether to run the peers too."""
    parser = _parser(description, default)
    parser.add_argument("--no-peers", action="store_true", help="run dayzero alone; the peers need not be installed")
    given = parser.parse_args()
    return _load(given), not given.no_peers


def _parser(description: str, default: list[str] | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds the tasks' folders")
    parser.add_argument("tasks", nargs="*", default=default, help="which of them to run")
    return parser


def _load(given: argparse.Namespace) -> list[Task]:
    names = given.tasks or sorted(path.name for path in given.data.iterdir())
    return [load(given.data / name) for name in names]


def arguments(task: Task) -> dict[str, Any]:
    """For `dz.fit` and `dz.evaluate`."""
    tables = {"events": task.events, "items": task.items, "users": task.users}
    return tables | {"context": task.context, "validate_from": task.validate_from}


def test_split(task: Task, **options: Any) -> Split:
    data = read_dataset(task.events, task.items, task.users, DataOptions(context=task.context, **options))
    return at_time(data, moment(task.test_from, "test_from"))


def validation_split(task: Task, **options: Any) -> Split:
    """No test row is in it. A short validation period is lengthened backwards, to steady the figures."""
    start = min(task.validate_from, task.events["time"][max(task.test_start - VALIDATION_ROWS, 0)])
    return at_time(test_split(task, **options).known, moment(start, "validate_from"))
