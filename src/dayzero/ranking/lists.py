"""The path of every list: retrieve candidates, score them, and arrange the best."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.log import Query
from dayzero.catalogue.catalogue import Catalogue
from dayzero.models.interface import Model
from dayzero.ranking.arrange import as_table, best_first, with_exploration
from dayzero.ranking.filters import AllowedItems, Filter


class RankedList(NamedTuple):
    items: Rows
    scores: Floats
    explored: Array | None = None
    """Which places went to random new items, if any could."""


def best_items(model: Model, catalogue: Catalogue, query: Query, rules: Filter, k: int, explore: float) -> RankedList:
    allowed = AllowedItems(catalogue, query, rules)
    scorer = model.scorer(query)

    candidates = scorer.retrieve(allowed, k)
    scores = scorer.score(candidates)
    order = best_first(scores, k)
    if not explore:
        return RankedList(candidates[order], scores[order])

    rows = np.flatnonzero(allowed.mask()).astype(np.int32)
    cold = rows[catalogue.item_metadata.is_cold(rows)]
    rows, explored = with_exploration(candidates[order], cold, explore)
    return RankedList(rows, scorer.score(rows), explored)


def recommend(model: Model, catalogue: Catalogue, query: Query, rules: Filter, k: int, explore: float) -> pl.DataFrame:
    """The k best allowed items, with their scores."""
    found = best_items(model, catalogue, query, rules, k, explore)
    table = as_table(catalogue.items.names, found.items, found.scores)
    return table if found.explored is None else table.with_columns(explored=found.explored)


def rank(model: Model, catalogue: Catalogue, query: Query, items: Iterable[object], k: int | None) -> pl.DataFrame:
    """The same for candidates that the caller has retrieved."""
    ids, candidates = catalogue.items.match(items)
    scores = model.scorer(query).score(candidates)
    order = best_first(scores, len(ids) if k is None else k)
    return as_table(ids, order, scores.take(order))
