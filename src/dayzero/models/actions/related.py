"""Related items: those with a close tie to a basket, and of those the ones that a visitor would choose next.

The ranker alone gives what is trending wherever items fade quickly, so the tie counts for more than its chance does.
"""

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.kernels import kernel
from dayzero.base.log import NO_ROWS, Query
from dayzero.models.actions.ranker import Ranker
from dayzero.models.actions.scorer import ActionScorer
from dayzero.models.actions.state import sums
from dayzero.models.actions.state.profile import Profile, read_profile
from dayzero.models.actions.state.state import ActionState
from dayzero.models.actions.state.tables import CONTENT_KINDS, ActionTables
from dayzero.models.audience import highest
from dayzero.models.interface import Allowed
from dayzero.models.similarity import KIND_WEIGHTS

_CHANCE_POWER = 0.25
_NO_TIE = 1e-4
_FEW_EVENTS = 5  # with this many, an item's content counts half
_BY_KIND = np.array([KIND_WEIGHTS[kind] for kind in CONTENT_KINDS], np.float32)
_COMPARED_WHOLE = 30_000  # a new item is compared with every item of a catalogue up to this size
_CLOSEST = 50
_LOOKED_UP = 4  # new items of a basket, whose every token is looked up in the postings


class RelatedScorer(ActionScorer):
    """Implements `Scorer`."""

    def __init__(self, state: ActionState, ranker: Ranker, query: Query) -> None:
        basket = np.unique(query.history)
        super().__init__(state, ranker, query._replace(history=basket))
        if len(basket) > 1:
            self.profile = self._as_one_basket()
        events = self.tables.items["events"][basket]
        self._new = basket[events < _FEW_EVENTS][:_LOOKED_UP]
        self._content_weight = _FEW_EVENTS / (_FEW_EVENTS + float(events.sum()) / len(basket))

    def _as_one_basket(self) -> Profile:
        """Clicks count by their order. Items that share their time count alike."""
        basket = self.profile.history.copy()
        basket["time"] = basket["time"][0]
        tables = self.tables._replace(users=self.profile.user, history=basket[None])
        return read_profile(tables, 0, NO_ROWS, self.query.time, self.query.context, 0)

    def retrieve(self, allowed: Allowed, k: int) -> Rows:
        """To the usual candidates, which lean to what is popular, it adds those with the closest ties."""
        found = super().retrieve(allowed, k)
        if len(self._new) and len(self.tables.items) <= _COMPARED_WHOLE:
            tied = np.flatnonzero(allowed.mask()).astype(np.int32)
        elif len(self._new) or len(self.profile.history) > 1:
            keys = self.tables.tokens["key"][self._new]
            alike = self.tables.postings[keys[keys != 0] % len(self.tables.postings)].ravel()
            tied = np.union1d(alike, sums.in_use(self.profile.neighbours)["key"].astype(np.int32))
            tied = tied[allowed.among(tied)]
        else:
            return found
        return np.union1d(found, tied[highest(self.ties(tied), _CLOSEST + k)])

    def score(self, items: Rows) -> Floats:
        return super().score(items) ** np.float32(_CHANCE_POWER) * (self.ties(items) + np.float32(_NO_TIE))

    def ties(self, items: Rows) -> Floats:
        return _ties(self.tables, self.profile, items, _BY_KIND, self._content_weight)


@kernel
def _ties(tables: ActionTables, profile: Profile, items: Rows, kind_weights: Array, content_weight: float) -> Floats:
    """How often each item went with the basket's, less so if it goes with everything, and how alike they read."""
    ties = np.zeros(len(items), np.float32)
    size = max(len(profile.history), 1)
    share = 1 / np.sqrt(size)  # which makes the profile's sums means
    damping_power = size / (size + 1) / 2  # what goes with everything gains most from a large basket
    for place, item in enumerate(items):
        rate = share * sums.find(profile.neighbours, item).all
        damping = (1 + tables.items[item].users / _FEW_EVENTS) ** damping_power
        cosine = 0.0
        for token in tables.tokens[item]:
            if not token.key:
                break
            cosine += share * kind_weights[token.kind] * sums.find(profile.tastes, token.key).all * token.weight
        ties[place] = rate / damping + content_weight * max(cosine, 0) ** 2
    return ties
