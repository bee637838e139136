"""A hundred million ratings, from raw files to a saved model, on every core."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.common import print_table
from benchmarks.scale import logs, watch

RUNS = {
    "`rbm`, eq. 21, 200 hidden units, CD-1": ("rbm", 6, ["hidden=200", "passes=3", "steps=1"]),
    "`factors`, rank 31": ("factors", 20, ["sweeps=3"]),
}
"""The model, its memory cap in GB, and its settings."""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to keep the log and work: 15 GB")
    root, rows = parser.parse_args().folder, []
    for title, (model, cap, settings) in RUNS.items():
        options = [part for setting in settings for part in ("--set", setting)]
        run = watch.run(
            ["fit", logs.netflix_shaped(root), "--model", model, *options, "-o", root / "model.dz"], root, cap
        )
        each = np.diff(run.marks["Fitting on all ratings"]).mean()
        rows.append([title, f"{each:.0f} s", f"{run.seconds:.0f} s", f"{run.peak:.1f} GB"])
    (root / "model.dz").unlink()
    print_table("Ratings", ["", "One epoch or sweep", "`fit` with three", "Peak memory"], rows)
