"""Ray workers on this machine, one core each, beside a single process."""

import time

import benchmarks.feeds  # noqa: F401  (one thread, set before NumPy loads)

# isort: split

import numpy as np

import dayzero as dz
from benchmarks.common import print_table
from benchmarks.feeds import product
from benchmarks.feeds.tasks import Task
from dayzero.evaluation.metrics import Resampler
from dayzero.runtime.cluster import cluster
from dayzero.runtime.temporary import TempFolder

SEEDS, FEW_EPOCHS, MORE_EPOCHS, RECOMMENDED = 3, 0.5, 6.5, 5000


def measure(task: Task, workers: int | None) -> list[str]:
    def fit(**settings: object) -> tuple[dz.Recommender, float]:
        began = time.perf_counter()
        model = dz.fit(**product.arguments(task), until=task.test_from, workers=workers, device="cpu", **settings)
        return model, time.perf_counter() - began

    def auroc(model: dz.Recommender) -> float:
        scores = model.predict(task.test, events=task.test)["prediction"].to_numpy()
        return Resampler(task.test["user"]).auroc(task.test["label"].to_numpy(), scores)[0]

    models, seconds = zip(*(fit(seed=seed) for seed in range(SEEDS)), strict=True)
    # The difference between two fits leaves out the replay and the start of the workers.
    short, long = (fit(epochs=epochs, patience=1000)[1] for epochs in (FEW_EPOCHS, MORE_EPOCHS))
    rate = (MORE_EPOCHS - FEW_EPOCHS) * task.validate_start / (long - short)
    users, began = task.events["user"].sample(RECOMMENDED, seed=0).to_list(), time.perf_counter()
    list(models[0].recommend_all(users, workers=workers))
    users_rate = RECOMMENDED / (time.perf_counter() - began)
    return [
        f"{np.mean(list(map(auroc, models))):.4f}",
        f"{np.median(seconds):.0f} s",
        f"{rate:,.0f}",
        f"{users_rate:,.0f}",
    ]


if __name__ == "__main__":
    for task in product.chosen_tasks(__doc__, ["unvotes"]):
        rows = [["One process, one thread", *measure(task, None)]]
        with TempFolder() as temp, cluster(2, None, temp):
            rows += [[title, *measure(task, workers)] for title, workers in (("One worker", 1), ("Two workers", 2))]
        print_table(task.name, ["", "Test AUROC", "`fit`", "Training rows/s", "`recommend`, users/s"], rows)
