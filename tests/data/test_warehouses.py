"""Files and frames as warehouses, databases and other libraries write them."""

import uuid
from datetime import datetime, timedelta
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from deltalake import write_deltalake

import dayzero as dz
from dayzero.data import values
from dayzero.data.kinds import kinds_of
from dayzero.data.options import DataOptions
from dayzero.data.tables import read_table
from dayzero.data.times import as_datetime, times

ID = uuid.UUID("0376f1f6-ab55-42b1-bf52-a615db6c6230")


def read(source, **options):
    return read_table(source, "events", DataOptions(**options))


def moments(table, name="time"):
    return [time and as_datetime(time) for time in times(table, name)]


def test_a_delta_table_gives_its_live_rows(tmp_path):
    write_deltalake(tmp_path, pa.table({"item": ["removed"], "day": [1]}), partition_by="day")
    write_deltalake(tmp_path, pa.table({"item": ["live"], "day": [1]}), partition_by="day", mode="overwrite")
    assert read(tmp_path).frame["item", "day"].rows() == [("live", 1)]
    for part in ("day=1", "*/*.parquet"):
        with pytest.raises(dz.InputError, match="Delta Lake table's log"):
            read(tmp_path / part)


@pytest.mark.parametrize(("log", "system"), [(".hoodie/1.commit", "Hudi"), ("metadata/1.metadata.json", "Iceberg")])
def test_other_tables_with_a_log_are_refused(log, system, tmp_path):
    for name in (log, "data/a.csv"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("item\na\n")
    with pytest.raises(dz.InputError, match=system):
        read(tmp_path / "data")


def test_decimal_ids_are_whole_numbers():
    decimals = [Decimal("7.000000000"), Decimal("12345678901234567890100.000000000"), Decimal("0E-9"), Decimal("1.50")]
    expected = ["7", "12345678901234567890100", "0", "1.5"]
    table = read(pl.DataFrame({"item": pl.Series(decimals, dtype=pl.Decimal(38, 9))}))
    assert values.ids(table, "item").to_list() == values.as_ids(decimals) == expected


def test_uuids_are_their_usual_text(tmp_path):
    duckdb.sql(f"select '{ID}'::uuid as item, [item] as shown").write_parquet(str(tmp_path / "a.parquet"))
    sources = [tmp_path / "a.parquet", [{"item": ID}], {"item": ID}, {"item": [ID]}, pd.DataFrame({"item": [ID]})]
    assert [values.ids(read(source), "item").item() for source in sources] == [str(ID)] * len(sources)
    assert values.id_lists(read(sources[0]), "shown").to_list() == [[str(ID)]]


def test_fixed_offsets_periods_and_intervals(tmp_path):
    frame = pd.DataFrame(
        {
            "time": pd.to_datetime(["2024-01-31T10:00+05:30", None]),
            "month": pd.PeriodIndex(["2024-03", None], freq="M"),
            "range": pd.arrays.IntervalArray.from_tuples([(0, 5), None]),
            "item": ["a", "b"],
        }
    )
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (frame, pa.table(frame), tmp_path / "a.parquet"):
        table = read(source)
        assert moments(table) == [datetime(2024, 1, 31, 4, 30), None]
        assert moments(table, "month") == [datetime(2024, 3, 1), None]
        assert table.frame["range"].to_list() == ["0.0-5.0", None]


def test_a_pandas_cut_is_a_category():
    table = read(pd.DataFrame({"item": ["a", "b", "c"], "band": pd.cut([3, 8, 99], [0, 5, 10])}))
    assert table.frame["band"].to_list() == ["0-5", "5-10", None]
    assert kinds_of(table)["band"] == "category"


def test_sql_intervals_are_durations(tmp_path):
    query = "select 'a' as item, interval '1 month 2 days 3 seconds' as wait union all select 'b', null order by 1"
    duckdb.sql(query).write_parquet(str(tmp_path / "a.parquet"))
    for source in (tmp_path / "a.parquet", duckdb.sql(query)):
        assert read(source).frame["wait"].to_list() == [timedelta(days=32, seconds=3), None]


def test_parquet_under_any_name(tmp_path):
    for number, name in enumerate(["000000_0", "part-1.snappy.c000"]):
        pl.DataFrame({"item": [number]}).write_parquet(tmp_path / name)
    assert read(tmp_path).frame["item"].to_list() == [0, 1]


def test_an_index_that_pandas_saved_is_no_column(tmp_path):
    pd.DataFrame({"item": ["a", "b", "c"]}, index=[9, 2, 4]).to_parquet(tmp_path / "a.parquet")
    assert "__index_level_0__" in pq.read_schema(tmp_path / "a.parquet").names
    assert read(tmp_path / "a.parquet").frame.columns == ["item"]


def test_nan_in_json_lines_is_missing(tmp_path):
    lines = [
        '{"item": 1234567890123456789, "price": 2.5, "title": "NaN"}',
        "",
        '{"item": 2, "price": NaN, "title": NaN}',
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    table = read(tmp_path / "a.jsonl")
    assert values.ids(table, "item").to_list() == ["1234567890123456789", "2"]
    assert values.floats(table, "price").to_list() == [2.5, None]
    assert table.frame["title"].to_list() == ["NaN", None]
    assert table.numbers.to_list() == [1, 3]


def test_a_workbook(tmp_path):
    def write(*sheets):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "dd/mm/yyyy hh:mm"}) as book:
            for rows in sheets:
                sheet = book.add_worksheet()
                for number, row in enumerate(rows):
                    sheet.write_row(number, 0, row)
        return tmp_path / "a.xlsx"

    noon = datetime(2024, 2, 1, 12)
    log = [[], ["Orders"], ["user", "item", "time"], ["007", 85123, noon], [], [12017, "85123A", noon]]
    table = read(write([["Notes"]], log, []))
    assert table.frame["user", "item"].rows() == [("007", "85123"), ("12017", "85123A")]
    assert moments(table) == [noon, noon]
    assert table.numbers.to_list() == [4, 6]
    with pytest.raises(dz.InputError, match='sheets "Sheet1" and "Sheet2" could each be the table'):
        read(write(log, log))


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.csv.gz", "a.jsonl"])
def test_a_broken_file_is_named(name, tmp_path):
    (tmp_path / name).write_text("user,item\n")
    with pytest.raises(dz.InputError, match=f"{name} cannot be read"):
        read(tmp_path / name)


