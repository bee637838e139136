"""Files as people save them give the same events as a clean one, or a message."""

import gzip
from datetime import datetime

import polars as pl
import pytest

import dayzero as dz
from dayzero.data.options import DataOptions
from dayzero.data.tables import read_table
from tests.data.readers import event_rows as rows

CLEAN = "user,item,time,label\n007,é,2024-01-31 09:30:00,1\n7,NA,2024-02-01 00:00:00,0\n"
MOMENTS = [datetime(2024, 1, 31, 9, 30), datetime(2024, 2, 1)]
EXPECTED = [("007", "é", MOMENTS[0], 1), ("7", "NA", MOMENTS[1], 0)]


def with_times(first, second):
    return CLEAN.replace("2024-01-31 09:30:00", first).replace("2024-02-01 00:00:00", second)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Clicks, by day\n\n" + CLEAN.replace("1\n7", "1\n\n,,,\n7") + "\n\n",
        "Export,,,\n" + CLEAN,
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("user,item,time,label", "User ID,movieId,TIMESTAMP,Clicked"),
        CLEAN.replace(",1\n", ",Yes\n").replace(",0\n", ",no\n"),
        CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ",false\n"),
        CLEAN.replace(",1\n", ",1.0\n").replace(",0\n", ",-1\n"),
        with_times("2024-01-31T09:30:00Z", "2024-02-01T02:00:00+02:00"),
        with_times("2024-01-31 09:30", "2024-02-01"),
        with_times("1706693400", "1706745600"),
        with_times("1706693400000", "1706745600000"),
        with_times("1706693400000000000", "1706745600000000000"),
        with_times("31/01/2024 09:30", "01/02/2024 00:00"),
        with_times("1/31/2024 9:30:00 AM", "2/1/2024 12:00:00 AM"),
        with_times("31.01.2024 09:30", "01.02.2024"),
        with_times("31 Jan 2024 09:30", "1 February 2024"),
    ],
)
def test_spellings_of_a_csv(text, tmp_path):
    (tmp_path / "e.csv").write_bytes(text.encode())
    assert rows(tmp_path / "e.csv") == EXPECTED


def test_formats_and_frames(tmp_path):
    frame = pl.DataFrame(EXPECTED, ["user", "item", "time", "label"], orient="row")
    frame.write_parquet(tmp_path / "e[1].parquet")
    frame.write_ndjson(tmp_path / "e.jsonl")
    (tmp_path / "e.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    zoned = frame.with_columns(pl.col("time").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"))
    frames = [frame, zoned, frame.lazy(), frame.to_pandas().set_index("user"), frame.to_arrow(), frame.to_dicts()]
    assert [rows(source) for source in [*tmp_path.iterdir(), *frames]] == [EXPECTED] * 9


def test_long_ids_stay_distinct(tmp_path):
    ids = ["1234567890123456788", "1234567890123456789"]
    (tmp_path / "e.csv").write_text(CLEAN.replace("007", ids[0]).replace("\n7", "\n" + ids[1]))
    assert [row[0] for row in rows(tmp_path / "e.csv")] == ids
    with pytest.raises(dz.InputError, match="lost digits"):
        rows({"user": [float(ids[0])], "item": [1], "time": [1], "label": [1]})


@pytest.mark.parametrize(
    ("content", "message", "option"),
    [
        (with_times("02/01/2024", "03/01/2024").encode(), "day first or month first", {"time_format": "%d/%m/%Y"}),
        (with_times("45322.5", "45323").encode(), "spreadsheet's day number", {"time_format": "spreadsheet"}),
        (CLEAN.encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        (
            CLEAN.replace("item,", "post_id,video_id,").replace(",2024", ",v,2024").encode(),
            "post_id and video_id",
            {"columns": {"item": "post_id"}},
        ),
        (CLEAN.replace(",1\n", ",5\n").encode(), "--positive", {"positive": "label>=4"}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(content, message, option, tmp_path):
    (tmp_path / "e.csv").write_bytes(content)
    with pytest.raises(dz.InputError, match=message):
        rows(tmp_path / "e.csv")
    assert [(user, item, label) for user, item, _, label in rows(tmp_path / "e.csv", **option)] == [
        ("007", "é", 1),
        ("7", "NA", 0),
    ]


def test_an_outcome_cannot_be_known_before_it_happens():
    with pytest.raises(dz.InputError, match=r"row 1: known_at .* before"):
        rows({"user": ["a"], "item": ["b"], "time": [9], "known_at": [8], "label": [1]})


def test_a_spreadsheets_day_numbers(tmp_path):
    (tmp_path / "e.csv").write_text(with_times("45322.395833", "45323"), "utf-8")
    assert rows(tmp_path / "e.csv", time_format="spreadsheet") == EXPECTED
    assert rows(tmp_path / "e.csv", time_format="%s")[1][2] == datetime(1970, 1, 1, 12, 35, 23)


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ('item\ttitle\n1\t12" vinyl\n2\tplain\n3\t7" single\n', ['12" vinyl', "plain", '7" single']),
        ('item\ttitle\n1\t"Weird" Al\n2\t"Fore, he said\n3\t"a\tb"\n', ['"Weird" Al', '"Fore, he said', "a\tb"]),
        ('item,title\n1,12" vinyl\n2,"two,\nlines"\n3\n', ['12" vinyl', "two,\nlines", None]),
        ('item, title\n1, "a, b"\n', ["a, b"]),
    ],
)
def test_quotes_within_cells(text, titles, tmp_path):
    (tmp_path / "items.txt").write_text(text)
    assert read_table(tmp_path / "items.txt", "items", DataOptions()).frame["title"].to_list() == titles


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('item,title\n1,a\n2,"never closed\n3,c\n', "row 3 opens a quote"),
        ("Films\nitem,title\n1,a\n2,b,c\n", "row 4 has 3 cells, and the header 2"),
        ("item,title,title\n1,a,b\n", 'two columns are called "title"'),
        ('{"item": 1}\n\n{"item": 2,}\n', "row 3 is not JSON"),
        ('{"item": 1}\n[2]\n', "row 2 is not an object"),
    ],
)
def test_a_broken_row_is_named(text, message, tmp_path):
    (tmp_path / "items").write_text(text)
    with pytest.raises(dz.InputError, match=message):
        read_table(tmp_path / "items", "items", DataOptions())
