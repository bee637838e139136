"""Score many items for one user, whose history is folded in once."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from dayzero.base.arrays import Floats, Rows
from dayzero.models.interface import Allowed
from dayzero.models.ratings.ensemble import Ensemble, EnsemblePredictor
from dayzero.models.ratings.history import PART_SIZE
from dayzero.models.ratings.item_bias_updates import ItemBiasUpdates
from dayzero.models.ratings.member import RatingPredictor, RatingRequests

_SHORTLIST = 500
_SHORTLIST_PER_PLACE = 10


class RatingScorer:
    """Implements `Scorer`. Where the ensemble has factors, they choose the candidates."""

    def __init__(
        self,
        ensemble: Ensemble,
        updates: ItemBiasUpdates,
        request_of: Callable[[int], RatingRequests],
        user: int,
    ) -> None:
        """`request_of` gives a user's one request, at the moment of the query."""
        self._ensemble = ensemble
        self._updates = updates
        self._request_of = request_of
        self._user = ensemble.fold_in(request_of(user))

    @cached_property
    def _unknown_user(self) -> EnsemblePredictor:
        return self._ensemble.fold_in(self._request_of(0))

    def retrieve(self, allowed: Allowed, k: int) -> Rows:
        items = np.flatnonzero(allowed.mask()).astype(np.int32)
        size = _SHORTLIST + _SHORTLIST_PER_PLACE * k
        if self._user.factors is None or len(items) <= size:
            return items
        scores = self._scores(items, lambda ensemble: ensemble.factors or ensemble)
        return np.sort(items[np.argpartition(scores, -size)[-size:]])

    def score(self, items: Rows) -> Floats:
        return self._ensemble.scale.clip(self._scores(items, lambda ensemble: ensemble))

    def _scores(self, items: Rows, part: Callable[[EnsemblePredictor], RatingPredictor]) -> Floats:
        """By this part of the ensemble."""
        scores = _predict(part(self._user), items)
        self._updates.apply(scores, items, lambda moved: _predict(part(self._unknown_user), items[moved]))
        return scores


def _predict(predictor: RatingPredictor, items: Rows) -> Floats:
    scores = np.empty(len(items), np.float32)
    for first in range(0, len(items), PART_SIZE):
        part = items[first : first + PART_SIZE]
        scores[first : first + PART_SIZE] = predictor.predict(np.zeros(len(part), np.int32), part)
    return scores
