"""A user's profile at one moment: the neighbours, tokens and audiences of their latest items, summed."""

import math
from typing import Any, NamedTuple

import numpy as np

from dayzero.base.arrays import Array, Rows
from dayzero.base.kernels import allocating_step, kernel, prefetch_row, step
from dayzero.base.log import Tokens
from dayzero.models.actions.state import factors, fold, history, sums
from dayzero.models.actions.state.sums import Sums
from dayzero.models.actions.state.tables import AUDIENCE, FACTORS, ActionTables
from dayzero.models.neighbours import PRIOR_EVENTS


def _sums_of(*names: str) -> np.dtype[Any]:
    return np.dtype([("key", np.uint32), *((name, np.float32) for name in names)])


NEIGHBOUR = _sums_of("last", "quick", "steady", "visit", "all", "cosine", "strong", "segment")
TASTE = _sums_of("last", "quick", "all")
VECTORS = np.dtype([(name, np.float32, (FACTORS,)) for name in ("quick", "all", "alike")])
PLACE = np.dtype([("key", np.uint32), ("history", np.int16), ("ignored", np.uint16)])
"""Where an item stands in the history, counting from 1, and how often it was ignored."""

_NEIGHBOURS_OF = 64  # of the user's latest items
# How much of its weight an item keeps with each later one.
_QUICK = 0.7
_STEADY = 0.92


class Profile(NamedTuple):
    user: Array
    """One record."""
    history: Array
    dislikes: Array
    """The part of State's history that has a negative weight. `history` is the rest."""
    neighbours: Sums
    """By item."""
    tastes: Sums
    """By token."""
    peers: Sums
    """By the serial of another user who had the same items."""
    places: Sums
    """By item."""
    vectors: Array
    """One record: sums of the factors of the history."""


@kernel
def read_profile(tables: ActionTables, user: int, clicks: Rows, time: int, context: Tokens, row: int) -> Profile:
    """`clicks` are further items that the user has just chosen, oldest first. They count here, and not in State."""
    record = tables.users[user : user + 1].copy()
    past = tables.history[user].copy()
    for number, item in enumerate(clicks):
        if item:
            place = history.place_of(past, item)
            clicked_at = time - len(clicks) + number
            fold.count_for_user(tables, record[0], item, clicked_at, 0, place >= 0)
            history.move_to_front(past, place, item, clicked_at, 0)
    past, dislikes = _apart(tables, past[: history.length_of(past)])
    ignored = tables.ignored[tables.users[user].ignored_row]
    ignored = ignored[: history.length_of(ignored)]
    rows = min(len(past), _NEIGHBOURS_OF) + fold.segment_count(tables, context)
    profile = Profile(
        record,
        past,
        dislikes,
        _new_sums(min(rows * len(tables.neighbours[0].item), tables.globals[0].items), np.zeros(1, NEIGHBOUR)),
        _new_sums(len(past) * tables.tokens.shape[1], np.zeros(1, TASTE)),
        _new_sums(len(past) * AUDIENCE, np.zeros(1, TASTE)),
        _new_sums(len(past) + len(ignored), np.zeros(1, PLACE)),
        np.zeros(1, VECTORS),
    )
    for place in range(len(past)):
        sums.claim(profile.places, past[place].item).history = place + 1
        prefetch_row(tables.items, past[place].item)
        prefetch_row(tables.tokens, past[place].item)
    for shown in ignored:
        sums.claim(profile.places, shown.item).ignored = shown.count
    _add_history(tables, profile)
    for slot in range(fold.segment_count(tables, context)):
        _add_segment(tables, fold.segment_at(tables, user, context, row, slot), profile.neighbours)
    return profile


