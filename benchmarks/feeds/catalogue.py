"""`recommend` over a million live items, nearly all cold: its time, and how much of the exact top 10 it keeps."""

import numpy as np
import polars as pl

import dayzero as dz
from benchmarks.common import median_seconds, print_table
from benchmarks.feeds import product
from benchmarks.feeds.tasks import Task

ITEMS, USERS, K = 1_000_000, 20, 10


def cold_items(task: Task) -> pl.DataFrame:
    """New items whose columns are drawn separately from the real ones."""
    drawn = [column.sample(ITEMS, with_replacement=True, seed=seed) for seed, column in enumerate(task.items)]
    return pl.DataFrame(drawn).with_columns(item="new-" + pl.int_range(ITEMS).cast(pl.String))


def measure(task: Task) -> list[str]:
    rec, cold = dz.fit(**product.arguments(task)), cold_items(task)
    rec.add_items(cold)
    users = task.test["user"].unique().sort().sample(USERS, seed=0).to_list()
    seconds = median_seconds(rec.recommend, [(user,) for user in users * 3])
    everything, kept, kept_new = task.items["item"].to_list() + cold["item"].to_list(), [], []
    for user in users:
        exact = rec.rank(user, everything).join(
            task.events.filter(user=user), on="item", how="anti", maintain_order="left"
        )
        exact_new = exact.filter(pl.col("item").str.starts_with("new-"))
        for shares, best, exclude in ((kept, exact, []), (kept_new, exact_new, task.items["item"])):
            # Items that tie with the tenth are as good as it.
            shares.append((rec.recommend(user, K, exclude=exclude)["score"] >= best["score"][K - 1] - 1e-6).mean())
    return [task.name, f"{seconds * 1e3:.1f} ms", f"{np.mean(kept):.1%}", f"{np.mean(kept_new):.1%}"]


if __name__ == "__main__":
    tasks = product.chosen_tasks(__doc__, ["kuairand", "movietweetings"])
    print_table(
        "A million live items", ["", "Median time", "Top 10 kept", "Top 10 of new items kept"], map(measure, tasks)
    )
