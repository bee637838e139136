"""The layouts of public data sets that are not plain tables with a header."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator

import polars as pl

from dayzero.data.roles import TYPED_NAME

Reader = Callable[[Iterable[str]], Iterator[pl.DataFrame]]
"""From blocks of whole lines to frames."""

_RATINGS = ["user", "item", "rating", "time"]
_GENRES = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary", "Drama"),
    *("Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi", "Thriller", "War", "Western"),
)
_DOUBLE_COLON = {
    3: ["item", "title", "genres"],
    4: _RATINGS,
    5: ["user", "gender", "age", "occupation_id", "zip"],
}
_NETFLIX = {1: ["user"], 2: ["user", "time"], 3: ["user", "rating", "time"]}
"""By the number of fields: the probe, the qualifying set and the training set."""
_LATIN_1 = {"u.item", "movie_titles.csv", "movie_titles.txt"}
_PROSE = re.compile(r"title|name|description|abstract|summary|text", re.IGNORECASE)


def encoding_of(file_name: str) -> str:
    return "latin-1" if file_name in _LATIN_1 else "utf-8"


def reader_of(file_name: str, start: str) -> Reader | None:
    """For text in a MovieLens, MovieTweetings, MIND or Netflix Prize layout."""
    first = start[:10_000].partition("\n")[0]
    if re.fullmatch(r"\d+:\s*", first):
        row = re.search(r"^\d[^:\n]*$", start, re.MULTILINE)
        fields = min(row[0].count(",") + 1, 3) if row else 3
        return functools.partial(_netflix, _NETFLIX[fields])
    if re.match(r"\d+::", first) and (names := _DOUBLE_COLON.get(first.count("::") + 1)):
        return functools.partial(map, _split_at("::", names))
    for pattern, read in _BY_FILE_NAME.items():
        if re.fullmatch(pattern, file_name):
            return functools.partial(map, read)
    return None


def _lines(block: str) -> pl.Series:
    lines = pl.Series("line", block.removesuffix("\n").split("\n"))
    return lines.str.strip_chars(" ").replace("", None)


def _fields(lines: pl.Series, separator: str, names: list[str]) -> pl.DataFrame:
    """With no quoting. The last field takes the rest of the line; one with no name is dropped."""
    fields = lines.str.splitn(separator, len(names)).struct.unnest()
    kept = [pl.nth(position).alias(name) for position, name in enumerate(names) if name]
    return fields.select(cells.replace("", None) for cells in kept)


def _split_at(separator: str, names: list[str]) -> Callable[[str], pl.DataFrame]:
    return lambda block: _fields(_lines(block), separator, names)


def _movielens_items(block: str) -> pl.DataFrame:
    frame = _fields(_lines(block), "|", ["item", "title", "released", "", "", *_GENRES])
    flagged = pl.concat_list(pl.when(pl.col(genre) == "1").then(pl.lit(genre)) for genre in _GENRES)
    genres = pl.when(pl.col("item").is_not_null()).then(flagged.list.drop_nulls())
    return frame.with_columns(genres=genres).drop(_GENRES)


def _mind_behaviors(block: str) -> pl.DataFrame:
    frame = _fields(_lines(block), "\t", ["", "user", "time", "", "shown"])
    shown = pl.col("shown")
    time = pl.col("time").str.to_datetime("%m/%d/%Y %I:%M:%S %p")
    frame = frame.with_columns(shown.str.split(" "), time).explode("shown")
    item = shown.str.extract(r"^([^-]+)")
    label = shown.str.extract(r"-(\d)$")
    return frame.select("user", "time", item=item, label=label)


_BY_FILE_NAME = {
    r"u\.data|u[1-5ab]\.(base|test)": _split_at("\t", _RATINGS),
    r"u\.item": _movielens_items,
    r"u\.user": _split_at("|", ["user", "age", "gender", "occupation", "zip"]),
    r"behaviors\.tsv": _mind_behaviors,
    r"news\.tsv": _split_at("\t", ["item", "category", "subcategory", "title", "abstract", "", "", ""]),
    r"movie_titles\.(csv|txt)": _split_at(",", ["item", "year", "title"]),
}


def _netflix(names: list[str], blocks: Iterable[str]) -> Iterator[pl.DataFrame]:
    """A line such as `17:` gives the item of the lines below it."""
    latest = ""
    for lines in map(_lines, blocks):
        items = lines.str.extract(r"^(\d+):$").forward_fill().fill_null(latest)
        latest = items[-1]
        is_no_row = lines.str.ends_with(":").fill_null(True)
        rows = _fields(lines.set(is_no_row, None), ",", names)
        yield rows.with_columns(item=items.set(is_no_row, None))


def from_typed_header(frame: pl.DataFrame) -> pl.DataFrame:
    """RecBole's atomic files, whose header gives each column's type. Any other table is unchanged."""
    typed = [match for name in frame.columns if (match := TYPED_NAME.fullmatch(name))]
    if len(typed) < frame.width:
        return frame
    return frame.select(_typed(pl.nth(at), each["name"], each["type"]) for at, each in enumerate(typed))


def _typed(cells: pl.Expr, name: str, declared: str) -> pl.Expr:
    if declared == "token":
        cells = cells.cast(pl.Categorical)
    elif declared == "float_seq":
        cells = cells.str.extract_all(r"[^\s,]+").cast(pl.List(pl.Float64))
    elif declared == "token_seq" and not _PROSE.search(name):
        cells = cells.str.extract_all(r"\S+")
    return cells.alias(name)


def from_parquet(frame: pl.DataFrame) -> pl.DataFrame:
    """EB-NeRD's tables as plain ones. Any other table is unchanged."""
    columns = set(frame.columns)
    if {"article_ids_inview", "article_ids_clicked"} <= columns:
        rows = frame.drop("article_id", strict=False)
        rows = rows.rename({"article_ids_inview": "item"}).explode("item")
        label = pl.col("article_ids_clicked").list.contains(pl.col("item")).fill_null(False)
        return rows.with_columns(label=label).drop("article_ids_clicked")
    if {"article_id_fixed", "impression_time_fixed"} <= columns:
        rows = frame.select("user_id", item="article_id_fixed", time="impression_time_fixed")
        return rows.explode("item", "time")
    if {"article_id", "category_str", "published_time"} <= columns:  # the rest include lifetime totals
        kept = ("article_id", "title", "subtitle", "published_time", "topics", "category_str")
        return frame.select(name for name in kept if name in columns)
    return frame
