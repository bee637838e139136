"""One user at one moment: the profile is read once, and serves both retrieval and scoring."""

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.kernels import kernel
from dayzero.base.log import Query
from dayzero.base.logistic import sigmoid
from dayzero.data.times import clock
from dayzero.models.actions.ranker import Ranker
from dayzero.models.actions.state import features, pair_cache, penalties
from dayzero.models.actions.state.profile import read_profile
from dayzero.models.actions.state.retrieval import NEW_ITEMS, retrieve
from dayzero.models.actions.state.state import ActionState
from dayzero.models.audience import highest
from dayzero.models.interface import Allowed

_PLACES_PER_DEPTH = 40
_FEWEST_CANDIDATES = 30
_CANDIDATES_PER_PLACE = 2
_DEEPER = 6
_LARGE = 100_000  # items: past this, a deeper search costs less than a pass over the catalogue
_SCORED_WHOLE = 1000  # allowed items
_CHUNK = 4096  # items whose activations fit in a core's cache


class ActionScorer:
    """Implements `Scorer`. It writes only to arrays of its own, so several may read one State at once."""

    def __init__(self, state: ActionState, ranker: Ranker, query: Query) -> None:
        self.tables = state.tables
        self.query = query
        self.profile = read_profile(self.tables, query.user, query.history, query.time, query.context, 0)
        self.user_features = features.read_user(self.profile, query.time)
        self._arrivals = state.arrivals
        self._ranker = ranker

    def retrieve(self, allowed: Allowed, k: int) -> Rows:
        k = min(k, len(self.tables.items))
        depth = k // _PLACES_PER_DEPTH + 1
        is_large = len(self.tables.items) > _LARGE
        for tried in (depth, depth * _DEEPER) if is_large else (depth,):
            found = self._allowed_candidates(allowed, tried)
            if len(found) >= max(_CANDIDATES_PER_PLACE * k, _FEWEST_CANDIDATES):
                return found
        # A narrow filter or a small catalogue. Only now does the cost follow the catalogue's size.
        rows = np.flatnonzero(allowed.mask()).astype(np.int32)
        if len(rows) <= _SCORED_WHOLE + k:
            return rows
        items = self.tables.items
        popular = rows[highest(items["recent_users"][rows, -1], _SCORED_WHOLE // 2 + k)]
        active = rows[highest(np.maximum(self.tables.arrived[rows], items["last"][rows]), _SCORED_WHOLE // 4)]
        return np.unique(np.concatenate([self._allowed_candidates(allowed, depth * _DEEPER), popular, active]))

    def _allowed_candidates(self, allowed: Allowed, depth: int) -> Rows:
        newest = self._arrivals.between(None, self.query.time)[-NEW_ITEMS * depth :]
        # An item may be on offer by the clock, although the query's moment is that of an old log.
        early = self._arrivals.between(self.query.time, clock())[-NEW_ITEMS * depth :]
        if len(early):
            newest = np.concatenate([newest, early[allowed.among(early)]])
        rows = self.candidates(newest, allowed.seen, depth)
        return rows[allowed.among(rows)]

    def candidates(self, newest: Rows, seen: Rows, depth: int) -> Rows:
        """What the sources give, before any filter."""
        cache = pair_cache.cache_of(self.query.user, seen)
        return retrieve(self.tables, self.query.user, self.profile, newest, cache, depth)["key"].astype(np.int32)

    def score(self, items: Rows) -> Floats:
        if len(items) > _CHUNK:
            return np.concatenate([self.score(items[start : start + _CHUNK]) for start in range(0, len(items), _CHUNK)])
        return _chances(self.logits(self.pair_features(items)), *self.penalties(items))

    def pair_features(self, items: Rows) -> Array:
        return features.read_pairs(self.tables, self.profile, self.query.time, items)

    def logits(self, pair_features: Array) -> Floats:
        return self._ranker.logits(self.user_features, pair_features)

    def penalties(self, items: Rows) -> tuple[Floats, Floats]:
        return penalties.read_penalties(self.tables, self.profile, items)


@kernel
def _chances(logits: Floats, ignored: Floats, disliked: Floats) -> Floats:
    for place in range(len(logits)):
        logits[place] = sigmoid(logits[place] - ignored[place] - disliked[place])
    return logits
