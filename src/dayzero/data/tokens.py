"""Cut a column's values into tokens: words, tags, or the two bins that a number lies between."""

import functools

import numpy as np
import polars as pl
import xxhash

from dayzero.base.arrays import Array
from dayzero.data.values import as_text

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
"""Scripts written without spaces. Their tokens are single characters and neighbouring pairs."""
_WORD = rf"[{UNSPACED}]|[\w&&[^{UNSPACED}]]+|\p{{Extended_Pictographic}}"
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_ARRAY_ELEMENT = rf'{_QUOTED}|[^,{{}}"]+'
POSTGRES_ARRAY = rf"^\{{(?:(?:{_ARRAY_ELEMENT})(?:, *(?:{_ARRAY_ELEMENT}))*)?\}}$"
"""Such as {news,"science fiction"}. A JSON object does not match."""
_READ_CHARACTERS = 4000
_FEW_TOKENS = 1000  # hashing each of them is quicker than finding the distinct ones


def _folded(text: pl.Series) -> pl.Series:
    return text.str.normalize("NFKC").str.to_lowercase().str.strip_chars()


def categories(column: pl.Series) -> pl.Series:
    """Each value as a list of one token."""
    if column.dtype.is_nested():
        return listed(column)
    return _folded(as_text(column)).reshape((-1, 1)).arr.to_list().list.drop_nulls()


def listed(column: pl.Series) -> pl.Series:
    """Whole tags, from a list or from text such as "news|sport", "20,43", "['a', 'b']" or "{a,b}"."""
    if not column.dtype.is_nested():
        column = _split(as_text(column))
    tag = pl.element().str.normalize("NFKC").str.to_lowercase().str.strip_chars(" '\"")
    return column.cast(pl.List(pl.String)).list.eval(tag.filter(tag != "").unique().sort())


def _split(cells: pl.Series) -> pl.Series:
    text = cells.str.strip_chars("[] ")
    has_pipes = text.str.contains("|", literal=True).fill_null(False)
    lists = text.str.split("|").zip_with(has_pipes, text.str.replace_all(";", ",").str.split(","))
    if (cells.max() or "") < "{":  # type: ignore[operator]
        return lists
    element = pl.element().filter(pl.element() != "NULL").str.replace_all(r"\\(.)", "${1}")
    arrays = cells.str.extract_all(_ARRAY_ELEMENT).list.eval(element)
    return arrays.zip_with(cells.str.contains(POSTGRES_ARRAY).fill_null(False), lists)


def words(column: pl.Series) -> pl.Series:
    """The distinct words of each text in reading order, in any script."""
    if column.dtype.is_nested():
        column = column.cast(pl.List(pl.String)).list.join(" ")
    text = as_text(column)
    split = _folded(text.str.head(_READ_CHARACTERS)).str.extract_all(_WORD)
    word = pl.element()
    following = word.shift(-1)
    character = f"^[{UNSPACED}]$"
    is_pair = word.str.contains(character) & following.str.contains(character)
    pair = pl.when(is_pair).then(word + following)
    return split.list.eval(pl.coalesce(pair, word)).list.unique(maintain_order=True)


def keys(names: pl.Series, column: str) -> Array:
    """A stable, non-zero hash of each token. The column's name is the seed, so columns never share tokens."""
    seed = xxhash.xxh32_intdigest(column.encode())
    distinct = names.unique() if len(names) > _FEW_TOKENS else names
    hashes = np.array([xxhash.xxh32_intdigest(name.encode(), seed) or 1 for name in distinct.to_list()], np.uint32)
    if distinct is names:
        return hashes
    return names.replace_strict(distinct, hashes, return_dtype=pl.UInt32).to_numpy()


def padded(lists: pl.Series, column: str, width: int) -> tuple[Array, Array]:
    """Keys and weights [n, width] of each list's first tokens. Each row's weights have length 1."""
    lists = lists.list.head(width)
    lengths = lists.list.len().fill_null(0).to_numpy()
    used = np.arange(width) < lengths[:, None]
    key = np.zeros(used.shape, np.uint32)
    key[used] = keys(lists.explode(empty_as_null=False, keep_nulls=False), column)
    return key, used / np.sqrt(np.maximum(lengths, 1), dtype=np.float32)[:, None]


@functools.lru_cache(maxsize=1024)
def numbered(column: str, count: int) -> Array:
    """Keys for a column's bins or components. The array is shared, so callers leave it unchanged."""
    return keys(pl.int_range(count, eager=True).cast(pl.String), f"{column}#")


def binned(numbers: Array, knots: list[float], column: str) -> tuple[Array, Array]:
    """Keys and weights [n, 2]: a number is shared between the knots on either side of it.

    So close numbers get close scores, and numbers past the ends act as the ends. Missing is a token too.
    """
    missing = np.isnan(numbers)
    position = np.where(missing, len(knots), np.interp(numbers, knots, np.arange(len(knots))))
    below = position.astype(np.int64)
    share_above = position - below
    weight = np.stack([1 - share_above, share_above], axis=1).astype(np.float32)
    key = numbered(column, len(knots) + 2)[np.stack([below, below + 1], axis=1)]
    return np.where(weight > 0, key, 0).astype(np.uint32), weight
