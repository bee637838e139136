"""A linear blend, fitted on the probe by ridge regression."""

from typing import NamedTuple, Self

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows

_PENALTIES = (30, 100, 300, 1000, 3000, 10_000)
_FOLDS = 10
_CAUTION = 3
"""Products of two inputs are many and mostly noise, so their prior is this many times narrower."""
_FEWEST = 50
"""A smaller probe says too little, and the blend keeps its prior weights."""


class Opinions(NamedTuple):
    """What the blend reads about n queries."""

    members: Floats
    """[n, members]."""
    context: Floats
    """[n, any]. Each column shifts the prediction, and also the weight of each member."""
    neighbours: Floats
    """[n, any]. Each column shifts the prediction."""


class Blend(NamedTuple):
    """A prior mix of the members, plus a correction that is shrunk to zero."""

    prior: Array
    centre: Array
    """The mean of each input on the probe."""
    low: Array
    high: Array
    """Inputs are held to the range that the probe covered, so that no trend is extended."""
    slopes: Array
    """Empty if there was no probe."""

    @classmethod
    def unfitted(cls, prior: Array) -> Self:
        return cls(prior, *np.zeros((4, 0)))

    @classmethod
    def fit(cls, prior: Array, opinions: Opinions, ratings: Floats, user: Rows) -> Self:
        if len(ratings) < _FEWEST:
            return cls.unfitted(prior)
        inputs = _inputs(prior, opinions)
        draft = cls(prior, inputs.mean(axis=0), inputs.min(axis=0), inputs.max(axis=0), np.zeros(0))
        design = draft._design(opinions)
        size = np.sqrt(np.square(design).mean(axis=0))
        size[size <= 1e-9 * np.abs(ratings).max()] = np.inf
        size[inputs.shape[1] :][: (len(prior) + 1) * opinions.context.shape[1]] *= _CAUTION
        slopes = _ridge(design / size, ratings - opinions.members @ prior, user % _FOLDS)
        return draft._replace(slopes=slopes / size)

    def predict(self, opinions: Opinions) -> Array:
        mix: Array = opinions.members @ self.prior
        return mix + self._design(opinions) @ self.slopes if len(self.slopes) else mix

    def weights(self) -> Array:
        """Each member's weight in the average context. They sum to 1."""
        slopes = self.slopes[: len(self.prior)] if len(self.slopes) else np.zeros_like(self.prior)
        return np.asarray(self.prior * (1 - slopes.sum()) + slopes)

    def _design(self, opinions: Opinions) -> Array:
        inputs = _inputs(self.prior, opinions).clip(self.low, self.high) - self.centre
        split = len(self.prior) + 1
        mix, context = inputs[:, split - 1 : split], inputs[:, split : split + opinions.context.shape[1]]
        products = (inputs[:, :split, None] * context[:, None, :]).reshape(len(inputs), -1)
        curve = (mix * mix, mix * mix * mix) if context.size else ()
        return np.hstack((inputs, products, *curve, np.ones_like(mix)))


def _inputs(prior: Array, opinions: Opinions) -> Array:
    mix = (opinions.members @ prior)[:, None]
    return np.hstack((opinions.members - mix, mix, opinions.context, opinions.neighbours))


def _ridge(design: Array, target: Array, fold: Array) -> Array:
    """Choose the penalty by cross-validation. Folds hold whole users, because a user's errors go together."""
    parts = [(design[fold == number], target[fold == number]) for number in range(_FOLDS)]
    grams, pulls = np.array([x.T @ x for x, _ in parts]), np.array([x.T @ y for x, y in parts])

    def solve(penalty: float, gram: Array, pull: Array) -> Array:
        return np.linalg.solve(gram + penalty * np.eye(len(gram)), pull)

    def error(penalty: float) -> float:
        fits = (
            solve(penalty, grams.sum(0) - gram, pulls.sum(0) - pull) for gram, pull in zip(grams, pulls, strict=True)
        )
        return float(sum(np.square(y - x @ fit).sum() for (x, y), fit in zip(parts, fits, strict=True)))

    return solve(min(_PENALTIES, key=error), grams.sum(0), pulls.sum(0))
