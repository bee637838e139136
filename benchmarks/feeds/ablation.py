"""What each part of `auto` adds, and whether block batches cost accuracy. Validation AUROC, mean of 2 seeds."""

import contextlib
from unittest import mock

import numpy as np

from benchmarks.common import print_table
from benchmarks.feeds import product
from dayzero.evaluation.tuning import Objective
from dayzero.models.engagement.feature_groups import FEATURE_GROUPS, leave_out
from dayzero.models.engagement.state.state import State

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
EQUAL_ROWS = {"epochs": 2, "patience": 99}
RUNS = {
    "`auto`": ("auto", {}),
    **{f"without {part}": ("auto", {}, part) for part in ("history", *FEATURE_GROUPS)},
    "three members": ("auto", {"members": 3}),
    "`auto`, shuffled rows": ("auto", {"block": 1}),
    "`nlba`, 2 epochs of blocks": ("nlba", EQUAL_ROWS),
    "`nlba`, 2 epochs of shuffled rows": ("nlba", EQUAL_ROWS | {"block": 1}),
}


def without(part: str):
    """Take a part out of everything that State gives, in training and in scoring."""
    fold = State._fold

    def reduced(state, *arguments):
        features = fold(state, *arguments)
        if part == "history":
            features.history[:] = 0
        else:
            leave_out(FEATURE_GROUPS[part], state.features, features, state.blank_features(1))
        return features

    return mock.patch.object(State, "_fold", reduced)


def auroc(objective: Objective, model: str, settings: dict, part: str | None = None) -> str:
    with without(part) if part else contextlib.nullcontext():
        return f"{np.mean([objective(model, settings | {'seed': seed})[0] for seed in (0, 1)]):.4f}"


if __name__ == "__main__":
    tasks = product.chosen_tasks(__doc__)
    columns = []
    for task in tasks:
        objective = Objective(product.validation_split(task))
        column = [auroc(objective, *run) for run in RUNS.values()]
        has_text = "text" in objective.prepared.summary["features"]["item"].values()
        encoded = has_text and auroc(Objective(product.validation_split(task, text_encoder=ENCODER)), "auto", {})
        columns.append([*column, encoded or "no text"])
    names = [*RUNS, "`auto` with the text encoder"]
    print_table("Validation AUROC", ["", *(task.name for task in tasks)], zip(names, *columns, strict=True))
