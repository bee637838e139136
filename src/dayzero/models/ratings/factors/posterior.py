"""The Gaussian posterior of each user's or item's vector, given the other side's.

A vector is a bias followed by factors. All here is whitened, so that a row's prior is N(0, I).
"""

from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Floats, Rows
from dayzero.base.kernels import allocating_step, kernel
from dayzero.models.ratings.table import Offsets

_BLOCK = 256
# The two right-hand sides of each linear system.
_MEAN = 0
_DRAW = 1


class Observations(NamedTuple):
    """Row r's vector x explains `target[e] = x . design[other[e]]`, for e in `entry[start[r]:start[r+1]]`."""

    start: Offsets
    entry: Rows
    other: Rows
    design: Floats
    target: Floats
    weight: Floats
    """The precision of each entry's noise."""


@kernel
def draw_rows(observed: Observations, noise: Floats, means: Floats, draws: Floats, first: int, last: int) -> None:
    """The posterior mean and a draw for rows `first:last`, from standard normal noise [rows, 2 size]."""
    start = observed.start
    design = observed.design
    size = design.shape[1]
    block = np.empty((max(_BLOCK, size), size), np.float32)
    targets = np.empty(len(block), np.float32)
    gram = np.empty((size, size), np.float32)
    sides = np.empty((2, size), np.float32)
    for row in range(first, last):
        count = start[row + 1] - start[row]
        is_primal = count >= size
        if is_primal:
            gram[:] = 0
            sides[:] = 0
        for low in range(start[row], start[row + 1], len(block)):
            taken = min(len(block), start[row + 1] - low)
            for place in range(taken):
                entry = observed.entry[low + place]
                other = observed.other[entry]
                root = np.sqrt(observed.weight[entry])
                targets[place] = root * observed.target[entry]
                for j in range(size):
                    block[place, j] = root * design[other, j]
            if is_primal:
                _accumulate(block[:taken], targets, gram, sides)
        if is_primal:
            _draw_primal(gram, sides, noise[row], means[row], draws[row])
        else:
            _draw_dual(block[:count], targets, gram, sides, noise[row], means[row], draws[row])


@allocating_step
def _accumulate(block: Floats, targets: Floats, gram: Floats, sides: Floats) -> None:
    product = np.dot(block.T, block)
    for i in range(len(gram)):
        for j in range(len(gram)):
            gram[i, j] += product[i, j]
    for place in range(len(block)):
        for j in range(len(gram)):
            sides[_MEAN, j] += targets[place] * block[place, j]


@allocating_step
def _draw_primal(gram: Floats, sides: Floats, noise: Floats, mean: Floats, draw: Floats) -> None:
    """With many ratings: the precision is I + A'A = LL', and L noise has that covariance."""
    size = len(gram)
    _cholesky(gram, size)
    for i in range(size):
        total = sides[_MEAN, i]
        for j in range(i + 1):
            total += gram[i, j] * noise[j]
        sides[_DRAW, i] = total
    _solve(gram, sides, size)
    for j in range(size):
        mean[j] = sides[_MEAN, j]
        draw[j] = sides[_DRAW, j]


@allocating_step
def _draw_dual(
    block: Floats, targets: Floats, gram: Floats, sides: Floats, noise: Floats, mean: Floats, draw: Floats
) -> None:
    """With few ratings: solve the smaller system I + AA', and correct a draw from the prior (Matheron)."""
    count, size = block.shape
    for i in range(count):
        for other in range(i + 1):
            total = np.float32(0)
            for j in range(size):
                total += block[i, j] * block[other, j]
            gram[i, other] = total
        simulated = noise[size + i]
        for j in range(size):
            simulated += block[i, j] * noise[j]
        sides[_MEAN, i] = targets[i]
        sides[_DRAW, i] = targets[i] - simulated
    _cholesky(gram, count)
    _solve(gram, sides, count)
    for j in range(size):
        mean[j] = 0
        draw[j] = noise[j]
    for i in range(count):
        for_mean = sides[_MEAN, i]
        for_draw = sides[_DRAW, i]
        for j in range(size):
            mean[j] += for_mean * block[i, j]
            draw[j] += for_draw * block[i, j]


@allocating_step
def _cholesky(gram: Floats, size: int) -> None:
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


@allocating_step
def _solve(lower: Floats, sides: Floats, size: int) -> None:
    """Overwrite both right-hand sides with the solution x of LL'x = side."""
    for i in range(size):
        for_mean = sides[_MEAN, i]
        for_draw = sides[_DRAW, i]
        for j in range(i):
            for_mean -= lower[i, j] * sides[_MEAN, j]
            for_draw -= lower[i, j] * sides[_DRAW, j]
        sides[_MEAN, i] = for_mean / lower[i, i]
        sides[_DRAW, i] = for_draw / lower[i, i]
    for i in range(size - 1, -1, -1):
        for_mean = sides[_MEAN, i] / lower[i, i]
        for_draw = sides[_DRAW, i] / lower[i, i]
        sides[_MEAN, i] = for_mean
        sides[_DRAW, i] = for_draw
        for j in range(i):
            sides[_MEAN, j] -= lower[i, j] * for_mean
            sides[_DRAW, j] -= lower[i, j] * for_draw


@kernel
def add_scores(out: Floats, sign: float, user: Rows, item: Rows, users: Floats, items: Floats) -> None:
    """Add `sign * (b_u + b_i + p_u . q_i)` for each pair."""
    for row in range(len(out)):
        u = user[row]
        i = item[row]
        # The loop takes whole rows, which suits SIMD, so the product of the biases is taken out first.
        total = users[u, 0] + items[i, 0] - users[u, 0] * items[i, 0]
        for j in range(users.shape[1]):
            total += users[u, j] * items[i, j]
        out[row] += sign * total


def as_design(vectors: Floats) -> Floats:
    """What multiplies the other side's vector: 1 for its bias, then these factors."""
    design = vectors.copy()
    design[:, 0] = 1
    return design
