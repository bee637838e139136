"""The cost of reading follows the input's size, and input past a limit is refused before it is held."""

import gzip
import json
import subprocess
import sys
import zipfile

import polars as pl
import pytest

import dayzero as dz
from dayzero.data import formats, spool
from dayzero.data.options import DataOptions
from dayzero.data.tables import read_parts, read_table

READ_UNDER_A_CAP = """
import resource, sys
from dayzero.data.options import DataOptions
from dayzero.data.tables import read_table
from dayzero.errors import InputError

resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for path in sys.argv[1:]:
    try:
        print(read_table(path, "items", DataOptions()).frame.shape)
    except InputError as error:
        print(error)
"""


def json_lines(rows):
    return "\n".join(map(json.dumps, rows)).encode()


def gzip_bomb(start, piece):
    """4 GB, as members that each unpack to 4 MB."""
    return gzip.compress(start) + gzip.compress(piece * (4_000_000 // len(piece))) * 1000


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_hostile_files_are_refused_under_a_memory_cap(tmp_path):
    wide = {f"k{n}": 1 for n in range(1500)}
    cases = {
        "lists.jsonl": (b'{"item": ' + b"[" * 1000 + b"]" * 1000 + b"}", "nested more than 16 deep"),
        "objects.json": (b"[" + b'{"a":' * 1000 + b"1" + b"}" * 1000 + b"]", "nested more than 16 deep"),
        "less_deep.jsonl": (b'{"item": ' + b"[" * 100 + b"]" * 100 + b"}", "nested more than 16 deep"),
        "one_line.csv.gz": (gzip_bomb(b"", b"0"), "over 100 times its size"),
        "rows.csv.gz": (gzip_bomb(b"user,item\n", b"a,b\n"), "over 100 times its size"),
        "rows.jsonl.gz": (gzip_bomb(b"", b'{"item": 1}\n'), "over 100 times its size"),
        "own_keys.jsonl": (json_lines({f"k{n}": 1} for n in range(30_000)), "the limit is 2,000"),
        "own_children.jsonl": (json_lines({"a": {f"k{n}": 1}} for n in range(30_000)), "the limit is 2,000"),
        "keys_in_lists.jsonl": (json_lines({"a": [{f"k{n}": 1}]} for n in range(30_000)), "(30000, 1)"),
        "long_parent.jsonl": (json_lines([{"a" * 1_000_000: wide}]), "over 256 characters"),
        "sparse.jsonl": (json_lines([wide]) + b"\n{}" * 300_000, "under 1 cell of 100"),
        "sparse.csv": (",".join(wide).encode() + b"\n" * 300_000, "under 1 cell of 100"),
    }
    for name, (content, _) in cases.items():
        (tmp_path / name).write_bytes(content)
    command = [sys.executable, "-c", READ_UNDER_A_CAP, *cases]
    printed = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True).stdout
    for line, (_, expected) in zip(printed.splitlines(), cases.values(), strict=True):
        assert expected in line


def test_a_workbook_has_the_same_limit_on_unpacking(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/sharedStrings.xml", bytes(20_000_000))
    with pytest.raises(dz.InputError, match="over 100 times its size"):
        read_table(tmp_path / "a.xlsx", "items", DataOptions())


def test_an_object_with_too_many_keys_can_be_ignored():
    rows = [{"item": n, "details": {f"k{n}": 1}} for n in range(3000)]
    with pytest.raises(dz.InputError, match="3,001 different keys"):
        read_table(rows, "items", DataOptions())
    assert read_table(rows, "items", DataOptions(kinds={"details": "ignore"})).frame.columns == ["item", "details"]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(formats, "BLOCK_CHARACTERS", 200)
    monkeypatch.setattr(spool, "PART_ROWS", 30)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_a_large_file_comes_in_parts_before_its_end_is_read(name, small_blocks, tmp_path):
    notes = ['two\nlines, "quoted"', "plain", None]
    frame = pl.DataFrame({"item": [f"i{n}" for n in range(3000)], "note": notes * 1000})
    path = tmp_path / name
    frame.write_csv(path) if name == "a.csv" else frame.write_ndjson(path)
    table = read_table(path, "items", DataOptions())
    assert table.frame.equals(frame)
    assert table.numbers.diff().drop_nulls().unique().to_list() == [1]

    path.write_bytes(path.read_bytes() + b"\xff")
    parts = read_parts(path, "items", DataOptions())
    assert next(parts).frame.equals(frame.head(30))
    with pytest.raises(dz.InputError, match="not UTF-8"):
        list(parts)


def test_blocks_may_disagree_on_types_and_keys(small_blocks, tmp_path):
    rows = [{"item": n, "tags": ["x", "y"]} for n in range(70)] + [{"item": "last", "tags": "z", "new": 1}] * 70
    (tmp_path / "a.jsonl").write_bytes(json_lines(rows))
    frame = read_table(tmp_path / "a.jsonl", "items", DataOptions()).frame
    assert frame[[0, -1]].rows() == [("0", "[x|y|]", None), ("last", "z", 1)]


def test_a_stray_quote_in_a_late_block_loses_no_row(small_blocks, tmp_path):
    titles = ['12" vinyl' if n in (50, 90) else "plain" for n in range(200)]
    (tmp_path / "a.csv").write_text("item,title\n" + "".join(f"{n},{title}\n" for n, title in enumerate(titles)))
    assert read_table(tmp_path / "a.csv", "items", DataOptions()).frame["title"].to_list() == titles


def test_a_netflix_item_goes_on_into_the_next_block(small_blocks, tmp_path):
    (tmp_path / "all.txt").write_text("17:\n" + "5,3,2005-09-06\n" * 40 + "18:\n5,1,2005-09-06\n")
    assert read_table(tmp_path / "all.txt", "events", DataOptions()).frame["item"].to_list() == ["17"] * 40 + ["18"]
