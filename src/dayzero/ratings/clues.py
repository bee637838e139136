"""The inputs of the `auto` blend besides its members: Koren's counts, frequency and date, and neighbours."""

from typing import NamedTuple, Self

import numpy as np

from dayzero.arrays import Array, Floats, Rows
from dayzero.engine import Tokens
from dayzero.ratings.factors.member import Factors
from dayzero.ratings.factors.priors import set_features, token_features
from dayzero.ratings.member import Asked, Training
from dayzero.ratings.neighbours import near_in_space, near_in_time, near_in_tokens
from dayzero.ratings.table import DAY, MINUTE, known, positions

_AUDIENCE = 32


class Clues(NamedTuple):
    counts: Floats
    """Each item's number of ratings."""
    rarity: Floats
    """Each token's inverse document frequency."""
    audience: Floats
    """For each item a unit vector, near those of the items that the same users rated."""

    @classmethod
    def of(cls, training: Training, seed: int) -> Self:
        ratings = training.ratings.rated()
        counts = np.bincount(ratings.item, minlength=training.items).astype(np.float32)
        tokens = token_features(training.tokens.take(counts > 0), training.vocabulary)
        rarity = np.log((tokens.shape[0] + 1) / (np.bincount(tokens.indices, minlength=tokens.shape[1]) + 1))
        rarity[0] = 0
        rated = set_features(ratings.start, ratings.item, training.items)
        damping = counts.clip(1)[:, None] ** -0.5
        audience = np.random.default_rng(seed).standard_normal((training.items, _AUDIENCE), np.float32)
        for _ in range(3):
            audience = damping * (rated.T @ (rated @ (damping * np.linalg.qr(audience)[0])))
        return cls(counts, rarity.astype(np.float32), _unit(audience))

    def context(self, asked: Asked) -> Floats:
        """[queries, 5]: the logs of the user's and the item's counts and of a gap in time, frequency and date."""
        past = asked.history
        counts = np.diff(past.start)[asked.user]
        place = positions(past.start, past.time, asked.user, asked.time)
        previous = np.append(past.time, 0)[place - 1]
        gap = np.where(place > past.start[asked.user], (asked.time - previous) / MINUTE, 1e6)
        logs = np.log1p([counts, self.counts[known(asked.item, len(self.counts))], gap])
        return np.column_stack((*logs, asked.frequency, asked.time / DAY)).astype(np.float32)

    def neighbours(self, asked: Asked, factors: Factors, residual: Floats) -> Floats:
        """[queries, 12]: what `factors` missed on the user's ratings that are most like the one asked."""
        past, user, tokens = asked.history, asked.user, asked.tokens
        columns = [
            near_in_time(past.start, residual, user, positions(past.start, past.time, user, asked.time))
        ]
        rated, wanted = (self._weighted(tokens.take(item)) for item in (past.item, asked.item))
        columns.append(near_in_tokens(past.start, residual, rated, user, wanted, len(self.rarity)))
        for before, now in (
            (_unit(factors.item_vectors(item, tokens)[:, 1:]) for item in (past.item, asked.item)),
            (self.audience[known(item, len(self.audience))] for item in (past.item, asked.item)),
        ):
            columns.append(near_in_space(past.start, residual, before.T.copy(), user, now))
        return np.hstack(columns)

    def _weighted(self, tokens: Tokens) -> tuple[Rows, Floats]:
        return tokens.index, _unit(tokens.weight * self.rarity[tokens.index])


def _unit(vectors: Array) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return np.ascontiguousarray(vectors / (lengths[:, None] + 1e-12), np.float32)
