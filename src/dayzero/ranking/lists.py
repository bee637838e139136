"""The path of every list: retrieve candidates, score them, and arrange the best."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.log import NO_ROWS, Query
from dayzero.catalogue.catalogue import Catalogue
from dayzero.errors import InputError
from dayzero.models.interface import Allowed, Model, Scorer
from dayzero.ranking.arrange import Arranger
from dayzero.ranking.filters import AllowedItems
from dayzero.ranking.order import as_table, best_first, check_length
from dayzero.ranking.rules import ListRules

_DRAWS_PER_PLACE = 10  # as caps may refuse some


class RankedList(NamedTuple):
    items: Rows
    scores: Floats
    explored: Array | None = None
    """Which places went to random new items, if any could."""


def ranked_list(
    model: Model, catalogue: Catalogue, scorer: Scorer, allowed: Allowed, rules: ListRules, k: int, explore: float = 0
) -> RankedList:
    """The k allowed items that a scorer likes best, arranged by the rules. `model` tells how alike items are."""
    check_length(k)
    if explore:
        return _with_exploration(model, catalogue, scorer, allowed, rules, k, explore)
    if rules.changes_order:
        return RankedList(*Arranger(model, catalogue, rules, k).fill(scorer, allowed))
    candidates = scorer.retrieve(allowed, k)
    scores = scorer.score(candidates)
    order = best_first(scores, k)
    return RankedList(candidates[order], scores[order])


def _with_exploration(
    model: Model, catalogue: Catalogue, scorer: Scorer, allowed: Allowed, rules: ListRules, k: int, share: float
) -> RankedList:
    """Each place goes, with chance `share`, to a random cold item that would not have been listed."""
    if not 0 <= share <= 1:
        raise InputError(f"explore is {share}. It is a share, from 0 to 1.")
    best = ranked_list(model, catalogue, scorer, allowed, rules, k).items
    rows = np.flatnonzero(allowed.mask()).astype(np.int32)
    cold = np.setdiff1d(rows[catalogue.item_metadata.is_cold(rows)], best, assume_unique=True)
    random = np.random.default_rng()
    places = int(random.binomial(len(best), share))
    drawn = random.choice(cold, min(len(cold), _DRAWS_PER_PLACE * places), replace=False)
    if rules.max_per:
        arranger = Arranger(model, catalogue, rules, k)
        drawn = drawn[arranger.caps.fitting(NO_ROWS, drawn, places)]
        best, _ = arranger.fill(scorer, allowed, reserved=drawn)
    else:
        drawn = drawn[:places]
        best = best[: len(best) - len(drawn)]

    explored = random.permutation(len(drawn) + len(best)) < len(drawn)
    mixed = np.empty(len(explored), np.int32)
    mixed[explored] = drawn
    mixed[~explored] = best
    return RankedList(mixed, scorer.score(mixed), explored)


def list_table(catalogue: Catalogue, found: RankedList) -> pl.DataFrame:
    table = as_table(catalogue.items.names, found.items, found.scores)
    return table if found.explored is None else table.with_columns(explored=found.explored)


def best_items(
    model: Model, catalogue: Catalogue, query: Query, rules: ListRules, k: int, explore: float
) -> RankedList:
    allowed = AllowedItems(catalogue, query, rules)
    return ranked_list(model, catalogue, model.scorer(query), allowed, rules, k, explore)


def recommend(
    model: Model, catalogue: Catalogue, query: Query, rules: ListRules, k: int, explore: float
) -> pl.DataFrame:
    """The k best allowed items, with their scores."""
    return list_table(catalogue, best_items(model, catalogue, query, rules, k, explore))


def rank(
    model: Model,
    catalogue: Catalogue,
    query: Query,
    items: Iterable[object],
    k: int | None,
    rules: ListRules | None = None,
) -> pl.DataFrame:
    """The same for candidates that the caller has retrieved. They need not be on offer, or new to the user."""
    ids, candidates = catalogue.items.match(items)
    scores = model.scorer(query).score(candidates)
    k = len(ids) if k is None else k
    if rules is None:
        order = best_first(scores, k)
    else:
        check_length(k)
        excluded = set(rules.exclude)
        is_wanted = np.array([name not in excluded for name in ids], bool)
        passing = np.flatnonzero(is_wanted & AllowedItems(catalogue, query, rules).matching(candidates))
        order = passing[Arranger(model, catalogue, rules, k).positions(candidates[passing], scores[passing])]
    return as_table(ids, order, scores.take(order))
