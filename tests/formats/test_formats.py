"""Model files and stores of every format version keep opening, and keep their scores."""

import json
import shutil
from pathlib import Path

import pytest

import dayzero as dz

VERSIONS = sorted(folder.name for folder in Path(__file__).parent.glob("v*") if folder.name[1:].isdecimal())


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", ["auto", "nlba", "likes-only", "ratings", "store"])
def test_an_old_file_gives_its_old_scores(version, name, tmp_path):
    folder = Path(shutil.copytree(Path(__file__).parent / version, tmp_path / "old"))

    def scores(rec):
        return rec.rank("u1", [f"a{n}" for n in range(1, 13)], at="2040-01-01").sort("item")["score"].to_list()

    expected = pytest.approx(json.loads((folder / "scores.json").read_text())[name], abs=1e-4)
    if name == "store":
        with dz.load(folder / "auto.dz", store=folder / "store.db") as rec:
            assert scores(rec) == expected
    else:
        assert scores(dz.load(folder / f"{name}.dz")) == expected
