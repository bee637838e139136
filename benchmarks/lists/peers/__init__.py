"""Peers for lists. Each takes a task, chooses its settings on the validation queries, and lists for the test."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.lists.tasks import Lists, Task

RESULTS = Path(__file__).parents[2] / "results" / "lists"


class Tuned(NamedTuple):
    settings: dict[str, float]
    lists: Lists


Peer = Callable[[Task], Tuned]
