"""Which column is the user, the item, the time and so on."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator

from dayzero.data.options import DataOptions, Kind, Role

MOST_DEPTH = 16
"""Of objects within objects, and so of the dots in a name."""
TYPED_NAME = re.compile(r"(?P<name>.+):(?P<type>token|token_seq|float|float_seq)")
"""A name in a RecBole header, such as user_id:token."""

_PEOPLE = ("user", "customer", "member", "visitor", "voter")
_OTHER_PEOPLE = ("person", "client", "account", "reviewer", "shopper", "buyer", "reader", "viewer", "listener")
_THINGS = ("item", "movie", "video", "article", "post", "product", "listing", "news", "comment", "content")
_OTHER_THINGS = ("book", "song", "track", "artist", "album", "game", "anime", "recipe", "course", "business", "job")
_CREATION = ("creationtimestamp", "creationtime", "creationdate", "createdatts", "createdts", "createtime")


def _id_names(*nouns: str) -> set[str]:
    return {f"{noun}id" for noun in nouns}


def _in_turn(*names: str) -> list[set[str]]:
    """For a role that a table can do without, where a tie would refuse the table for no gain."""
    return [{name} for name in names]


_COMMON_NAMES: dict[str, list[set[str]]] = {
    "user": [{"uid", *_PEOPLE, *_id_names(*_PEOPLE)}],
    "item": [{"iid", *_id_names(*_THINGS)}],
    "time": [
        {"timestamp", "ts", "timems", "eventtime", "impressiontime"},
        {"datetime", "createdat"},
        {"date"},
    ],
    "label": [{"click", "clicked", "isclick", "like", "liked", "islike", "engaged"}],
    "rating": [{"stars"}],
    "published": [{"publishedat", "publishedtime", "publishtime", "publishdate"}],
    "type": _in_turn("eventtype", "actiontype", "interactiontype", "behaviortype", "behaviourtype", "feedbacktype"),
}
"""Each role's names, likeliest first. Two columns whose names are in one set are a tie."""

_RARER_NAMES: dict[str, list[set[str]]] = {
    "user": [
        _id_names(*_OTHER_PEOPLE, "player", "student", "subscriber", "cust"),
        {"userpseudoid", "username"},
    ],
    "item": [{"isbn", "asin", "sku", "stockcode", "productcode", "itemcode", *_id_names(*_OTHER_THINGS, "sku")}],
    "time": _in_turn(
        *("eventtimestamp", "eventts", "eventdatetime", "occurredat", "unixtimestamp", "unixtime", "unixreviewtime"),
        *("invoicedate", "orderdate", "purchasedate", "transactiondate", "eventdate", "ratedat", *_CREATION),
    ),
    "rating": [{"starrating", "userrating", *(f"{thing}rating" for thing in ("book", "movie", "item"))}],
    "published": _in_turn(*_CREATION),
    "type": _in_turn("event", "action", "eventname", "interaction", "behavior", "behaviour", "activitytype"),
    "impressions": _in_turn("impression", "impressionlist", "impresseditems", "shownitems", "itemsshown"),
}
"""Tried only when no column has a common name."""

_ACTIONS = ("click", "view", "purchase", "order", "interaction", "rating", "review")
_IN_HEADERS: tuple[Role, ...] = ("user", "item", "time", "known_at", "label", "rating", "published")
"""The other roles have names, such as Action, that are also ordinary values."""


@functools.lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A column name without letter case, spaces or punctuation: userId, USER_ID and "User ID" agree."""
    return re.sub(r"[\W_]", "", name).casefold() or name


def spellings(name: str) -> set[str]:
    """The plain names of the columns that a user may mean by this one."""
    typed = TYPED_NAME.fullmatch(name)
    return {plain(name), plain(typed["name"])} if typed else {plain(name)}


def candidates(
    role: Role,
    columns: Iterable[str],
    options: DataOptions,
    own_table: bool = False,
) -> list[str]:
    """The likeliest columns for a role. In the role's `own_table`, one may be called id."""
    by_name: dict[str, list[str]] = {}
    for column in columns:
        by_name.setdefault(plain(column), []).append(column)
    for names in _likely_names(role, options, own_table):
        if not names.isdisjoint(by_name):
            return [column for name in by_name if name in names for column in by_name[name]]
    return []


def _likely_names(role: Role, options: DataOptions, own_table: bool) -> Iterator[set[str]]:
    is_chosen = role in options.columns
    if is_chosen:
        yield spellings(options.columns[role])
    yield {plain(role)}
    if not is_chosen:
        yield from _COMMON_NAMES.get(role, ())
    if own_table:
        yield {"id"}
    if not is_chosen:
        yield from _RARER_NAMES.get(role, ())
        yield from _names_after_an_action(role)


@functools.cache
def _names_after_an_action(role: Role) -> list[set[str]]:
    """Such as click_article_id and click_timestamp."""
    if role == "item":
        pairs = itertools.product((*_ACTIONS, "clicked"), _id_names(*_THINGS))
        return [{action + name for action, name in pairs}]
    if role == "time":  # not view_time, which is as often how long a view took
        pairs = itertools.product(("timestamp", "datetime", "date"), _ACTIONS)
        return [{action + name} for name, action in pairs]
    return []


def recognised(cells: list[str], options: DataOptions) -> int:
    """How many roles these cells could name, if they were a header."""
    names = [typed["name"] if (typed := TYPED_NAME.fullmatch(cell)) else cell for cell in cells]
    found = (candidates(role, names, options, own_table=role == "item") for role in _IN_HEADERS)
    return sum(map(bool, found))


def parents(column: str) -> list[str]:
    """The plain names of the objects that a parent.child column is within."""
    names = itertools.accumulate(column.split(".")[:-1], "{}.{}".format)
    return [plain(name) for name in itertools.islice(names, MOST_DEPTH)]


def is_within(column: str, name: str) -> bool:
    """Whether the column has this name, or is within the object that has."""
    return not spellings(name).isdisjoint([plain(column), *parents(column)])


def chosen_kind(column: str, options: DataOptions) -> Kind | None:
    """The kind that the user gave the column, or else the nearest object that it is within."""
    names = [name for name in options.kinds if is_within(column, name)]
    return options.kinds[max(names, key=len)] if names else None
