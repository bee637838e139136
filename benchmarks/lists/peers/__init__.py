"""Peers for lists. Each takes a task, chooses its settings on the validation queries, and lists for the test."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.lists.tasks import TOP, Lists, Task

RESULTS = Path(__file__).parents[2] / "results" / "lists"


class Tuned(NamedTuple):
    settings: dict[str, float]
    lists: Lists


Peer = Callable[[Task], Tuned]


def best_columns(scores: np.ndarray) -> np.ndarray:
    """The columns of each row's ten highest scores, best first."""
    columns = np.argpartition(-scores, TOP, axis=1)[:, :TOP]
    order = np.argsort(-np.take_along_axis(scores, columns, axis=1), axis=1)
    return np.take_along_axis(columns, order, axis=1)
