"""Which column is the user, the item, the time and so on."""

import functools
import re
from collections.abc import Iterable

from dayzero.data.options import DataOptions, Role

_THINGS = ("item", "movie", "video", "article", "post", "product", "listing", "news", "comment", "content")
_PEOPLE = ("user", "customer", "member", "visitor", "voter")
_COMMON_NAMES: dict[Role, set[str]] = {
    "user": {"uid", *_PEOPLE, *(f"{person}id" for person in _PEOPLE)},
    "item": {"iid", *(f"{thing}id" for thing in _THINGS)},
    "time": {"timestamp", "ts", "timems", "eventtime", "impressiontime"},
    "known_at": set(),
    "label": {"click", "clicked", "isclick", "like", "liked", "islike", "engaged"},
    "rating": {"stars"},
    "published": {"publishedat", "publishedtime", "publishtime", "publishdate"},
}
_LESS_LIKELY: dict[Role, tuple[set[str], ...]] = {"time": ({"datetime", "createdat"}, {"date"})}


@functools.lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A column name without letter case, spaces or punctuation: userId, USER_ID and "User ID" agree."""
    return re.sub(r"[\W_]", "", name).casefold() or name


def candidates(role: Role, columns: Iterable[str], options: DataOptions) -> list[str]:
    """The likeliest columns for a role: the one the user named, else the role's name, else a common one."""
    named = {plain(options.columns[role])} if role in options.columns else set()
    common = () if named else (_COMMON_NAMES[role], *_LESS_LIKELY.get(role, ()))
    for names in (named, {plain(role)}, *common):
        if found := [column for column in columns if plain(column) in names]:
            return found
    return []


def recognised(cells: list[str], options: DataOptions) -> int:
    """How many roles these cells could name, if they were a header."""
    return sum(bool(candidates(role, cells, options)) for role in _COMMON_NAMES)
