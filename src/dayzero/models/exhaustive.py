"""Retrieval by brute force, for a model or a catalogue that needs nothing better."""

import numpy as np

from dayzero.base.arrays import Floats, Rows
from dayzero.base.log import Query
from dayzero.models.interface import Allowed, Model


class ExhaustiveScorer:
    """Every allowed item is a candidate."""

    def __init__(self, model: Model, query: Query) -> None:
        self._model = model
        self._query = query

    def retrieve(self, allowed: Allowed, k: int) -> Rows:
        return np.flatnonzero(allowed.mask()).astype(np.int32)

    def score(self, items: Rows) -> Floats:
        return self._model.score(self._query.pairs(items))
