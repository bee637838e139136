"""A user's residuals, averaged over the ratings nearest to a pair: in time, in tokens or in a space.

Each average is taken at three bandwidths, from wide to narrow or the reverse.
"""

from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Floats, Rows, Times
from dayzero.base.kernels import kernel, step
from dayzero.models.ratings.table import Offsets, position

_BANDWIDTHS = 3
_MOST_COMPARED = 1024
"""Only this many of a user's latest ratings are compared with an item."""
_DECAYS = (0.5, 0.85, 0.97)
_SMALLEST_WEIGHT = 0.01
_BUCKETS = 2**14
"""Tokens share this many lists, so that the cost does not grow with the vocabulary."""


class SparseVectors(NamedTuple):
    """Vectors of unit length as tokens and weights, each [n, width]."""

    token: Rows
    weight: Floats


@kernel
def near_in_time(start: Offsets, times: Times, residual: Floats, user: Rows, time: Times) -> Floats:
    """[requests, 3], by weights that decay with the number of ratings between."""
    means = np.empty((len(user), _BANDWIDTHS), np.float32)
    for row in range(len(user)):
        following = position(start, times, user[row], time[row])
        for column, decay in enumerate(_DECAYS):
            total = 0.0
            mass = 1.0
            for direction, nearest in ((-1, following - 1), (1, following)):
                entry = nearest
                weight = 1.0
                while start[user[row]] <= entry < start[user[row] + 1] and weight > _SMALLEST_WEIGHT:
                    total += weight * residual[entry]
                    mass += weight
                    entry += direction
                    weight *= decay
            means[row, column] = total / mass
    return means


@kernel
def near_in_space(start: Offsets, residual: Floats, rated: Floats, user: Rows, asked: Floats) -> Floats:
    """[pairs, 3], by the cosine of unit vectors: `rated` [size, ratings] and `asked` [pairs, size]."""
    means = np.empty((len(user), _BANDWIDTHS), np.float32)
    cosine = np.empty(_MOST_COMPARED, np.float32)
    for pair in range(len(user)):
        low, high = _compared(start, user[pair])
        cosine[: high - low] = 0
        for j in range(len(rated)):
            coordinate = asked[pair, j]
            coordinates = rated[j, low:high]
            for entry in range(len(coordinates)):
                cosine[entry] += coordinate * coordinates[entry]
        _weighted_means(cosine, residual[low:high], means[pair])
    return means


@kernel
def near_in_tokens(start: Offsets, residual: Floats, rated: SparseVectors, user: Rows, asked: SparseVectors) -> Floats:
    """[pairs, 3], by the cosine of the items' tokens. The pairs are grouped by user."""
    means = np.empty((len(user), _BANDWIDTHS), np.float32)
    cosine = np.empty(_MOST_COMPARED, np.float32)
    width = rated.token.shape[1]

    # An inverted index of one user's ratings, as linked lists. Links below `oldest` are of earlier users.
    head = np.full(_BUCKETS, -1, np.int32)
    next_link = np.empty(rated.token.size, np.int32)
    link_token = np.empty(rated.token.size, np.int32)
    link_entry = np.empty(rated.token.size, np.int32)
    link_weight = np.empty(rated.token.size, np.float32)
    links = oldest = 0

    for pair in range(len(user)):
        low, high = _compared(start, user[pair])
        if pair == 0 or user[pair] != user[pair - 1]:
            oldest = links
            for entry in range(low, high):
                for slot in range(width):
                    if rated.weight[entry, slot]:
                        token = rated.token[entry, slot]
                        link_token[links] = token
                        link_entry[links] = entry - low
                        link_weight[links] = rated.weight[entry, slot]
                        next_link[links] = head[token % _BUCKETS]
                        head[token % _BUCKETS] = links
                        links += 1

        cosine[: high - low] = 0
        for slot in range(width):
            token = asked.token[pair, slot]
            weight = asked.weight[pair, slot]
            link = head[token % _BUCKETS] if weight else -1
            while link >= oldest:
                if link_token[link] == token:
                    cosine[link_entry[link]] += weight * link_weight[link]
                link = next_link[link]
        _weighted_means(cosine, residual[low:high], means[pair])
    return means


@step
def _compared(start: Offsets, user: int) -> tuple[int, int]:
    """The bounds of the user's ratings that are compared."""
    high = start[user + 1]
    return max(start[user], high - _MOST_COMPARED), high


@step
def _weighted_means(cosine: Floats, residual: Floats, means: Floats) -> None:
    """Weighted by the cosine to the powers 2, 4 and 8, and shrunk to 0 where the weights are small."""
    wide = middle = narrow = np.float32(0)
    wide_mass = np.float32(0.5)
    middle_mass = np.float32(0.2)
    narrow_mass = np.float32(0.1)
    for entry in range(len(residual)):
        weight = cosine[entry] * cosine[entry] if cosine[entry] > 1e-3 else np.float32(0)
        wide += weight * residual[entry]
        wide_mass += weight
        weight *= weight
        middle += weight * residual[entry]
        middle_mass += weight
        weight *= weight
        narrow += weight * residual[entry]
        narrow_mass += weight
    means[0] = wide / wide_mass
    means[1] = middle / middle_mass
    means[2] = narrow / narrow_mass
