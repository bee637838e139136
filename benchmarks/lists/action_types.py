"""What the column `type` adds: nDCG@10 and recall@10 for each type of action, with the column and without it."""

from dataclasses import replace

import numpy as np
import polars as pl

from benchmarks.common import print_table
from benchmarks.lists import product
from benchmarks.lists.tasks import Task, load, task_folders, task_parser


def query_types(task: Task) -> pl.Series:
    key = ["user", "item", "time"]
    typed = task.events.unique(key, keep="first")
    return task.queries.select(key).join(typed, on=key, how="left", maintain_order="left")["type"]


def main() -> None:
    parser = task_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--validation", action="store_true")
    arguments = parser.parse_args()

    for task in map(load, task_folders(arguments)):
        if "type" not in task.events.columns:
            continue
        task = task.validation if arguments.validation else task
        types = query_types(task)
        groups = {"all": np.ones(len(types), bool)}
        groups |= {name: (types == name).to_numpy() for name in types.unique().sort()}

        rows = []
        for label, variant in (("with", task), ("without", replace(task, events=task.events.drop("type")))):
            ranks = np.array([task.ranks(product.run(variant, seed)) for seed in range(arguments.seeds)])
            for name, keep in groups.items():
                ndcg = np.mean(1 / np.log2(1 + ranks[:, keep]))
                recall = np.isfinite(ranks[:, keep]).mean()
                rows.append([name, f"{label} types", f"{keep.sum():,}", f"{ndcg:.4f}", f"{recall:.4f}"])
        print_table(f"{task.name}, by type", ["Actions", "Fitted", "Queries", "nDCG", "recall"], sorted(rows))


if __name__ == "__main__":
    main()
