"""What each part of `auto` adds, and whether block batches cost accuracy. Validation AUROC, mean of 2 seeds."""

import contextlib
from unittest import mock

import numpy as np

from benchmarks.common import print_table
from benchmarks.feeds import product
from dayzero.evaluation.tuning import Judge
from dayzero.models.engagement.parts import PARTS, leave_out
from dayzero.models.engagement.state.state import State

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
EQUAL_ROWS = {"epochs": 2, "patience": 99}
RUNS = {
    "`auto`": ("auto", {}),
    **{f"without {part}": ("auto", {}, part) for part in ("history", *PARTS)},
    "one member": ("auto", {"members": 1}),
    "`auto`, shuffled rows": ("auto", {"block": 1}),
    "`nlba`, 2 epochs of blocks": ("nlba", EQUAL_ROWS),
    "`nlba`, 2 epochs of shuffled rows": ("nlba", EQUAL_ROWS | {"block": 1}),
}


def without(part: str):
    """Take a part out of everything that State gives, in training and in scoring."""
    fold = State._fold

    def reduced(state, log, queries):
        reading = fold(state, log, queries)
        if part == "history":
            reading.history[:] = 0
        else:
            leave_out(PARTS[part], reading, state.blank_reading(1, 1))
        return reading

    return mock.patch.object(State, "_fold", reduced)


def auroc(judge: Judge, model: str, settings: dict, part: str | None = None) -> str:
    with without(part) if part else contextlib.nullcontext():
        return f"{np.mean([judge(model, settings | {'seed': seed})[0] for seed in (0, 1)]):.4f}"


if __name__ == "__main__":
    tasks, columns = product.chosen_tasks(__doc__), []
    for task in tasks:
        judge = Judge(product.validation_split(task))
        column = [auroc(judge, *run) for run in RUNS.values()]
        has_text = "text" in judge.training.summary["features"]["item"].values()
        encoded = has_text and auroc(Judge(product.validation_split(task, text_encoder=ENCODER)), "auto", {})
        columns.append([*column, encoded or "no text"])
    names = [*RUNS, "`auto` with the text encoder"]
    print_table("Validation AUROC", ["", *(task.name for task in tasks)], zip(names, *columns, strict=True))
