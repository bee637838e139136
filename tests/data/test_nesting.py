"""Objects become parent.child columns, and no column vanishes."""

import json

import pandas as pd
import polars as pl
import pytest

import dayzero as dz
from dayzero.data.entities import read_entities
from dayzero.data.features import Features
from dayzero.data.options import DataOptions
from dayzero.data.tables import read_table

ROWS = [
    {"item": "a", "Labels": {"colour": "red", "size": {"price": 5}}},
    {"item": "b", "Labels": {"colour": "blue"}},
    {"item": "c", "Labels": None},
]


def items(source, **options):
    return read_entities(source, "item", DataOptions(**options)).features


def test_every_source_gives_the_same_columns(tmp_path):
    frame = pl.DataFrame(ROWS)
    frame.write_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    (tmp_path / "a.json").write_text(json.dumps(ROWS, indent=2))
    for source in [*tmp_path.iterdir(), ROWS, frame, frame.to_dict(as_series=False), pd.DataFrame(ROWS)]:
        found = items(source).frame
        assert found.columns == ["Labels.colour", "Labels.size.price"]
        assert found.rows() == [("red", 5), ("blue", None), (None, None)]


def test_a_map_column_is_an_object():
    labels = pl.Series([{"colour": "red"}, {"brand": "own"}], dtype=pl.Map(pl.String, pl.String))
    found = items(pl.DataFrame({"item": ["a", "b"], "Labels": labels})).frame
    assert found.to_dict(as_series=False) == {"Labels.colour": ["red", None], "Labels.brand": [None, "own"]}


def test_a_kind_goes_to_a_child_or_to_all_of_an_object():
    features, _ = Features.fit(items(ROWS, kinds={"labels": "tags", "Labels.size.price": "category"}))
    assert features.kinds() == {"Labels.colour": "tags", "Labels.size.price": "category"}


def test_an_added_item_is_read_as_the_fitted_ones_were(feed):
    nested = feed.items.select("item", Labels=pl.struct("author", "minutes"))
    rec = dz.fit(feed.past, items=nested, model="popular")
    assert set(rec.describe()["features"]["item"]) == {"Labels.author", "Labels.minutes"}
    rec.add_items({"item": "new", "Labels": {"author": "nobody before", "minutes": 3}})
    assert rec.recommend("u1", where={"Labels.author": "nobody before"})["item"].to_list() == ["new"]


def test_each_column_is_a_feature_or_is_named_as_unused():
    row = {"item": "a", "colour": "red", "blank": None, "reviews": [{"stars": 5}], "raw": {"x": 1}}
    features, _ = Features.fit(items([row], kinds={"raw": "ignore"}))
    assert list(features.kinds()) == ["colour"]
    assert features.unused == {
        "blank": "empty in the training rows",
        "raw": "ignored with --kind",
        "reviews": "holds bytes, or lists of lists or objects",
    }
    with pytest.raises(dz.InputError, match=r"reviews .* nested too deeply to be read as tags"):
        Features.fit(items([row], kinds={"reviews": "tags"}))


def test_a_column_with_values_and_no_name_is_kept(tmp_path):
    (tmp_path / "a.csv").write_text(",item,,\n0,a,red,\n")
    assert read_table(tmp_path / "a.csv", "items", DataOptions()).frame.to_dicts() == [
        {"item": "a", "(column 3)": "red"}
    ]
