"""Queries that start from items: what goes with them, and who would take to one. None changes the bundle."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from dayzero.base.arrays import Rows
from dayzero.base.log import Query
from dayzero.bundle.answers import given_items
from dayzero.bundle.model_bundle import ModelBundle
from dayzero.data.values import as_ids
from dayzero.errors import InputError
from dayzero.ranking import audience as audiences
from dayzero.ranking import lists
from dayzero.ranking.filters import AllowedItems
from dayzero.ranking.lists import RankedList
from dayzero.ranking.rules import ListRules


def related_items(bundle: ModelBundle, asker: Query, items: Iterable[object], rules: ListRules, k: int) -> RankedList:
    if rules.repeats:
        raise InputError("similar has no user, so it takes no repeats.")
    query = asker._replace(history=_known(bundle, items))
    allowed = AllowedItems(bundle.catalogue, query, rules)
    return lists.ranked_list(bundle.model, bundle.catalogue, bundle.model.related(query), allowed, rules, k)


def similar(bundle: ModelBundle, asker: Query, items: Iterable[object], rules: ListRules, k: int) -> pl.DataFrame:
    return lists.list_table(bundle.catalogue, related_items(bundle, asker, items, rules, k))


def audience(bundle: ModelBundle, asker: Query, item: object, k: int) -> pl.DataFrame:
    return audiences.audience(bundle.model, bundle.catalogue, asker, int(_known(bundle, [item])[0]), k)


def items_on_offer(bundle: ModelBundle, time: int) -> list[str]:
    items = bundle.catalogue.items
    rows = np.flatnonzero(bundle.catalogue.item_metadata.on_offer(slice(len(items)), time))
    return [items.names[row] for row in rows.tolist()]


def _known(bundle: ModelBundle, items: Iterable[object]) -> Rows:
    """The rows of those that are known. With none, there is nothing to go by."""
    names = as_ids(items)
    if not names:
        raise InputError("The basket is empty. Give at least one item.")
    rows = given_items(bundle, names, "The basket")
    if not len(rows):
        raise InputError(f'The item "{names[0]}" is unknown. Add it first.')
    return np.unique(rows)
