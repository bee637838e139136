"""The inputs of the `auto` blend besides its members: Koren's counts, frequency and date, and neighbours."""

from typing import NamedTuple, Self

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows, Times, known
from dayzero.base.log import Tokens
from dayzero.base.units import DAY, MINUTE, NEVER
from dayzero.models.ratings.factors.member import Factors
from dayzero.models.ratings.factors.priors import set_features, token_features
from dayzero.models.ratings.member import Asked, Training
from dayzero.models.ratings.neighbours import near_in_space, near_in_time, near_in_tokens
from dayzero.models.ratings.table import positions

_AUDIENCE = 32


class Clues(NamedTuple):
    counts: Floats
    """Each item's number of ratings."""
    debut: Times
    """The time of each item's first rating."""
    top: float
    """The highest rating."""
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
        debut = np.full(training.items, -NEVER)
        np.minimum.at(debut, ratings.item, ratings.time)
        return cls(counts, debut, float(training.scale.levels[-1]), rarity.astype(np.float32), _unit(audience))

    def context(self, asked: Asked) -> Floats:
        """[queries, 7]. As logs: the user's count, the item's count, the pause since the user's last rating
        and the item's age. Then frequency, date and how often the user gives the top rating.
        """
        past, user, item = asked.history, asked.user, known(asked.item, len(self.counts))
        counts = np.diff(past.start)[user]
        place = positions(past.start, past.time, user, asked.time)
        pause = np.where(place > past.start[user], (asked.time - np.append(past.time, 0)[place - 1]) / MINUTE, 1e6)
        age = ((asked.time - self.debut[item]) / DAY).clip(0)
        tops = np.bincount(past.user, past.value == self.top, past.users)[user] / (counts + 1)
        logs = np.log1p([counts, self.counts[item], pause, age])
        return np.column_stack((*logs, asked.frequency, asked.time / DAY, tops)).astype(np.float32)

    def neighbours(self, asked: Asked, factors: Factors, residual: Floats) -> Floats:
        """[queries, 12]: what `factors` missed on the user's ratings that are most like the one asked."""
        past, user, tokens = asked.history, asked.user, asked.tokens
        columns = [near_in_time(past.start, residual, user, positions(past.start, past.time, user, asked.time))]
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
