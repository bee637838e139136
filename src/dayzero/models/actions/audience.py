"""Who would choose an item: how active each user is, times how much likelier their taste makes this item."""

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.kernels import kernel
from dayzero.base.log import NO_ROWS, Query
from dayzero.models.actions.ranker import Ranker
from dayzero.models.actions.related import RelatedScorer
from dayzero.models.actions.scorer import ActionScorer
from dayzero.models.actions.state.features import PAIR_FEATURES
from dayzero.models.actions.state.popularity import TREND
from dayzero.models.actions.state.state import ActionState
from dayzero.models.actions.state.tables import ActionTables
from dayzero.models.audience import WeightedAudience, highest

_LATEST = 32  # of a user's items say how active they are
_RELATED = 50
_RELATED_GAIN = 20  # in retrieval, an action on one of the item's related items counts this many times
_TASTE = [name for name in PAIR_FEATURES.names or () if name.startswith(("neighbours", "content", "factors", "peers"))]


def audience(state: ActionState, ranker: Ranker, query: Query, item: int) -> WeightedAudience:
    def lifts(users: Rows) -> Floats:
        scorers = (ActionScorer(state, ranker, query._replace(user=user)) for user in users.tolist())
        return np.exp(np.array([_log_lift(scorer, item) for scorer in scorers], np.float32))

    related = RelatedScorer(state, ranker, query._replace(history=np.array([item], np.int32)))
    candidates = related.candidates(NO_ROWS, NO_ROWS, depth=1)
    ties = related.ties(candidates)
    closest = highest(ties, _RELATED)
    is_related = np.zeros(len(state.tables.items), bool)
    is_related[candidates[closest]] = ties[closest] > 0
    activity, promise = _activity(state.tables, is_related)
    return WeightedAudience(activity, lifts, promise)


def _log_lift(scorer: ActionScorer, item: int) -> float:
    """The item's logit, less that of a twin which has nothing in common with the user's items."""
    items = np.array([item, item], np.int32)
    features = scorer.pair_features(items)
    features[_TASTE][1] = 0
    own, twin = scorer.logits(features).tolist()
    ignored, disliked = scorer.penalties(items[:1])
    return float(own - twin - ignored[0] - disliked[0])


@kernel
def _activity(tables: ActionTables, is_related: Array) -> tuple[Floats, Floats]:
    """A sum over each user's latest items that falls with their age, and the same with related ones counting more."""
    shared = tables.globals[0]
    fading = shared.half_lives[TREND]
    users = len(tables.history)
    activity = np.zeros(users, np.float32)
    promise = np.zeros(users, np.float32)
    for user in range(users):
        for past in tables.history[user, :_LATEST]:
            if not past.item:
                break
            if tables.types[past.type].weight >= 0:
                weight = np.sqrt(np.float32(past.count)) * fading / (max(shared.newest - past.time, 0) + fading)
                activity[user] += weight / _LATEST
                promise[user] += weight * (_RELATED_GAIN if is_related[past.item] else 1)
    return activity, promise
