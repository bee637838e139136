"""Item vectors, learned online: each action is told apart from others' recent actions by the user's history.

As the negatives follow popularity, a dot product says how much likelier this user is to choose an item than anyone.
"""

import math
from typing import Any

import numpy as np

from dayzero.base.arrays import Array, Floats
from dayzero.base.hash_rng import scramble, uniform
from dayzero.base.kernels import prefetch_row, step
from dayzero.models.actions.state.tables import FACTORS, ActionTables

_LATEST = 6  # items of the history stand for the user at each step, with as many drawn from the rest
_NEGATIVES = 5
_RATE = 0.15
_PRIOR_SQUARES = 0.003


@step
def start(factors: Any, serial: int) -> None:
    for factor in range(FACTORS):
        factors.context[factor] = 0.2 * (uniform(serial, factor) - 0.5)
        factors.target[factor] = factors.context[factor]


@step
def dot(left: Floats, right: Floats) -> float:
    total: Any = np.float32(0)
    for factor in range(FACTORS):
        total += left[factor] * right[factor]
    return total


@step
def add(total: Floats, scale: float, vector: Floats) -> None:
    for factor in range(FACTORS):
        total[factor] += np.float32(scale) * vector[factor]


@step
def _context_row(tables: ActionTables, past: Array, length: int, draw: int) -> int:
    place = draw if draw < _LATEST or length <= 2 * _LATEST else scramble(tables.globals[0].events, draw) % length
    return tables.items[past[place].item].warm_row if tables.types[past[place].type].weight >= 0 else 0


@step
def update(tables: ActionTables, user: int, length: int, item: int, work: Floats) -> None:
    shared = tables.globals[0]
    past = tables.history[user]
    recent = tables.recent
    known = min(shared.choices, len(recent))
    recent[shared.choices % len(recent)] = item
    shared.choices += 1
    draws = min(length, 2 * _LATEST)
    if not draws or not known:
        return
    for draw in range(draws):
        prefetch_row(tables.factors, _context_row(tables, past, length, draw))
    for draw in range(1, _NEGATIVES + 1):
        prefetch_row(tables.factors, tables.items[recent[scramble(shared.choices, draw) % known]].warm_row)
    context = work[0]
    gradient = work[1]
    for factor in range(FACTORS):
        context[factor] = 0
        gradient[factor] = 0
    share = 1 / math.sqrt(draws)
    for draw in range(draws):
        add(context, share, tables.factors[_context_row(tables, past, length, draw)].context)
    for draw in range(_NEGATIVES + 1):
        drawn = recent[scramble(shared.choices, draw) % known] if draw else item
        if not drawn:  # it has been removed
            continue
        target = tables.factors[tables.items[drawn].warm_row]
        logit = dot(context, target.target) - math.log(_NEGATIVES)
        error = (draw == 0) - 1 / (1 + math.exp(np.float32(-logit)))
        add(gradient, error, target.target)
        target.target_squares += error**2 * dot(context, context) / FACTORS
        add(target.target, _RATE * error / math.sqrt(target.target_squares + _PRIOR_SQUARES), context)
    squares = dot(gradient, gradient) / FACTORS * share**2
    for draw in range(draws):
        row = _context_row(tables, past, length, draw)
        if not row:
            continue
        earlier = tables.factors[row]
        earlier.context_squares += squares
        add(earlier.context, _RATE * share / math.sqrt(earlier.context_squares + _PRIOR_SQUARES), gradient)
