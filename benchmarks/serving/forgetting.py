"""What it costs to forget a user, in this code and in another checkout of dayzero."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import print_table

HERE = Path(__file__).parents[2]
# It uses only the public interface, so that any release can run it.
PROGRAM = """
import json, sys, time
import dayzero as dz

def mean_seconds(recommender, users):
    started = time.perf_counter()
    for user in users:
        recommender.forget(user)
    return (time.perf_counter() - started) / len(users)

events = int(sys.argv[1])
feed = dz.simulate(events, users=events // 100, items=events // 20)
dz.import_log(feed.events, items=feed.items, store="feed.db")
dz.fit(store="feed.db").save("feed.dz")
with dz.load("feed.dz", store="feed.db") as recommender:
    first, *users = feed.events["user"].unique().sort().sample(21, seed=0)
    recommender.forget(first)
    known = mean_seconds(recommender, users)
    unknown = mean_seconds(recommender, [f"stranger-{n}" for n in range(20)])
print(json.dumps({"A user with events": known, "An unknown id": unknown}))
"""


def measure(checkout: Path, events: int) -> dict[str, float]:
    source = checkout.resolve() / "src"
    if not (source / "dayzero").is_dir():
        sys.exit(f"{checkout} is not a checkout of dayzero.")
    with tempfile.TemporaryDirectory() as folder:
        output = subprocess.check_output(
            [sys.executable, "-c", PROGRAM, str(events)], cwd=folder, env=os.environ | {"PYTHONPATH": str(source)}
        )
    return json.loads(output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the folder of the checkout to compare with")
    parser.add_argument("--events", type=int, default=200_000)
    arguments = parser.parse_args()
    ours = measure(HERE, arguments.events)
    theirs = measure(arguments.other, arguments.events)
    rows = [
        [case, f"{ours[case] * 1e3:.1f} ms", f"{theirs[case] * 1e3:.1f} ms", f"{theirs[case] / ours[case]:.0f}x"]
        for case in ours
    ]
    print_table(f"Forget, {arguments.events:,} events", ["Mean of 20", "This code", "The other", "Ratio"], rows)