@allocating_step
def _apart(tables: ActionTables, past: Array) -> tuple[Array, Array]:
    """A history without its dislikes, and the dislikes. It changes `past`."""
    dislikes = np.empty_like(past)
    kept = 0
    for place in range(len(past)):
        if tables.types[past[place].type].weight < 0:
            dislikes[place - kept] = past[place]
        else:
            past[kept] = past[place]
            kept += 1
    return past[:kept], dislikes[: len(past) - kept]


@allocating_step
def _new_sums(capacity: int, blank: Array) -> Sums:
    records = np.empty(capacity + 1, blank.dtype)
    records[0] = blank[0]
    return Sums(sums.new_slots(capacity), records)


class _Recency(NamedTuple):
    """The weight of one past item in each kind of sum."""

    last: float
    quick: float
    steady: float
    visit: float
    all: float
    strong: float


@step
def _add_history(tables: ActionTables, profile: Profile) -> None:
    past = profile.history
    record = profile.user[0]
    vectors = profile.vectors[0]
    share = 1 / math.sqrt(max(len(past), 1))
    start = end = 0
    for place in range(len(past)):
        if place == end:
            start = place
            end = history.end_of_basket(past, start, len(past))
        item = past[place].item
        action_type = tables.types[past[place].type]
        basket = end - start  # its items have no order, so they share their places' weights
        steady = (_STEADY**start - _STEADY**end) / (1 - _STEADY) / basket
        recency = _Recency(
            last=(start == 0) / basket,
            quick=(_QUICK**start - _QUICK**end) / (1 - _QUICK) / basket,
            steady=steady,
            visit=(past[place].time >= record.visit_start) / math.sqrt(max(record.visit_events, 1)),
            all=share * action_type.strength,
            strong=steady * action_type.strength,
        )
        if place < _NEIGHBOURS_OF:
            _add_neighbours(tables, item, recency, profile.neighbours)
        learned = tables.factors[tables.items[item].warm_row]
        factors.add(vectors.quick, recency.quick, learned.context)
        factors.add(vectors.all, recency.all, learned.context)
        factors.add(vectors.alike, recency.all, learned.target)
        _add_tastes(tables, item, record.serial, recency, profile)


@step
def _add_neighbours(tables: ActionTables, item: int, recency: _Recency, out: Sums) -> None:
    row = tables.neighbours[tables.items[item].warm_row]
    rate = 1 / (row.events + PRIOR_EVENTS)
    last = np.float32(recency.last * rate)
    quick = np.float32(recency.quick * rate)
    steady = np.float32(recency.steady * rate)
    visit = np.float32(recency.visit * rate)
    every = np.float32(recency.all * rate)
    cosine = np.float32(recency.all * math.sqrt(rate))
    strong = np.float32(recency.strong * math.sqrt(rate))
    for slot in range(len(row.item)):
        if row.item[slot]:
            total = sums.claim(out, row.item[slot])
            total.last += last * row.follows[slot]
            total.quick += quick * row.follows[slot]
            total.steady += steady * row.near[slot]
            total.visit += visit * row.together[slot]
            total.all += every * row.together[slot]
            total.cosine += cosine * row.together[slot]
            total.strong += strong * row.near[slot]


@step
def _add_segment(tables: ActionTables, segment: int, out: Sums) -> None:
    row = tables.neighbours[tables.segments[segment]]
    for slot in range(len(row.item)):
        if row.item[slot]:
            sums.claim(out, row.item[slot]).segment += row.together[slot] / (row.events + PRIOR_EVENTS)


@step
def _add_tastes(tables: ActionTables, item: int, own_serial: int, recency: _Recency, profile: Profile) -> None:
    for token in tables.tokens[item]:
        if not token.key:
            break
        taste = sums.claim(profile.tastes, token.key)
        taste.last += recency.last * token.weight
        taste.quick += recency.steady * token.weight
        taste.all += recency.all * token.weight
    for serial in tables.items[item].audience:
        if serial and serial != own_serial:
            peer = sums.claim(profile.peers, serial)
            peer.quick += recency.steady
            peer.all += recency.all
