"""Training lists: a sample of the log's actions, each beside the candidates that retrieval gave at its moment."""

import math
from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows, Times
from dayzero.base.cold import COLD_BELOW
from dayzero.base.hash_rng import scramble, uniform
from dayzero.base.kernels import allocating_step, kernel, step
from dayzero.base.log import Log, Queries
from dayzero.models.actions.state import features, fold, pair_cache, popularity, sums
from dayzero.models.actions.state.profile import Profile, read_profile
from dayzero.models.actions.state.retrieval import retrieve
from dayzero.models.actions.state.tables import ActionTables
from dayzero.models.neural.layers import Tensor

ABSENT = -1e4
"""The offset of an empty place in a list."""

_VISITOR_SHARE = 0.08
_NEW_ITEM_WEIGHT = 2.0  # the benefit of the doubt, for about 1% of nDCG
# Items that retrieval misses must get sound scores, but their few samples are noisy and would take over the loss.
_UNRETRIEVED_WEIGHT = 0.1
_RANK_DAMPING = 6.0
_OTHERS_SHARE = 0.12  # of the negatives are drawn from the rest of the catalogue


class TrainingLists(NamedTuple):
    """n queries. The first item of each list is the one that the user chose."""

    user: Tensor
    """[n, user features]"""
    pairs: Tensor
    """[n, items, pair features]"""
    offset: Tensor
    """[n, items]: the log of how many items each stands for, so that the softmax is that of the whole catalogue."""
    weight: Tensor
    """[n]: 0 for a query that is not used."""


class Replay(NamedTuple):
    """What the replay holds beside State."""

    seen: Array
    """A pair cache of the events so far."""
    arrival_rows: Rows
    arrival_times: Times
    items: int
    seed: int


@kernel
def read_lists(
    tables: ActionTables, replay: Replay, log: Log, queries: Queries, known: Array, out: TrainingLists
) -> None:
    """Fold the log, and write each query's list once its `known` events have been folded."""
    folded = len(log.user[:0])  # a literal 0 would have `update` compiled once more
    for query in range(len(known) + 1):
        due = known[query] if query < len(known) else len(log.user)
        fold.update(tables, log, folded, due)
        for row in range(folded, due):
            pair_cache.add(replay.seen, log.user[row], log.item[row])
        folded = due
        if query < len(known):
            _read_list(tables, replay, queries, query, out)


@allocating_step
def _read_list(tables: ActionTables, replay: Replay, queries: Queries, query: int, out: TrainingLists) -> None:
    user = queries.user[query]
    chosen = queries.item[query]
    time = queries.time[query]
    seed = scramble(replay.seed + user, time + chosen)
    # Some users are seen as a visitor would be, by their items alone, so that the ranker learns that case too.
    as_visitor = uniform(seed, 1) < _VISITOR_SHARE
    clicks = _liked_items(tables, user if as_visitor else 0)
    profile = read_profile(tables, 0 if as_visitor else user, clicks, time, queries.context, query)
    if pair_cache.holds(replay.seen, user, chosen) and not sums.find(profile.places, chosen).history:
        out.weight[query] = 0  # a repeat from so long ago that State cannot tell it is one
        return
    if _is_new(tables, chosen, time):
        out.weight[query] *= _NEW_ITEM_WEIGHT
    arrivals = replay.arrival_rows[: np.searchsorted(replay.arrival_times, time, "right")]
    candidates = retrieve(tables, user, profile, arrivals, replay.seen, 1)
    is_retrieved = _is_among(candidates, chosen)
    if not is_retrieved:
        weight = out.weight[query] * _UNRETRIEVED_WEIGHT
        out.weight[query] = max(weight, 1) if uniform(seed, 2) < weight else 0
        if not out.weight[query]:
            return

    items = np.zeros(out.offset.shape[1], np.int32)
    items[0] = chosen
    offset = out.offset[query]
    others = int(_OTHERS_SHARE * len(items))
    size = _sample_candidates(tables, profile, candidates, seed, items[: len(items) - others], offset)
    for draw in range(others):
        item = 1 + int(uniform(seed + 1, draw) * (replay.items - 1))
        is_open = item != chosen and tables.published[item] <= time and not pair_cache.holds(replay.seen, user, item)
        if is_open and not _is_among(candidates, item):
            items[size] = item
            offset[size] = math.log(_UNRETRIEVED_WEIGHT * replay.items / others)
            size += 1

    _copy(features.read_user(profile, time), out.user[query])
    _copy(features.read_pairs(tables, profile, time, items[:size]), out.pairs[query].reshape(-1))
    offset[0] = 0 if is_retrieved else math.log(_UNRETRIEVED_WEIGHT)
    offset[size:] = ABSENT


@step
def _is_new(tables: ActionTables, row: int, time: int) -> bool:
    """Cold because it is young, and not because it is obscure."""
    is_young = time - popularity.born(tables, row) < tables.globals[0].half_lives[popularity.TREND]
    return is_young and tables.items[row].events < COLD_BELOW


@allocating_step
def _liked_items(tables: ActionTables, user: int) -> Rows:
    """Oldest first, with 0 for each empty place and each dislike."""
    items = np.zeros(tables.history.shape[1], np.int32)
    for place, past in enumerate(tables.history[user]):
        items[-1 - place] = past.item if tables.types[past.type].weight >= 0 else 0
    return items


@allocating_step
def _sample_candidates(
    tables: ActionTables, profile: Profile, candidates: Array, seed: int, items: Rows, offset: Floats
) -> int:
    """Fill `items` after the first by systematic sampling, which favours those that lead a source.

    Returns how many places are then filled.
    """
    shared = tables.globals[0]
    repeat_share = min(0.01 + 2 * shared.repeats / max(shared.events, 1), 1.0)
    chances = np.zeros(len(candidates))
    for place, candidate in enumerate(candidates):
        if candidate.key != items[0]:
            chances[place] = 1 / (candidate.rank + _RANK_DAMPING)
            if sums.find(profile.places, candidate.key).history:
                chances[place] *= repeat_share
    scale = (len(items) - 1) / max(chances.sum(), 1e-9)
    size = 1
    progress = uniform(seed, 0)
    for place, candidate in enumerate(candidates):
        chance = min(chances[place] * scale, 1.0)
        progress += chance
        if progress >= 1 and size < len(items):
            progress -= 1
            items[size] = candidate.key
            offset[size] = -math.log(chance)
            size += 1
    return size


@allocating_step
def _is_among(candidates: Array, item: int) -> bool:
    found = False
    for candidate in candidates:
        found |= candidate.key == item
    return found


@allocating_step
def _copy(records: Array, out: Floats) -> None:
    for place, value in enumerate(records.view(np.float32)):
        out[place] = value
