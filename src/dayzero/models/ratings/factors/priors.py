"""The prior of one side's vectors: a Gaussian whose mean is a regression on sparse features."""

from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, sparse

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.kernels import kernel
from dayzero.base.log import Tokens
from dayzero.models.ratings.table import Offsets

_COUNT_KNOTS = 9


class SparseColumns(NamedTuple):
    """Column c holds `weight[e]` in `row[e]`, for e in `start[c]:start[c+1]`."""

    start: Offsets
    row: Rows
    weight: Floats

    @classmethod
    def of(cls, matrix: sparse.sparray) -> Self:
        matrix = sparse.csc_array(matrix)
        return cls(
            start=matrix.indptr.astype(np.int64),
            row=np.asarray(matrix.indices, np.int32),
            weight=np.asarray(matrix.data, np.float32),
        )


def token_features(tokens: Tokens, vocabulary: int) -> sparse.csr_array:
    """[items, vocabulary], without the unknown token."""
    row, slot = np.nonzero((tokens.index > 0) & (tokens.weight != 0))
    weight = tokens.weight[row, slot]
    token = tokens.index[row, slot]
    return sparse.csr_array((weight, (row, token)), shape=(len(tokens.index), vocabulary))


def set_features(start: Offsets, member: Rows, members: int) -> sparse.csr_array:
    """[rows, members]: a user's rated set, or an item's raters, scaled to length 1 as in SVD++."""
    counts = np.diff(start)
    weight = np.repeat(counts.clip(1).astype(np.float32) ** -0.5, counts)
    return sparse.csr_array((weight, member, start), shape=(len(counts), members))


def count_features(counts: Array) -> Floats:
    """[rows, knots]: a constant, then ramps that rise with the logarithm of the number of ratings."""
    ramps = np.log2(counts.clip(1))[:, None] - np.arange(-1, _COUNT_KNOTS - 1)
    return ramps.clip(0, 1).astype(np.float32)


class PriorVariances(NamedTuple):
    """Where a covariance starts, and the centre of its prior."""

    bias: float
    factor: float


class WishartCovariance:
    """A covariance matrix under an inverse Wishart prior that is worth `strength` vectors."""

    def __init__(self, size: int, variances: PriorVariances, strength: float) -> None:
        self.matrix = np.diag([variances.bias] + [variances.factor] * (size - 1))
        self._degrees = size + 1 + strength
        self._scatter = self.matrix * strength

    def draw(self, vectors: Floats, random: np.random.Generator) -> None:
        """Draw it given vectors of mean zero, by Bartlett's decomposition."""
        size = vectors.shape[1]
        degrees = self._degrees + len(vectors) - np.arange(size)
        bartlett = np.tril(random.standard_normal((size, size)), -1)
        bartlett += np.diag(np.sqrt(random.chisquare(degrees)))
        scatter = self._scatter + vectors.T @ vectors
        root = np.linalg.cholesky(scatter) @ np.linalg.inv(bartlett).T
        self.matrix = root @ root.T


class FeatureRegression:
    """A vector for each feature of one group, such as the rated set. The group has its own covariance."""

    def __init__(self, features: sparse.sparray, covariance: WishartCovariance) -> None:
        self.columns = SparseColumns.of(features)
        self.covariance = covariance
        self.used = np.flatnonzero(np.diff(self.columns.start))
        self.draws = np.zeros((features.shape[1], len(covariance.matrix)), np.float32)
        self.means = self.draws.copy()

    def draw(self, residual: Floats, row_covariance: Array, random: np.random.Generator) -> Floats:
        """Draw each feature's vector in turn, and return what is then left of the rows' vectors."""
        # In this basis the rows' covariance is the identity and the group's is diagonal.
        variances, basis = linalg.eigh(self.covariance.matrix, row_covariance)
        into_basis = basis.astype(np.float32)
        from_basis = np.linalg.inv(basis).astype(np.float32)
        penalty = (1 / variances).astype(np.float32)

        residual = residual @ into_basis
        draws = self.draws @ into_basis
        noise = random.standard_normal(draws.shape, np.float32)
        means = _draw_columns(self.columns, penalty, noise, draws, residual)
        self.draws = draws @ from_basis
        self.means = means @ from_basis
        return residual @ from_basis


@kernel
def _draw_columns(columns: SparseColumns, penalty: Floats, noise: Floats, draws: Floats, residual: Floats) -> Floats:
    """Update `draws` and `residual`, one column at a time, and return the posterior means."""
    size = len(penalty)
    means = np.zeros(draws.shape, np.float32)
    correlation = np.empty(size, np.float32)
    change = np.empty(size, np.float32)
    for column in range(len(draws)):
        first = columns.start[column]
        last = columns.start[column + 1]
        if first == last:
            continue

        correlation[:] = 0
        squares = np.float32(0)
        for entry in range(first, last):
            row = columns.row[entry]
            weight = columns.weight[entry]
            squares += weight * weight
            for j in range(size):
                correlation[j] += weight * residual[row, j]

        for j in range(size):
            precision = squares + penalty[j]
            means[column, j] = (correlation[j] + squares * draws[column, j]) / precision
            change[j] = means[column, j] + noise[column, j] / np.sqrt(precision) - draws[column, j]
            draws[column, j] += change[j]

        for entry in range(first, last):
            row = columns.row[entry]
            weight = columns.weight[entry]
            for j in range(size):
                residual[row, j] -= weight * change[j]
    return means
