"""The layouts of public data sets that are not plain tables with a header."""

import re
from pathlib import Path

import polars as pl

from dayzero.data.roles import TYPED_NAME

_RATINGS = ["user", "item", "rating", "time"]
_GENRES = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary", "Drama"),
    *("Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi", "Thriller", "War", "Western"),
)
_HEADERLESS = {
    "u.data": ("\t", _RATINGS),
    "u.item": ("|", ["item", "title", "released", "", "", *_GENRES]),
    "u.user": ("|", ["user", "age", "gender", "occupation", "zip"]),
    "behaviors.tsv": ("\t", ["", "user", "time", "", "shown"]),
    "news.tsv": ("\t", ["item", "category", "subcategory", "title", "abstract", "", "", ""]),
    "movie_titles.csv": (",", ["item", "year", "title"]),
}
"""By file name: the separator, and the fields, of which those with no name are dropped."""
_DOUBLE_COLON = {3: ["item", "title", "genres"], 4: _RATINGS, 5: ["user", "gender", "age", "occupation_id", "zip"]}
_PROSE = re.compile(r"title|name|description|abstract|summary|text", re.IGNORECASE)
LATIN_1 = {"u.item", "movie_titles.csv"}


def from_text(path: Path, text: str, has_header: bool) -> pl.DataFrame | None:
    """The table, if the text is in a MovieLens, MovieTweetings, MIND or Netflix Prize layout."""
    first = text.partition("\n")[0]
    if has_header:
        return None
    if re.fullmatch(r"\d+:\s*", first):
        return _netflix(_lines(text))
    if re.match(r"\d+::", first) and (names := _DOUBLE_COLON.get(first.count("::") + 1)):
        return _fields(_lines(text), "::", names)
    if path.name not in _HEADERLESS:
        return None
    frame = _fields(_lines(text), *_HEADERLESS[path.name])
    if path.name == "u.item":
        genres = pl.concat_list(pl.when(pl.col(genre) == "1").then(pl.lit(genre)) for genre in _GENRES)
        return frame.with_columns(genres=pl.when(pl.col("item").is_not_null()).then(genres.list.drop_nulls())).drop(
            _GENRES
        )
    if path.name == "behaviors.tsv":
        shown, time = pl.col("shown"), pl.col("time").str.to_datetime("%m/%d/%Y %I:%M:%S %p")
        frame = frame.with_columns(shown.str.split(" "), time).explode("shown")
        return frame.select("user", "time", item=shown.str.extract(r"^([^-]+)"), label=shown.str.extract(r"-(\d)$"))
    return frame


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
        rows = frame.drop("article_id", strict=False).rename({"article_ids_inview": "item"}).explode("item")
        label = pl.col("article_ids_clicked").list.contains(pl.col("item")).fill_null(False)
        return rows.with_columns(label=label).drop("article_ids_clicked")
    if {"article_id_fixed", "impression_time_fixed"} <= columns:
        return frame.select("user_id", item="article_id_fixed", time="impression_time_fixed").explode("item", "time")
    if {"article_id", "category_str", "published_time"} <= columns:  # the rest include lifetime totals
        kept = ("article_id", "title", "subtitle", "published_time", "topics", "category_str")
        return frame.select(name for name in kept if name in columns)
    return frame


def _lines(text: str) -> pl.Series:
    return pl.Series("line", text.split("\n")).str.strip_chars(" ").replace("", None)


def _fields(lines: pl.Series, separator: str, names: list[str]) -> pl.DataFrame:
    """These layouts have no quoting. The last field takes the rest of the line."""
    fields = lines.str.splitn(separator, len(names)).struct.unnest()
    return fields.select(pl.nth(at).replace("", None).alias(name) for at, name in enumerate(names) if name)


def _netflix(lines: pl.Series) -> pl.DataFrame:
    """A line such as `17:` opens an item's block. The probe's lines hold only a user."""
    opens = lines.str.ends_with(":").fill_null(True)
    rows = _fields(lines.set(opens, None), ",", ["user", "rating", "time"])
    item = lines.str.extract(r"^(\d+):$").forward_fill().set(opens, None)
    return rows.select(column for column in rows if column.count()).with_columns(item=item)