@pytest.mark.parametrize(
    "cells",
    [
        ["0001-01-01T00:00:00Z", "2024-01-31T00:00:00Z"],
        ["0000-00-00 00:00:00", "2024-01-31 00:00:00"],
        [datetime.min, datetime(2024, 1, 31)],
        [-62135596800, 1706659200],
        ["-62135596800000", "1706659200000"],
    ],
)
def test_the_zero_time_is_missing(cells):
    assert moments(read({"time": cells})) == [None, datetime(2024, 1, 31)]


def test_a_column_with_zero_times_is_still_one_of_times():
    assert kinds_of(read({"seen": ["0001-01-01T00:00:00Z", "2024-01-31T00:00:00Z"]})) == {"seen": "time"}


@pytest.mark.parametrize("spell", [int, str])
@pytest.mark.parametrize(("usual", "odd"), [(1000, 1), (1, 1000), (10**9, 10**6), (10**6, 1), (1, 10**9)])
def test_a_mix_of_unix_units_is_refused_by_row(usual, odd, spell):
    cells = [spell(1706659200 * unit) for unit in (usual, usual, odd, usual)]
    with pytest.raises(dz.InputError, match=f'row 3: time "{cells[2]}" looks like Unix .*seconds, among times in'):
        times(read({"time": cells}), "time")


def test_old_dates_in_milliseconds_are_no_mix():
    table = read({"time": [1706659200000, 1706659200000, 1706659200000, 31536000000, -315619200000]})
    assert moments(table)[3:] == [datetime(1971, 1, 1), datetime(1960, 1, 1)]
