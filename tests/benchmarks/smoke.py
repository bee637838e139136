"""Run benchmarks at a tiny size: python -m tests.benchmarks.smoke [NAME]...

With no name it runs them all, which takes a few minutes and needs PostgreSQL. The test suite runs the quick ones.
"""

import ast
import contextlib
import importlib
import io
import json
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import polars as pl

import dayzero as dz

ROOT = Path(__file__).parents[2]


class SmokeRun(NamedTuple):
    commands: list[str]
    """The arguments of each run. They may name the folders {data} and {work}, and this checkout's {root}."""
    prints: str
    """A part of its last table."""
    constants: dict[str, object] = {}  # noqa: RUF012
    """Values for its constants, or for those of another module in `benchmarks`, as `module.NAME`."""


_FEED = "{data}/feeds tiny"
_QUICK_RATINGS = {"sweeps": 4, "passes": 2}

QUICK = {
    "feeds.__main__": SmokeRun(
        [f"{_FEED} --no-peers"],
        "Rank 500 with `lwa`",
        {"feeds.accuracy.SEEDS": (0,), "feeds.speed.CALLS": 5, "feeds.speed.BATCH": 100},
    ),
    "feeds.ablation": SmokeRun(
        [_FEED],
        "| without taste | 0.",
        {
            "feeds.product.VALIDATION_ROWS": 200,
            "RUNS": {f"without {part}": ("auto", {"epochs": 1}, part) for part in ("history", "taste")},
        },
    ),
    "feeds.catalogue": SmokeRun([_FEED], "| tiny |", {"ITEMS": 3000, "USERS": 2}),
    "feeds.paper": SmokeRun(
        [_FEED], "| nlba |", {"SEARCH": ({"epochs": 1},), "TABLES": {"Table": {"nlba": [("nlba", {})]}}}
    ),
    "ratings.compare": SmokeRun(
        ["{data} --task tiny --no-peers"], "| `bias` |", {"TASKS": ("tiny",), "MODELS": ("bias",)}
    ),
    "ratings.variants": SmokeRun(
        ["{data}"], "| eq. 22", {"TASKS": ("tiny",), "VARIANTS": {"auto": ("auto", _QUICK_RATINGS)}}
    ),
    "scale.device": SmokeRun(
        ["prepare {work}/rows --events 2000 --batch 256", "run {work}/rows --device cpu"], "rows/s"
    ),
    "scale.netflix": SmokeRun(
        ["{work}"],
        "| rbm |",
        {
            "RUNS": {"rbm": ("rbm", 6, ["passes=3"])},
            "scale.logs.NETFLIX_USERS": 100,
            "scale.logs.NETFLIX_ITEMS": 3000,
            "scale.logs.NETFLIX_RATINGS": 2000,
            "scale.logs.FILE_ROWS": 1000,
        },
    ),
    "scale.skew": SmokeRun([""], "| One timestamp |", {"SIZES": (1000,), "WARM_UP_EVENTS": 1000}),
    "serving.forgetting": SmokeRun(["{root} --events 3000"], "| An unknown id |"),
}

SLOW = {
    "interfaces": SmokeRun(
        [""], "| HTTP forget |", {"CASES": {"Ratings": ("ratings", 1000)}, "CALLS": 2, "COMPILED_UP_TO": 0}
    ),
    "scale.growth": SmokeRun(["{work} 50000", "{work} 50000 --evaluate"], "AUROC of `auto`"),
    "scale.sizes": SmokeRun([""], "| `nlba` |", {"MORE": 1000}),
    "scale.workers": SmokeRun([_FEED], "| Two workers |", {"SEEDS": 1, "RECOMMENDED": 10}),
    "serving.crashes": SmokeRun(["--kills 1"], "PostgreSQL: 1 kills"),
    "serving.load": SmokeRun(
        [_FEED],
        "Ingest into PostgreSQL",
        {"REQUESTS": 20, "CANDIDATES": 20, "BATCH": 20, "BATCHES": 3, "ROUNDS": 2},
    ),
    "versions.compare": SmokeRun(
        ["{data} {root} --impressions tiny --ratings tiny"], "| `recommend` |", {"CALLS": 10, "ROUNDS": 1}
    ),
    "serving.stalls": SmokeRun(["--users 200"], "| A swap |", {"BATCH": 100, "FORGETS": 3, "SNAPSHOT_EVERY": 105}),
}
"""These start many processes, servers or Ray."""


def write_tasks(folder: Path) -> None:
    """A feed task and a rating task, both called `tiny`. No column is text, so no encoder is fetched."""
    feed = dz.simulate(1500, users=20, items=100)
    events = feed.events
    cuts = {"validate_from": events["time"][1000], "test_from": events["time"][1200]}
    task = folder / "feeds" / "tiny"
    task.mkdir(parents=True)
    events.write_parquet(task / "events.parquet")
    feed.items.drop("title").write_parquet(task / "items.parquet")
    (task / "split.json").write_text(json.dumps(cuts, default=str))

    ratings = events.drop("label").with_columns(rating=1 + (5 * feed.truth).floor().cast(pl.Float32))
    task = folder / "ratings" / "tiny"
    task.mkdir(parents=True)
    ratings[:1200].write_parquet(task / "train.parquet")
    ratings[1200:].write_parquet(task / "test.parquet")


def run(name: str, smoke: SmokeRun, data: Path, work: Path) -> None:
    """Import the benchmark, change its constants, and only then run what `python -m` would."""
    with contextlib.ExitStack() as stack:
        for key, value in smoke.constants.items():
            owner, _, constant = key.rpartition(".")
            module = importlib.import_module(f"benchmarks.{owner or name}")
            stack.enter_context(mock.patch.object(module, constant, value))
        for command in smoke.commands:
            sys.argv = [name, *(word.format(data=data, work=work, root=ROOT) for word in command.split())]
            module = importlib.import_module(f"benchmarks.{name}")  # which runs a package's `__main__`
            main = ast.Module(main_block(Path(module.__file__)), type_ignores=[])
            exec(compile(main, module.__file__, "exec"), vars(module))


def main_block(path: Path) -> list[ast.stmt]:
    """The statements under a file's `if __name__ == "__main__"`."""
    for statement in ast.parse(path.read_text("utf-8")).body:
        if isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
            return statement.body
    return []


def main(names: list[str]) -> None:
    runs = QUICK | SLOW
    with tempfile.TemporaryDirectory() as data:
        write_tasks(Path(data))
        for name in names or runs:
            with tempfile.TemporaryDirectory() as work, contextlib.redirect_stdout(io.StringIO()) as output:
                run(name, runs[name], Path(data), Path(work))
            if runs[name].prints not in output.getvalue():
                sys.exit(f'{name} did not print "{runs[name].prints}":\n{output.getvalue()}')
            print(name, "runs", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
