"""Refuse, in a forked child, what would hang there."""

import os

from dayzero.errors import DayzeroError

_first_process: list[int] = []


def note_process() -> None:
    """Called when a recommender is made, by when Polars may have started threads that a child would lack."""
    if not _first_process:
        _first_process.append(os.getpid())


def refuse_if_forked() -> None:
    if _first_process != [os.getpid()]:
        raise DayzeroError(
            "This process was forked from one that had loaded a model, so it lacks threads that Polars and the store "
            'need. Load the model after the fork, or start workers with multiprocessing\'s "spawn" method.'
        )
