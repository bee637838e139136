"""Tables 1 to 4 of Vartak et al.: test AUROC as percent gain over `base`, each model with the same small search."""

import functools
from collections.abc import Callable

from benchmarks.common import print_table
from benchmarks.feeds import product
from benchmarks.feeds.tasks import Task
from dayzero.evaluation.metrics import Resampler
from dayzero.runtime.job import Job
from dayzero.training.prepared import PreparedData

SEARCH = (
    {"learning_rate": 0.005, "token_dropout": 0.3},
    {"learning_rate": 0.012, "token_dropout": 0.2},
    {"learning_rate": 0.002, "token_dropout": 0.1},
)
TABLES = {
    "Tables 1 and 2: without / with CTR": {
        name: [(name, {"ctr": False}), (name, {})] if name != "trees" else [(name, {})]
        for name in ("mf", "mf-deep", "trees", "lwa", "lwa-star", "nlba")
    },
    "Table 3, `lwa`: plain / weighted mean": {
        f"depth {depth}": [("lwa", {"depth": depth, "mean": "plain"}), ("lwa", {"depth": depth})] for depth in (1, 5, 9)
    },
    "Table 4, `nlba`": {
        "both classes": [("nlba", {})],
        "likes only": [("nlba", {"classes": "likes"})],
        "skips only": [("nlba", {"classes": "skips"})],
    },
}


def searcher(task: Task) -> Callable[..., float]:
    parts = product.test_split(task)
    training, test = PreparedData(parts.known, task.validate_from), parts.test.frame
    resampler = Resampler(test["user"])

    @functools.cache
    def auroc(model: str, **settings: object) -> float:
        """Of the trial with the lowest validation loss."""
        trials = [training.fit(model, settings | trial, Job()) for trial in SEARCH]
        best = min(trials, key=lambda trial: min(trial.describe()["validation_loss"]))
        return resampler.auroc(test["value"].to_numpy(), best.predict(test, "test", parts.later))[0]

    return auroc


if __name__ == "__main__":
    tasks = product.chosen_tasks(__doc__, ["unvotes", "kuairand", "movietweetings"])
    searches, names = [searcher(task) for task in tasks], [task.name for task in tasks]
    print_table("AUROC of `base`", names, [[f"{auroc('base'):.4f}" for auroc in searches]])
    for title, table in TABLES.items():
        rows = [
            [row]
            + [
                " / ".join(f"{auroc(model, **own) / auroc('base') - 1:+.2%}" for model, own in cells)
                for auroc in searches
            ]
            for row, cells in table.items()
        ]
        print_table(title, ["", *names], rows)
