"""Resident bytes for each user, item and seen pair: how much a loaded model grows with a million more."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

import dayzero as dz
from benchmarks.common import print_table
from dayzero.data.simulator import World

MORE = 1_000_000
_LOAD = "import sys, psutil, dayzero; model = dayzero.load(sys.argv[1]); print(psutil.Process().memory_info().rss)"


def measure(name: str, path: Path) -> list[str]:
    def resident() -> int:
        model.save(path)
        return int(subprocess.check_output([sys.executable, "-c", _LOAD, path]))

    def observe(item: str) -> None:
        model.observe(pl.select(user="new-" + pl.int_range(MORE).cast(pl.String), item=pl.lit(item), label=1))

    log, items, _, _ = dz.simulate(20_000)
    model = dz.fit(log, items=items, model=name, epochs=0.1, memory_slots=1024)
    sizes = [resident()]
    model.add_items(World(1, MORE).items().with_columns(item="new-" + pl.col("item")))
    sizes.append(resident())
    observe("a1")
    sizes.append(resident())
    for number in range(2, 9):
        observe(f"a{number}")
    item, user, pairs = pl.Series([*sizes, resident()]).diff().drop_nulls() / MORE
    return [f"{user:,.0f}", f"{item:,.0f}", f"{pairs / 7:.1f}"]


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = [[f"`{name}`", *measure(name, Path(folder) / "model.dz")] for name in ("auto", "nlba")]
    print_table("Bytes", ["", "Each user", "Each item", "Each further pair seen"], rows)
