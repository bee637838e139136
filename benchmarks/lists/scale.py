"""The time and the peak memory of `fit` on a large simulated log of actions, from a folder of Parquet files."""

import argparse
import os
from pathlib import Path

from benchmarks.common import THREAD_VARIABLES, print_table
from benchmarks.scale import watch
from dayzero.data.simulator import World

_IMPRESSIONS_PER_FILE = 3_000_000


def simulated_actions(root: Path, actions: int) -> Path:
    """A folder that holds `events/` and `items.parquet`, with a user and an item for every 50 actions. It is kept."""
    folder = root / f"actions-{actions}"
    if (folder / "items.parquet").exists():
        return folder
    (folder / "events").mkdir(parents=True, exist_ok=True)
    world = World(users=actions // 50, items=actions // 50)
    written = 0
    while written < actions:
        shown, _ = world.draw(min(_IMPRESSIONS_PER_FILE, actions))
        clicks = shown.filter(label=1).drop("label").sample(fraction=1, shuffle=True, seed=0).head(actions - written)
        clicks.write_parquet(folder / "events" / f"{written}.parquet")
        written += len(clicks)
    world.items().write_parquet(folder / "items.parquet")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to keep the log")
    parser.add_argument("--actions", type=int, default=10_000_000)
    parser.add_argument("--cap", type=float, default=8, help="the most memory, in GB")
    arguments = parser.parse_args()
    for name in THREAD_VARIABLES:  # `fit` gets every core, as it would from a user
        del os.environ[name]

    folder = simulated_actions(arguments.folder, arguments.actions)
    model = folder / "model.dz"
    command = ["fit", folder / "events", "--items", folder / "items.parquet", "--likes-only", "-o", model]
    run = watch.run(command, folder, arguments.cap)
    row = [f"{arguments.actions:,}", f"{run.seconds:.0f}", f"{run.peak:.2f}", f"{model.stat().st_size / 1e6:.0f}"]
    print_table(f"`fit` on {os.cpu_count()} cores", ["Actions", "Seconds", "Peak GB", "Model file, MB"], [row])


if __name__ == "__main__":
    main()
