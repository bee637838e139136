"""The benchmarks of lists run, on a tiny task."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

ROOT = Path(__file__).parents[2]
PEERS = ["popularity", "hot", "co-visitation", "ease", "lambdarank"]


@pytest.fixture(scope="module")
def tasks(feed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks") / "tiny"
    folder.mkdir()
    events = feed.events.filter(label=1).drop("label").unique(["user", "item"], keep="first", maintain_order=True)
    events = events.with_columns(type=np.random.default_rng(0).choice(["view", "buy"], len(events)))
    cuts = {"validate_from": events["time"][-80], "test_from": events["time"][-40]}
    events.write_parquet(folder / "events.parquet")
    events.filter(pl.col("time") >= cuts["test_from"]).drop("type").write_parquet(folder / "queries.parquet")
    feed.items.write_parquet(folder / "items.parquet")
    (folder / "split.json").write_text(json.dumps(cuts, default=str))
    return folder.parent


def test_the_benchmarks_print_their_tables(tasks, tmp_path):
    """They share one process, as starting one takes most of the time."""
    commands = {
        "accuracy": [tasks, "--seeds", 1, "--results", tmp_path, "--peers", *PEERS],
        "action_types": [tasks, "--seeds", 1],
        "rules": ["--items", 100, "--events", 1500, "--users", 5],
        "speed": [tasks, "--catalogues", 50, 500, "--events", 1500],
        "surfaces": [tasks, "--models", tmp_path / "models"],
        "surface_speed": ["--size", 50, "--events", 1500, "--kinds", "actions"],
    }
    program = (
        "import json, runpy, sys\n"
        "for name, arguments in json.loads(sys.argv[1]).items():\n"
        "    sys.argv[1:] = map(str, arguments)\n"
        "    runpy.run_module(f'benchmarks.lists.{name}', run_name='__main__')"
    )
    command = [sys.executable, "-c", program, json.dumps(commands, default=str)]
    output = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout
    rows = {line.split(" | ")[0][2:]: line.split(" | ")[1:] for line in output.splitlines() if line.startswith("| ")}
    for name in ("dayzero", "popularity", "hot", "co-visitation", "lambdarank"):
        assert float(rows[name][0]) > 0.15
    assert {"ease", "All four", "buy", "view", "`recommend`, 500 items", "actions"} <= set(rows)
    assert "most active lately" in output
