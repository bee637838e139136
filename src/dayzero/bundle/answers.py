"""Queries by id, answered as tables. None of them changes the bundle."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from dayzero.base.arrays import Rows
from dayzero.base.log import NO_ROWS, Query
from dayzero.bundle.model_bundle import ModelBundle
from dayzero.data.times import clock
from dayzero.data.values import as_id, as_ids
from dayzero.errors import InputError
from dayzero.models.interface import Reason
from dayzero.ranking import lists
from dayzero.ranking.lists import RankedList
from dayzero.ranking.rules import ListRules

MOST_GIVEN = 1000
"""Items in a query's history or basket."""


def query(
    bundle: ModelBundle,
    user: object,
    time: int,
    context: Mapping[str, Any] | None,
    history: Iterable[object] | None = None,
) -> Query:
    """A user of None is a visitor."""
    catalogue = bundle.catalogue
    row = 0 if user is None else catalogue.users.row(as_id(user))
    clicks = NO_ROWS if history is None else given_items(bundle, as_ids(history), "history")
    return Query(row, time, catalogue.contexts.of_query(context or {}), clicks)


def given_items(bundle: ModelBundle, names: list[str], what: str) -> Rows:
    """The rows of those that are known. The others say nothing."""
    if len(names) > MOST_GIVEN:
        raise InputError(f"{what} has {len(names):,} items. Give at most {MOST_GIVEN:,}.")
    rows = bundle.catalogue.items.find(names)
    return rows[rows != 0]


def rank(
    bundle: ModelBundle, asker: Query, items: Iterable[object], k: int | None, rules: ListRules | None = None
) -> pl.DataFrame:
    return lists.rank(bundle.model, bundle.catalogue, asker, items, k, rules)


def recommend(bundle: ModelBundle, asker: Query, rules: ListRules, k: int, explore: float) -> pl.DataFrame:
    return lists.recommend(bundle.model, bundle.catalogue, asker, rules, k, explore)


def best_items(
    bundle: ModelBundle, asker: Query, rules: ListRules, k: int, explore: float
) -> tuple[list[str], RankedList]:
    """`recommend` without the cost of a table: the items' ids, and the list."""
    found = lists.best_items(bundle.model, bundle.catalogue, asker, rules, k, explore)
    names = bundle.catalogue.items.names
    return [names[row] for row in found.items.tolist()], found


def explain(bundle: ModelBundle, asker: Query, item: object) -> pl.DataFrame:
    reasons = bundle.model.explain(asker.pairs(bundle.catalogue.items.find([as_id(item)])))
    reasons = sorted((each for each in reasons if each.effect), key=_place_of_reason)
    table = _titled(bundle, np.array([each.item for each in reasons], np.int32))
    table.insert_column(0, pl.Series("reason", [each.reason for each in reasons], pl.String))
    return table.with_columns(effect=pl.Series([each.effect for each in reasons], dtype=pl.Float64))


def _place_of_reason(reason: Reason) -> tuple[bool, bool, float]:
    """Those for the item, then those against it, then what holds for any item. Each by falling size."""
    return reason.is_general, reason.effect < 0, -abs(reason.effect)


def history(bundle: ModelBundle, asker: Query) -> pl.DataFrame:
    rows, values, _ = bundle.model.history(asker.user, asker.time)
    return _titled(bundle, rows).with_columns(pl.Series(bundle.rules.outcome, values))


def unknown(bundle: ModelBundle, items: Iterable[object]) -> list[str]:
    return bundle.catalogue.items.unknown(items)


def titles(bundle: ModelBundle, items: Iterable[object]) -> list[str | None]:
    catalogue = bundle.catalogue
    rows = catalogue.items.find(as_ids(items))
    return [catalogue.item_metadata.titles[row] if row else None for row in rows.tolist()]


def known_users(bundle: ModelBundle) -> list[str]:
    return [name for name in bundle.catalogue.users.names if name]


def knows(bundle: ModelBundle, user: object) -> bool:
    return bundle.catalogue.users.row(as_id(user)) != 0


def count_live(bundle: ModelBundle, items: list[str]) -> int:
    catalogue = bundle.catalogue
    return int(catalogue.item_metadata.live[np.unique(catalogue.items.find(items))].sum())


def expiry(bundle: ModelBundle) -> timedelta | None:
    """The age past which items are not offered."""
    age = bundle.catalogue.item_metadata.expire_after
    return None if age is None else timedelta(microseconds=age)


def expired(bundle: ModelBundle, items: list[str]) -> list[str]:
    """Those of these items that are live, but too old to be offered."""
    metadata = bundle.catalogue.item_metadata
    if metadata.expire_after is None:
        return []
    rows = bundle.catalogue.items.find(items)
    is_expired = metadata.live[rows] & (metadata.born[rows] < clock() - metadata.expire_after)
    return [items[place] for place in np.flatnonzero(is_expired).tolist()]


def born_before(bundle: ModelBundle, time: int) -> list[str]:
    return bundle.catalogue.born_before(time)


def filter_hints(bundle: ModelBundle, where: Mapping[str, Any]) -> list[str]:
    return bundle.catalogue.conditions.hints(where)


def check_context(bundle: ModelBundle, names: Mapping[str, Any]) -> None:
    bundle.catalogue.contexts.check_names(names)


def _titled(bundle: ModelBundle, rows: Rows) -> pl.DataFrame:
    names = bundle.catalogue.items.names
    item_titles = bundle.catalogue.item_metadata.titles
    found = [(names[row] or None, item_titles[row] or None) for row in rows.tolist()]
    return pl.DataFrame(found, {"item": pl.String, "title": pl.String}, orient="row")
