"""Small files written to the layouts of public data sets."""

from datetime import datetime

import polars as pl
import pytest

import dayzero as dz
from dayzero.data.entities import read_entities
from dayzero.data.features import Features
from dayzero.data.options import DataOptions
from dayzero.data.tables import read_table
from tests.data.readers import event_rows as events

NOON, MIDNIGHT = datetime(2019, 11, 12, 14, 14, 46), datetime(2005, 9, 6)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("u.data", "5\t17\t3\t1573568086\n", [("5", "17", NOON, 3)]),
        ("u1.base", "5\t17\t3\t1573568086\n", [("5", "17", NOON, 3)]),
        ("ua.test", "5\t17\t3\t1573568086\n", [("5", "17", NOON, 3)]),
        ("ratings.dat", "5::0017::4.5::1573568086\r\n\r\n", [("5", "0017", NOON, 4.5)]),
        ("all.txt", "17:\n5,3,2005-09-06\n18:\n5,1,2005-09-06\n", [("5", "17", MIDNIGHT, 3), ("5", "18", MIDNIGHT, 1)]),
        (
            "behaviors.tsv",
            "1\tU5\t11/12/2019 2:14:46 PM\t\tN1-1 N2-0\n",
            [("U5", "N1", NOON, 1), ("U5", "N2", NOON, 0)],
        ),
        ("behaviors.tsv", "user\titem\ttime\tlabel\na\tb\t2005-09-06\t1\n", [("a", "b", MIDNIGHT, 1)]),
        ("log.csv", "user_id,video_id,date,time_ms,is_click\n5,17,20191112,1573568086000,1\n", [("5", "17", NOON, 1)]),
    ],
)
def test_logs(name, text, expected, tmp_path):
    (tmp_path / name).write_bytes(text.encode())
    assert events(tmp_path / name) == expected


@pytest.mark.parametrize(
    ("name", "content", "row"),
    [
        (
            "u.item",
            ("1|Café (1995)|01-Jan-1995||link|0|1" + "|0" * 16 + "|1\n").encode("latin-1"),
            ("Café (1995)", "01-Jan-1995", ["Action", "Western"]),
        ),
        ("movies.dat", "1::Café: A Tale (1995)::Crime|Drama\n".encode(), ("Café: A Tale (1995)", "Crime|Drama")),
        ("movie_titles.csv", "1,NULL,Café, Bar, and Grill\n".encode("latin-1"), ("NULL", "Café, Bar, and Grill")),
        ("movie_titles.txt", "1,2003,Café, Bar\n".encode("latin-1"), ("2003", "Café, Bar")),
        ("news.tsv", b'1\tsports\tgolf\t"Fore, he said\t\tlink\t[]\t[]\n', ("sports", "golf", '"Fore, he said', None)),
    ],
)
def test_item_tables(name, content, row, tmp_path):
    (tmp_path / name).write_bytes(content)
    items = read_entities(tmp_path / name, "item", DataOptions())
    assert (items.ids.to_list(), items.features.frame.rows()) == (["1"], [row])
    assert Features.fit(items.features)[0].columns


def test_eb_nerd(tmp_path):
    tables = {
        "behaviors": {"impression_id": [9], "article_id": [3], "user_id": [5], "impression_time": [NOON]}
        | {"article_ids_inview": [[1, 2]], "article_ids_clicked": [[2]], "next_read_time": [4.0]},
        "history": {"user_id": [5], "article_id_fixed": [[1, 2]], "impression_time_fixed": [[MIDNIGHT, NOON]]},
        "articles": {"article_id": [1], "title": ["En nyhed"], "published_time": [NOON], "category_str": ["sport"]}
        | {"total_pageviews": [70]},
    }
    for name, columns in tables.items():
        pl.DataFrame(columns).write_parquet(tmp_path / f"{name}.parquet")
    assert events(tmp_path / "behaviors.parquet") == [("5", "1", NOON, 0), ("5", "2", NOON, 1)]
    assert events(tmp_path / "history.parquet", likes_only=True) == [("5", "1", MIDNIGHT, 1), ("5", "2", NOON, 1)]
    items = read_entities(tmp_path / "articles.parquet", "item", DataOptions())
    assert items.features.frame.columns == ["title", "category_str"]
    assert items.published[0] > 0


def test_the_netflix_probe_is_taken_out_of_a_folder_of_training_files(tmp_path):
    (folder := tmp_path / "training_set").mkdir()
    for item in range(1, 9):
        lines = [f"{user},{1 + (user + item) % 5},2005-09-0{item}" for user in range(10)]
        (folder / f"mv_{item:07}.txt").write_text("\n".join([f"{item}:", *lines, ""]))
    (tmp_path / "probe.txt").write_text("8:\n3\n1\n7:\n2\n")
    report = dz.evaluate(folder, test=tmp_path / "probe.txt", models=["bias"])
    assert report.predictions["user", "item"].rows() == [("3", "8"), ("1", "8"), ("2", "7")]
    assert report.data["events"] == 77


def test_the_netflix_qualifying_set_has_dates_and_no_ratings(tmp_path):
    (tmp_path / "qualifying.txt").write_text("1:\n1046323,2005-12-19\n10:\n7,2005-12-20\n")
    assert read_table(tmp_path / "qualifying.txt", "pairs", DataOptions()).frame.to_dicts() == [
        {"user": "1046323", "time": "2005-12-19", "item": "1"},
        {"user": "7", "time": "2005-12-20", "item": "10"},
    ]


def test_recbole_headers_give_names_and_kinds(tmp_path):
    (tmp_path / "a.inter").write_text(
        "user_id:token\titem_id:token\trating:float\ttimestamp:float\n5\t17\t3\t1573568086\n"
    )
    assert events(tmp_path / "a.inter") == [("5", "17", NOON, 3)]
    assert events(tmp_path / "a.inter", columns={"user": "user_id:token"}) == [("5", "17", NOON, 3)]

    header = "item_id:token\tmovie_title:token_seq\tstudio:token\tclass:token_seq\tv:float_seq\tprice:float"
    (tmp_path / "a.item").write_text(f"{header}\n1\tA long tale\t12\tgreen Drama\t0.5 1\t3\n")
    items = read_entities(tmp_path / "a.item", "item", DataOptions()).features
    assert items.frame["class"].to_list() == [["green", "Drama"]]
    kinds = {"movie_title": "text", "studio": "category", "class": "tags", "v": "vector", "price": "number"}
    assert Features.fit(items)[0].kinds() == kinds
