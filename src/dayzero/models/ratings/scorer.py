"""Score many items for one user, whose history is folded in once."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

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
        user: RatingRequests,
        unknown_user: Callable[[], RatingRequests],
    ) -> None:
        """Each is one request, at the moment of the query."""
        self._ensemble = ensemble
        self._updates = updates
        self._unknown_user_request = unknown_user
        self._user = ensemble.fold_in(user)

    @cached_property
    def _unknown_user(self) -> EnsemblePredictor:
        return self._ensemble.fold_in(self._unknown_user_request())

    def retrieve(self, allowed: Allowed, k: int) -> Rows:
        if self._user.factors is None:
            return np.flatnonzero(allowed.mask()).astype(np.int32)
        return _shortlist(allowed, k, lambda items: self._scores(items, lambda ensemble: ensemble.factors or ensemble))

    def score(self, items: Rows) -> Floats:
        return self._ensemble.scale.clip(self._scores(items, lambda ensemble: ensemble))

    def _scores(self, items: Rows, part: Callable[[EnsemblePredictor], RatingPredictor]) -> Floats:
        """By this part of the ensemble."""
        scores = _predict(part(self._user), items)
        self._updates.apply(scores, items, lambda moved: _predict(part(self._unknown_user), items[moved]))
        return scores


class SimilarityScorer(NamedTuple):
    """Implements `Scorer`."""

    score: Callable[[Rows], Floats]

    def retrieve(self, allowed: Allowed, k: int) -> Rows:
        return _shortlist(allowed, k, self.score)


def _shortlist(allowed: Allowed, k: int, guess: Callable[[Rows], Floats]) -> Rows:
    items = np.flatnonzero(allowed.mask()).astype(np.int32)
    size = _SHORTLIST + _SHORTLIST_PER_PLACE * k
    if len(items) <= size:
        return items
    return np.sort(items[np.argpartition(guess(items), -size)[-size:]])


def _predict(predictor: RatingPredictor, items: Rows) -> Floats:
    scores = np.empty(len(items), np.float32)
    for first in range(0, len(items), PART_SIZE):
        part = items[first : first + PART_SIZE]
        scores[first : first + PART_SIZE] = predictor.predict(np.zeros(len(part), np.int32), part)
    return scores
