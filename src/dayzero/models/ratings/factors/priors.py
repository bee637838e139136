"""The prior of one side's vectors: a Gaussian whose mean is a regression on sparse features."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.kernels import kernel
from dayzero.base.log import Tokens
from dayzero.models.ratings.table import Offsets

COUNT_KNOTS = 9


class Columns(NamedTuple):
    """Sparse features by column: column c holds `weight[e]` in `row[e]`, for e in `start[c]:start[c+1]`."""

    start: Offsets
    row: Rows
    weight: Floats

    @classmethod
    def of(cls, matrix: sparse.sparray) -> "Columns":
        matrix = sparse.csc_array(matrix)
        return cls(
            matrix.indptr.astype(np.int64), np.asarray(matrix.indices, np.int32), np.asarray(matrix.data, np.float32)
        )


def token_features(tokens: Tokens, vocabulary: int) -> sparse.csr_array:
    """[items, vocabulary], without the unknown token."""
    row, place = np.nonzero((tokens.index > 0) & (tokens.weight != 0))
    entries = (tokens.weight[row, place], (row, tokens.index[row, place]))
    return sparse.csr_array(entries, shape=(len(tokens.index), vocabulary))


def set_features(start: Offsets, member: Rows, members: int) -> sparse.csr_array:
    """[rows, members]: a user's rated set, or an item's raters, scaled to length 1 as in SVD++."""
    counts = np.diff(start)
    weight = np.repeat(counts.clip(1).astype(np.float32) ** -0.5, counts)
    return sparse.csr_array((weight, member, start), shape=(len(counts), members))


def count_features(counts: Array) -> Floats:
    """[rows, knots]: a constant, then ramps that rise with the logarithm of the number of ratings."""
    ramps = np.log2(counts.clip(1))[:, None] - np.arange(-1, COUNT_KNOTS - 1)
    return np.asarray(ramps.clip(0, 1), np.float32)


class Spread:
    """A covariance under an inverse Wishart prior centred on `bias` and `factors` as variances."""

    def __init__(self, size: int, bias: float, factors: float, strength: float) -> None:
        self.covariance = np.diag([bias] + [factors] * (size - 1))
        self._degrees = size + 1 + strength
        self._scatter = self.covariance * strength

    def draw(self, vectors: Floats, random: np.random.Generator) -> None:
        """Draw it given vectors of mean zero, by Bartlett's decomposition."""
        size = vectors.shape[1]
        bartlett = np.tril(random.standard_normal((size, size)), -1)
        bartlett += np.diag(np.sqrt(random.chisquare(self._degrees + len(vectors) - np.arange(size))))
        root = np.linalg.cholesky(self._scatter + vectors.T @ vectors) @ np.linalg.inv(bartlett).T
        self.covariance = root @ root.T


class Regression:
    """A vector for each feature of one group, such as the rated set. The group has its own covariance."""

    def __init__(self, features: sparse.sparray, spread: Spread) -> None:
        self.columns = Columns.of(features)
        self.spread = spread
        self.used = np.flatnonzero(np.diff(self.columns.start))
        self.draws = np.zeros((features.shape[1], len(spread.covariance)), np.float32)
        self.means = self.draws.copy()

    def draw(self, residual: Floats, covariance: Array, random: np.random.Generator) -> Floats:
        """Draw each feature's vector in turn, and return what is then left of the rows' vectors."""
        # In this basis the rows' covariance is the identity and the group's is diagonal.
        variances, basis = linalg.eigh(self.spread.covariance, covariance)
        into, back = basis.astype(np.float32), np.linalg.inv(basis).astype(np.float32)
        residual, draws = residual @ into, self.draws @ into
        noise = random.standard_normal(draws.shape, np.float32)
        means = _draw_columns(self.columns, (1 / variances).astype(np.float32), noise, draws, residual)
        self.draws, self.means = draws @ back, means @ back
        return residual @ back


@kernel
def _draw_columns(columns: Columns, penalty: Floats, noise: Floats, draws: Floats, residual: Floats) -> Floats:
    start, rows, weights = columns
    size = len(penalty)
    means, work = np.zeros(draws.shape, np.float32), np.empty(size, np.float32)
    for column in range(len(draws)):
        if start[column] == start[column + 1]:
            continue
        work[:] = 0
        mass = np.float32(0)
        for entry in range(start[column], start[column + 1]):
            row, weight = rows[entry], weights[entry]
            mass += weight * weight
            for j in range(size):
                work[j] += weight * residual[row, j]
        for j in range(size):
            precision = mass + penalty[j]
            means[column, j] = (work[j] + mass * draws[column, j]) / precision
            work[j] = means[column, j] + noise[column, j] / np.sqrt(precision) - draws[column, j]
            draws[column, j] += work[j]
        for entry in range(start[column], start[column + 1]):
            row, weight = rows[entry], weights[entry]
            for j in range(size):
                residual[row, j] -= weight * work[j]
    return means
