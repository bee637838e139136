"""A linear blend, fitted on the probe by ridge regression."""

from typing import NamedTuple, Self

import numpy as np

from dayzero.base.arrays import Array, Arrays, Floats, Rows
from dayzero.base.kernels import kernel

_PENALTIES = (30, 100, 300, 1000, 3000, 10_000)
_FOLDS = 10
_PRODUCT_SHRINKAGE = 3
"""Products of two inputs are many and mostly noise, so their prior is this many times narrower."""
_SMALLEST_PROBE = 50
"""A smaller probe says too little, and the blend keeps its prior weights."""


class BlendInputs(NamedTuple):
    """What the blend reads about n pairs."""

    members: Floats
    """[n, members]."""
    context: Floats
    """[n, any]. Each column shifts the prediction, and also the weight of each member."""
    neighbours: Floats
    """[n, any]. Each column shifts the prediction."""


class LinearBlend(NamedTuple):
    """A prior mix of the members, plus a correction that is shrunk to zero."""

    prior: Array
    centre: Array
    """The mean of each linear term on the probe."""
    low: Array
    high: Array
    """Terms are held to the range that the probe covered, so that no trend is extended."""
    slopes: Array
    """Empty if there was no probe."""

    @classmethod
    def unfitted(cls, prior: Array) -> Self:
        empty = np.zeros(0)
        return cls(prior, centre=empty, low=empty, high=empty, slopes=empty)

    @classmethod
    def fit(cls, prior: Array, inputs: BlendInputs, ratings: Floats, user: Rows) -> Self:
        if len(ratings) < _SMALLEST_PROBE:
            return cls.unfitted(prior)
        mix = inputs.members @ prior
        terms = _linear_terms(inputs, mix)
        blend = cls.unfitted(prior)._replace(centre=terms.mean(axis=0), low=terms.min(axis=0), high=terms.max(axis=0))
        design = blend._design(inputs, mix)

        size = np.sqrt(np.square(design).mean(axis=0))
        size[size <= 1e-9 * np.abs(ratings).max()] = np.inf
        first_product = terms.shape[1]
        products = (len(prior) + 1) * inputs.context.shape[1]
        size[first_product : first_product + products] *= _PRODUCT_SHRINKAGE
        slopes = _cross_validated_ridge(design / size, ratings - mix, user % _FOLDS)
        return blend._replace(slopes=slopes / size)

    @property
    def is_fitted(self) -> bool:
        return len(self.slopes) > 0

    def predict(self, inputs: BlendInputs) -> Array:
        mix: Array = inputs.members @ self.prior
        return mix + self._design(inputs, mix) @ self.slopes if self.is_fitted else mix

    def weights(self) -> Array:
        """Each member's weight in the average context. They sum to 1."""
        if not self.is_fitted:
            return self.prior
        slopes = self.slopes[: len(self.prior)]
        return self.prior * (1 - slopes.sum()) + slopes

    def _design(self, inputs: BlendInputs, mix: Array) -> Array:
        terms = _linear_terms(inputs, mix)
        return _expand(terms, self.centre, self.low, self.high, len(self.prior), inputs.context.shape[1])

    def pack(self) -> Arrays:
        return {
            "prior": self.prior,
            "centre": self.centre,
            "low": self.low,
            "high": self.high,
            "slopes": self.slopes,
        }

    @classmethod
    def unpack(cls, arrays: Arrays) -> Self:
        return cls(
            prior=arrays["prior"],
            centre=arrays["centre"],
            low=arrays["low"],
            high=arrays["high"],
            slopes=arrays["slopes"],
        )


def _linear_terms(inputs: BlendInputs, mix: Array) -> Array:
    """Each member's departure from the prior mix, then the mix, the context and the neighbours."""
    column = mix[:, None]
    terms = (inputs.members - column, column, inputs.context, inputs.neighbours)
    return np.ascontiguousarray(np.concatenate(terms, axis=1))


@kernel
def _expand(terms: Array, centre: Array, low: Array, high: Array, members: int, contexts: int) -> Array:
    """The design matrix: the centred terms, then products and powers, and last a constant.

    The products are of each departure, and of the mix, with each column of context.
    With any context, the mix's square and cube follow them.
    """
    linear = terms.shape[1]
    products = (members + 1) * contexts
    powers = 2 if contexts else 0
    design = np.empty((len(terms), linear + products + powers + 1))
    for row in range(len(terms)):
        for term in range(linear):
            design[row, term] = min(max(terms[row, term], low[term]), high[term]) - centre[term]
        column = linear
        for term in range(members + 1):
            for context in range(members + 1, members + 1 + contexts):
                design[row, column] = design[row, term] * design[row, context]
                column += 1
        if powers:
            mix = design[row, members]
            design[row, column] = mix * mix
            design[row, column + 1] = mix * mix * mix
        design[row, -1] = 1
    return design


def _cross_validated_ridge(design: Array, target: Array, fold: Array) -> Array:
    """Folds hold whole users, because a user's errors go together."""
    folds = [(design[fold == number], target[fold == number]) for number in range(_FOLDS)]
    grams = np.array([x.T @ x for x, _ in folds])
    moments = np.array([x.T @ y for x, y in folds])
    gram = grams.sum(axis=0)
    moment = moments.sum(axis=0)
    identity = np.eye(len(gram))

    def held_out_error(penalty: float) -> float:
        error = 0.0
        for number, (x, y) in enumerate(folds):
            slopes = np.linalg.solve(gram - grams[number] + penalty * identity, moment - moments[number])
            error += np.square(y - x @ slopes).sum()
        return error

    best_penalty = min(_PENALTIES, key=held_out_error)
    return np.linalg.solve(gram + best_penalty * identity, moment)
