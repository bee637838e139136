"""A user's residuals, averaged over the ratings that are nearest to a query: in time, features or a space."""

import numpy as np

from dayzero.base.arrays import Floats, Rows, Times
from dayzero.base.kernels import kernel, step
from dayzero.models.ratings.table import Offsets

MOST = 1024
"""Only this many of a user's latest ratings are compared with an item."""
_FADES = (0.5, 0.85, 0.97)


@kernel
def near_in_time(start: Offsets, residual: Floats, user: Rows, place: Times) -> Floats:
    """[queries, 3], by weights that fade with the number of ratings between. `place` is the query's own."""
    out = np.empty((len(user), 3), np.float32)
    for query in range(len(user)):
        if query and user[query] == user[query - 1] and place[query] == place[query - 1]:
            for column in range(3):
                out[query, column] = out[query - 1, column]
            continue
        for column, fade in enumerate(_FADES):
            total, mass = 0.0, 1.0
            for direction, first in ((-1, place[query] - 1), (1, place[query])):
                entry, weight = first, 1.0
                while start[user[query]] <= entry < start[user[query] + 1] and weight > 0.01:
                    total, mass = total + weight * residual[entry], mass + weight
                    entry, weight = entry + direction, weight * fade
            out[query, column] = total / mass
    return out


@kernel
def near_in_space(start: Offsets, residual: Floats, rated: Floats, user: Rows, asked: Floats) -> Floats:
    """[queries, 3], by the cosine of unit vectors: `rated` [size, ratings] and `asked` [queries, size]."""
    out, cosine = np.empty((len(user), 3), np.float32), np.empty(MOST, np.float32)
    for query in range(len(user)):
        high = start[user[query] + 1]
        low = max(start[user[query]], high - MOST)
        cosine[: high - low] = 0
        for j in range(len(rated)):
            part, row = asked[query, j], rated[j, low:high]
            for entry in range(len(row)):
                cosine[entry] += part * row[entry]
        _average(cosine, residual[low:high], out[query])
    return out


@kernel
def near_in_tokens(
    start: Offsets,
    residual: Floats,
    rated: tuple[Rows, Floats],
    user: Rows,
    asked: tuple[Rows, Floats],
    vocabulary: int,
) -> Floats:
    """[queries, 3], by the cosine between items given as tokens and weights of unit length."""
    (index, weight), (asked_index, asked_weight) = rated, asked
    out, cosine = np.empty((len(user), 3), np.float32), np.empty(MOST, np.float32)
    # An inverted index of one user's ratings, as linked lists. Links below `oldest` are of earlier users.
    head, before = np.full(vocabulary, -1), np.empty(index.size, np.int64)
    owner, strength = np.empty(index.size, np.int32), np.empty(index.size, np.float32)
    links = oldest = 0
    for query in range(len(user)):
        high = start[user[query] + 1]
        low = max(start[user[query]], high - MOST)
        if query == 0 or user[query] != user[query - 1]:
            oldest = links
            for entry in range(low, high):
                for place in range(index.shape[1]):
                    if weight[entry, place]:
                        token = index[entry, place]
                        before[links], owner[links], strength[links] = (head[token], entry - low, weight[entry, place])
                        head[token] = links
                        links += 1
        cosine[: high - low] = 0
        for place in range(index.shape[1]):
            link = head[asked_index[query, place]]
            while link >= oldest:
                cosine[owner[link]] += asked_weight[query, place] * strength[link]
                link = before[link]
        _average(cosine, residual[low:high], out[query])
    return out


@step
def _average(cosine: Floats, residual: Floats, out: Floats) -> None:
    """Means weighted by the cosine to the powers 2, 4 and 8, and shrunk to 0 where the weights are small."""
    wide = middle = narrow = np.float32(0)
    wide_mass, middle_mass, narrow_mass = np.float32(0.5), np.float32(0.2), np.float32(0.1)
    for entry in range(len(residual)):
        weight = cosine[entry] * cosine[entry] if cosine[entry] > 1e-3 else np.float32(0)
        wide, wide_mass = wide + weight * residual[entry], wide_mass + weight
        weight *= weight
        middle, middle_mass = middle + weight * residual[entry], middle_mass + weight
        weight *= weight
        narrow, narrow_mass = narrow + weight * residual[entry], narrow_mass + weight
    out[0], out[1], out[2] = wide / wide_mass, middle / middle_mass, narrow / narrow_mass
