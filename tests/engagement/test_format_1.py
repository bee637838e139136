"""A format 1 file of each kind of engagement model goes on as it did. Version 0.1.0 wrote the files and the scores."""

import json
from pathlib import Path

import pytest

import dayzero as dz

FOLDER = Path(__file__).parents[1] / "formats" / "v1-engagement"
SCORES = json.loads((FOLDER / "scores.json").read_text())


@pytest.mark.parametrize("name", SCORES)
def test_an_old_file_learns_and_scores_as_it_did(name, tmp_path):
    dz.load(FOLDER / f"{name}.dz").save(tmp_path / "migrated.dz")
    rec = dz.load(tmp_path / "migrated.dz")
    context = {"slot": "1x"} if name == "auto" else {}
    rec.observe([{"user": "u1", "item": item, "label": 1, "time": "2026-06-01", **context} for item in ("a3", "a5")])
    ranked = rec.rank("u1", [f"a{number}" for number in range(1, 13)], context=context)
    assert ranked.sort("item")["score"].to_list() == pytest.approx(SCORES[name], abs=1e-4)
