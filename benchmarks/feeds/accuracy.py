"""Test accuracy of `auto` (default settings, 3 seeds) beside the peers, with paired intervals."""

from datetime import timedelta

import numpy as np

from benchmarks.common import print_table
from benchmarks.feeds import product
from benchmarks.feeds.tasks import Task
from dayzero.evaluation.metrics import Estimate, Metrics
from dayzero.evaluation.predictions import ImpressionEvaluator
from dayzero.runtime.job import Job
from dayzero.training.prepared import PreparedData

METRICS = ("auroc", "cold_auroc", "user_auroc", "log_loss")
SEEDS = (0, 1, 2)
DELAY = timedelta(hours=1)


def auto(task: Task, evaluator: ImpressionEvaluator, seeds: tuple[int, ...], **options: object) -> Metrics:
    split = product.test_split(task, **options)
    prepared = PreparedData(split.known, task.validate_from)
    models = (prepared.fit("auto", {"seed": seed}, Job()) for seed in seeds)
    runs = [evaluator.metrics(model.predict(split.test.frame, "test", split.later)) for model in models]
    return {name: np.mean([run[name] for run in runs], axis=0) for name in METRICS}


def figures(name: str, metrics: Metrics) -> list[str]:
    return [name, *(f"{metrics[metric][0]:.4f}" for metric in METRICS)]


def gains(name: str, ours: Metrics, theirs: Metrics) -> list[str]:
    changes = (Estimate.of(ours[metric] - theirs[metric]) for metric in METRICS)
    return [name, *(f"{change.value:+.4f} ({change.low:+.4f} to {change.high:+.4f})" for change in changes)]


def beside_peers(task: Task, evaluator: ImpressionEvaluator, ours: Metrics) -> list[list[str]]:
    from benchmarks.feeds.peers import din, lightfm, trees, vowpal

    modules = {"Vowpal Wabbit": vowpal, "LightGBM": trees, "LightFM": lightfm, "DIN": din}
    peers = {name: evaluator.metrics(module.predict(task)) for name, module in modules.items()}
    best = max(peers, key=lambda name: peers[name]["auroc"][0])
    late_peer = evaluator.metrics(vowpal.predict(task, DELAY))
    late_ours = auto(task, evaluator, SEEDS[:1], label_delay=DELAY)
    return [
        *(figures(name, metrics) for name, metrics in peers.items()),
        figures("dayzero", ours),
        figures("Vowpal Wabbit, 1 h late", late_peer),
        figures("dayzero, 1 h late", late_ours),
        gains(f"dayzero less {best}", ours, peers[best]),
        gains("The same, 1 h late, less Vowpal Wabbit", late_ours, late_peer),
    ]


def run(tasks: list[Task], with_peers: bool) -> None:
    for task in tasks:
        evaluator = ImpressionEvaluator(product.test_split(task))
        ours = auto(task, evaluator, SEEDS)
        rows = beside_peers(task, evaluator, ours) if with_peers else [figures("dayzero", ours)]
        print_table(task.name, ["", *METRICS], rows)


if __name__ == "__main__":
    run(*product.chosen_comparison(__doc__))
