"""Test accuracy of `auto` (default settings, 3 seeds) beside the peers, with paired intervals."""

from datetime import timedelta

import numpy as np

from benchmarks.common import print_table
from benchmarks.feeds import product
from benchmarks.feeds.peers import din, lightfm, trees, vowpal
from benchmarks.feeds.tasks import Task
from dayzero.evaluation.metrics import Estimate
from dayzero.evaluation.scoring import Metrics, Scorer
from dayzero.runtime.job import Job
from dayzero.training.prepared import PreparedData

PEERS = {"Vowpal Wabbit": vowpal, "LightGBM": trees, "LightFM": lightfm, "DIN": din}
METRICS = ("auroc", "cold_auroc", "user_auroc", "log_loss")
SEEDS, DELAY = (0, 1, 2), timedelta(hours=1)


def auto(task: Task, scorer: Scorer, seeds: tuple[int, ...], **options: object) -> Metrics:
    parts = product.test_split(task, **options)
    training = PreparedData(parts.known, task.validate_from)
    models = (training.fit("auto", {"seed": seed}, Job()) for seed in seeds)
    runs = [scorer.metrics(model.predict(parts.test.frame, "test", parts.later)) for model in models]
    return {name: np.mean([run[name] for run in runs], axis=0) for name in METRICS}


def gain(ours: np.ndarray, theirs: np.ndarray) -> str:
    return "{:+.4f} ({:+.4f} to {:+.4f})".format(*Estimate.of(ours - theirs))


def run(tasks: list[Task]) -> None:
    for task in tasks:
        scorer = Scorer(product.test_split(task))
        peers = {name: scorer.metrics(peer.predict(task)) for name, peer in PEERS.items()}
        ours, best = auto(task, scorer, SEEDS), max(peers, key=lambda name: peers[name]["auroc"][0])
        late = scorer.metrics(vowpal.predict(task, DELAY)), auto(task, scorer, SEEDS[:1], label_delay=DELAY)
        models = peers | {"dayzero": ours, "Vowpal Wabbit, 1 h late": late[0], "dayzero, 1 h late": late[1]}
        rows = [[name, *(f"{own[metric][0]:.4f}" for metric in METRICS)] for name, own in models.items()]
        rows.append([f"dayzero less {best}", *(gain(ours[metric], peers[best][metric]) for metric in METRICS)])
        rows.append(["The same, 1 h late, less Vowpal Wabbit", *(gain(late[1][m], late[0][m]) for m in METRICS)])
        print_table(task.name, ["", *METRICS], rows)


if __name__ == "__main__":
    run(product.chosen_tasks(__doc__))
