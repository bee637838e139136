"""What a user's ignored impressions and dislikes take off an item's logit.

These are rules and not learned, so they also hold for a model whose log had neither.
"""

import math

import numpy as np

from dayzero.base.arrays import Floats, Rows
from dayzero.base.kernels import kernel, step
from dayzero.models import neighbours
from dayzero.models.actions.state import sums
from dayzero.models.actions.state.profile import Profile
from dayzero.models.actions.state.tables import ActionTables

_IGNORED_ODDS = 0.2  # 1 ignored showing divides the odds by 1.4, 5 by 4, and 45 by 100
_DISLIKE_PENALTY = 3.0  # for an item just like one that was disliked with a weight of -1
_DISLIKES_READ = 16
_CLOSE_NEIGHBOUR = 0.2  # the rate at which a neighbour counts as just like an item


@kernel
def read_penalties(tables: ActionTables, profile: Profile, items: Rows) -> tuple[Floats, Floats]:
    """For having been ignored, and for being like an item that the user disliked."""
    ignored = np.zeros(len(items), np.float32)
    for place, item in enumerate(items):
        showings = sums.find(profile.places, item).ignored
        if showings:
            ignored[place] = 2 * math.log(1 + _IGNORED_ODDS * showings)

    disliked = np.zeros(len(items), np.float32)
    for past in profile.dislikes[:_DISLIKES_READ]:
        for place, item in enumerate(items):
            disliked[place] -= tables.types[past.type].weight * _likeness(tables, past.item, item)
    for place in range(len(items) if len(profile.dislikes) else 0):
        disliked[place] = _DISLIKE_PENALTY * math.log2(1 + disliked[place])
    return ignored, disliked


@step
def _likeness(tables: ActionTables, first: int, second: int) -> float:
    """From 0 to 1: the cosine of two items' tokens, or how often they go together, whichever is more."""
    if first == second:
        return 1.0
    shared = length = 0.0
    for token in tables.tokens[first]:
        if not token.key:
            break
        length += token.weight**2
        for other in tables.tokens[second]:
            if not other.key:
                break
            shared += token.weight * other.weight if other.key == token.key else 0.0
    cosine = shared / length if length else 0.0

    row = tables.neighbours[tables.items[first].warm_row]
    slot = neighbours.find(row, second, tables.items[second].serial)
    rate = row.together[slot] / (row.events + neighbours.PRIOR_EVENTS) if slot >= 0 else 0.0
    return max(cosine, min(rate / _CLOSE_NEIGHBOUR, 1.0) ** 2)
