"""Ratings shaped like the Netflix Prize's, from raw files to a saved model."""

import argparse
from pathlib import Path

import numpy as np

import dayzero as dz
from benchmarks.common import print_table
from benchmarks.scale import logs, watch

RUNS = {
    "`rbm`, eq. 21, 200 hidden units, CD-1": ("rbm", 6, ["hidden=200", "passes=3", "steps=1"]),
    "`factors`, rank 31": ("factors", 20, ["sweeps=3"]),
}
"""The model, its memory cap in GB, and its settings."""
AUTO_ONE_IN = 10
AUTO_CAP = 8


def each_model(root: Path) -> None:
    """A few passes over a hundred million ratings."""
    rows = []
    for title, (model, cap, settings) in RUNS.items():
        options = [part for setting in settings for part in ("--set", setting)]
        command = ["fit", logs.netflix_shaped(root), "--model", model, *options, "-o", root / "model.dz"]
        run = watch.run(command, root, cap)
        each = np.diff(run.marks["Fitting on all ratings"]).mean()
        rows.append([title, f"{each:.0f} s", f"{run.seconds:.0f} s", f"{run.peak:.1f} GB"])
    print_table("Ratings", ["", "One epoch or sweep", "`fit` with three", "Peak memory"], rows)


def auto(root: Path) -> None:
    """A whole fit with default settings, on a tenth of them."""
    model = root / "model.dz"
    run = watch.run(["fit", logs.netflix_shaped(root, AUTO_ONE_IN), "-o", model], root, AUTO_CAP)
    members = dz.load(model).describe()["members"]
    rows = [
        ["`fit`", f"{run.seconds:,.0f} s"],
        ["Peak memory", f"{run.peak:.1f} GB"],
        ["Model file", f"{model.stat().st_size / 1e9:.2f} GB"],
        *([f"Probe RMSE of {member['name']}", f"{member['probe_rmse']:.4f}"] for member in members),
    ]
    print_table("Rating `auto`", ["", ""], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to keep the log and work: 15 GB")
    parser.add_argument("--auto", action="store_true", help="run `auto` on ten million instead")
    given = parser.parse_args()
    (auto if given.auto else each_model)(given.folder)
    (given.folder / "model.dz").unlink()
