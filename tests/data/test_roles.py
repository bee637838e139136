"""Which column plays which role."""

import pytest

import dayzero as dz
from dayzero.base.migrations import roles as migration
from dayzero.data import values
from dayzero.data.entities import read_entities
from dayzero.data.options import DataOptions
from dayzero.data.tables import read_table


def table_of(*names, **options):
    return read_table({name: ["1"] for name in names}, "events", DataOptions(**options))


@pytest.mark.parametrize(
    ("role", "names"),
    [
        ("user", ["personId", "sessionId"]),
        ("user", ["user_id", "account_id"]),
        ("item", ["click_article_id", "session_id"]),
        ("item", ["ISBN", "User-ID"]),
        ("item", ["product_id", "sku"]),
        ("time", ["click_timestamp", "view_time"]),
        ("time", ["date", "click_timestamp"]),
        ("time", ["order_date", "purchase_date"]),
        ("rating", ["Book-Rating"]),
        ("published", ["CREATION_TIMESTAMP"]),
        ("type", ["EVENT_TYPE", "action"]),
        ("type", ["event", "action"]),
        ("impressions", ["IMPRESSION"]),
    ],
)
def test_the_first_name_is_the_likeliest(role, names):
    assert table_of(*names).find(role) == names[0]
    assert table_of(*reversed(names)).find(role) == names[0]


def test_one_message_names_every_missing_role():
    with pytest.raises(dz.InputError, match=r'"user" or "item".*--column user=NAME --column item=NAME\.'):
        table_of("who", "what", "time").need_all(["user", "item", "time"])


def test_an_item_tables_id_comes_before_a_rarer_name():
    assert read_entities({"id": ["a"], "isbn": ["b"]}, "item", DataOptions()).ids.to_list() == ["a"]


def test_a_value_that_is_also_a_roles_name_is_not_a_header(tmp_path):
    (tmp_path / "films.csv").write_text("id,genre\n1,Action\n2,Item\n")
    assert read_entities(tmp_path / "films.csv", "item", DataOptions()).ids.to_list() == ["1", "2"]


@pytest.mark.parametrize("cell", ["A|7", "A, 7", "A 7", "['A', '7']", "{A,7}", ["A", "7"]])
def test_lists_of_ids(cell):
    table = read_table({"user": ["u", "v"], "shown": [cell, None]}, "events", DataOptions())
    assert values.holds_lists(table.frame["shown"])
    assert not values.holds_lists(table.frame["user"])
    assert values.id_lists(table, "shown").to_list() == [["A", "7"], []]


def test_an_older_model_keeps_its_creation_time_as_a_feature():
    rows = [{"item": "a", "CREATION_TIMESTAMP": 1735689600}]
    assert read_entities(rows, "item", DataOptions()).published[0] == 1735689600_000_000
    options = migration.from_format_1({"columns": {}}, {"columns": [{"name": "CREATION_TIMESTAMP"}]})
    assert read_entities(rows, "item", DataOptions(**options)).features.frame.columns == ["CREATION_TIMESTAMP"]
