"""The Gaussian posterior of each user's or item's vector, given the other side's.

A vector is a bias followed by factors. All here is whitened, so that a row's prior is N(0, I).
"""

from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Floats, Rows
from dayzero.base.kernels import kernel
from dayzero.models.ratings.table import Offsets

_BLOCK = 256


class Evidence(NamedTuple):
    """Row r's vector x explains `target[e] = x . design[other[e]]`, for e in `entry[start[r]:start[r+1]]`."""

    start: Offsets
    entry: Rows
    other: Rows
    design: Floats
    target: Floats
    weight: Floats
    """The precision of each entry's noise."""


@kernel
def draw_rows(evidence: Evidence, noise: Floats, means: Floats, draws: Floats, first: int, last: int) -> None:
    """The posterior mean and a draw for rows `first:last`, from standard normal noise [rows, 2 size]."""
    start, entry, other, design, target, weight = evidence
    size = design.shape[1]
    block, values = np.empty((max(_BLOCK, size), size), np.float32), np.empty(max(_BLOCK, size), np.float32)
    gram, sides = np.empty((size, size), np.float32), np.empty((2, size), np.float32)
    for row in range(first, last):
        count = start[row + 1] - start[row]
        if count >= size:
            gram[:] = 0
            sides[:] = 0
        for low in range(start[row], start[row + 1], len(block)):
            taken = min(len(block), start[row + 1] - low)
            for place in range(taken):
                at = entry[low + place]
                root, source = np.sqrt(weight[at]), other[at]
                values[place] = root * target[at]
                for j in range(size):
                    block[place, j] = root * design[source, j]
            if count >= size:
                _accumulate(block[:taken], values, gram, sides)
        if count >= size:
            _from_precision(gram, sides, noise[row], means[row], draws[row])
        else:
            _from_kernel(block[:count], values, gram, sides, noise[row], means[row], draws[row])


@kernel
def _accumulate(block: Floats, values: Floats, gram: Floats, sides: Floats) -> None:
    product = np.dot(block.T, block)
    for i in range(len(gram)):
        for j in range(len(gram)):
            gram[i, j] += product[i, j]
    for place in range(len(block)):
        for j in range(len(gram)):
            sides[0, j] += values[place] * block[place, j]


@kernel
def _from_precision(gram: Floats, sides: Floats, noise: Floats, mean: Floats, draw: Floats) -> None:
    """With many ratings: the precision is I + A'A = LL', and L noise has that covariance."""
    size = len(gram)
    _factor(gram, size)
    for i in range(size):
        total = sides[0, i]
        for j in range(i + 1):
            total += gram[i, j] * noise[j]
        sides[1, i] = total
    _solve(gram, sides, size)
    for j in range(size):
        mean[j], draw[j] = sides[0, j], sides[1, j]


@kernel
def _from_kernel(
    block: Floats, values: Floats, gram: Floats, sides: Floats, noise: Floats, mean: Floats, draw: Floats
) -> None:
    """With few ratings: solve the smaller system I + AA', and correct a draw from the prior (Matheron)."""
    count, size = block.shape
    for i in range(count):
        for other in range(i + 1):
            total = np.float32(0)
            for j in range(size):
                total += block[i, j] * block[other, j]
            gram[i, other] = total
        total = noise[size + i]
        for j in range(size):
            total += block[i, j] * noise[j]
        sides[0, i], sides[1, i] = values[i], values[i] - total
    _factor(gram, count)
    _solve(gram, sides, count)
    for j in range(size):
        mean[j], draw[j] = 0, noise[j]
    for i in range(count):
        for_mean, for_draw = sides[0, i], sides[1, i]
        for j in range(size):
            mean[j] += for_mean * block[i, j]
            draw[j] += for_draw * block[i, j]


@kernel
def _factor(gram: Floats, size: int) -> None:
    """Overwrite the lower triangle with the Cholesky factor of I + gram, whose pivots are at least 1."""
    for j in range(size):
        pivot = np.float32(1)
        for i in range(j, size):
            total = gram[i, j]
            for k in range(j):
                total -= gram[i, k] * gram[j, k]
            if i == j:
                pivot = np.sqrt(max(total, np.float32(0)) + np.float32(1))
            gram[i, j] = pivot if i == j else total / pivot


@kernel
def _solve(lower: Floats, sides: Floats, size: int) -> None:
    """Overwrite both right-hand sides with the solution x of LL'x = side."""
    for i in range(size):
        first, second = sides[0, i], sides[1, i]
        for j in range(i):
            first -= lower[i, j] * sides[0, j]
            second -= lower[i, j] * sides[1, j]
        sides[0, i], sides[1, i] = first / lower[i, i], second / lower[i, i]
    for i in range(size - 1, -1, -1):
        first, second = sides[0, i] / lower[i, i], sides[1, i] / lower[i, i]
        sides[0, i], sides[1, i] = first, second
        for j in range(i):
            sides[0, j] -= lower[i, j] * first
            sides[1, j] -= lower[i, j] * second


@kernel
def add_fit(out: Floats, sign: float, user: Rows, item: Rows, users: Floats, items: Floats) -> None:
    """Add `sign * (b_u + b_i + p_u . q_i)` for each pair."""
    for row in range(len(out)):
        u, i = user[row], item[row]
        total = users[u, 0] + items[i, 0] - users[u, 0] * items[i, 0]
        for j in range(users.shape[1]):
            total += users[u, j] * items[i, j]
        out[row] += sign * total


def as_design(vectors: Floats) -> Floats:
    """What multiplies the other side's vector: 1 for its bias, then these factors."""
    design = vectors.copy()
    design[:, 0] = 1
    return design
