"""The path of every list: retrieve candidates, score them, and arrange the best."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from dayzero.base.log import Query
from dayzero.catalogue.catalogue import Catalogue
from dayzero.models.interface import Model
from dayzero.ranking.arrange import as_table, best_first, with_exploration
from dayzero.ranking.filters import AllowedItems, Filter


def recommend(model: Model, catalogue: Catalogue, query: Query, rules: Filter, k: int, explore: float) -> pl.DataFrame:
    """The k best allowed items, with their scores."""
    allowed = AllowedItems(catalogue, query, rules)
    scorer = model.scorer(query)

    candidates = scorer.retrieve(allowed, k)
    scores = scorer.score(candidates)
    order = best_first(scores, k)
    if not explore:
        return as_table(catalogue.items.names, candidates[order], scores[order])

    rows = np.flatnonzero(allowed.mask()).astype(np.int32)
    cold = rows[catalogue.item_metadata.is_cold(rows)]
    rows, explored = with_exploration(candidates[order], cold, explore)
    return as_table(catalogue.items.names, rows, scorer.score(rows)).with_columns(explored=explored)


def rank(model: Model, catalogue: Catalogue, query: Query, items: Iterable[object], k: int | None) -> pl.DataFrame:
    """The same for candidates that the caller has retrieved."""
    ids, candidates = catalogue.items.match(items)
    scores = model.scorer(query).score(candidates)
    order = best_first(scores, len(ids) if k is None else k)
    return as_table(ids, order, scores.take(order))
