"""Milliseconds of CPU for each verb, in this checkout and in another, such as the last release."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import print_table

ROOT = Path(__file__).parents[2]
CALLS = 1000
ROUNDS = 3


def timed(checkout: Path, kind: str, data: Path, name: str, models: Path) -> dict[str, float]:
    models.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "benchmarks.versions.timing", kind, data, name, models, str(CALLS)]
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))


def compare(other: Path, kind: str, data: Path, name: str, work: Path) -> list[list[str]]:
    """The versions take turns, so that both meet the same noise."""
    checkouts = {"this": ROOT, "other": other}
    rounds: dict[str, list[dict[str, float]]] = {side: [] for side in checkouts}
    for _ in range(ROUNDS):
        for side, checkout in checkouts.items():
            rounds[side].append(timed(checkout, kind, data, name, work / side / name))
    rows = []
    for verb in rounds["this"][0]:
        ours, theirs = (statistics.median(each[verb] for each in rounds[side]) for side in checkouts)
        speed_up = "" if verb.startswith("Gain") else f"{theirs / ours:.1f}x"
        rows.append([verb, f"{ours:.3g}", f"{theirs:.3g}", speed_up])
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds `feeds` and `ratings`")
    parser.add_argument("other", type=Path, help="a checkout of the other version")
    parser.add_argument("--impressions", nargs="*", default=["kuairand", "unvotes"], help="tasks in `feeds`")
    parser.add_argument("--ratings", nargs="*", default=["movietweetings"], help="tasks in `ratings`")
    parser.add_argument("--models", type=Path, help="a folder that keeps the fitted models for the next run")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for kind in ("impressions", "ratings"):
            for name in getattr(given, kind):
                work = (given.models or Path(scratch)).absolute()
                rows = compare(given.other.absolute(), kind, given.data.absolute(), name, work)
                print_table(f"{name}, {kind}", ["", "This", "The other", "Speed-up"], rows)
