"""`diversity`: maximal marginal relevance (Carbonell and Goldstein, 1998), with places in the ranking for relevance.

Places, unlike scores, mean the same for a chance of a click as for a rating. Two items' likeness is the mean of
what is known of both: the overlap of their titles' words, the overlap of their categories and tags, and the cosine
of the model's vectors.
"""

from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.kernels import kernel, step
from dayzero.ranking.key_numbers import key_numbers

NEAR_IDENTICAL = 0.75
"""The share of their words that two near-identical titles have in common, at least."""
_LISTS_PER_LIKENESS = 4  # at a diversity of 0.5, being just like an item above costs this many lists' worth of places

_UNKNOWN = -1.0
_FIRST_UNSPACED = 0x2E80  # from here on, Chinese and Japanese: each character is a word
_IS_LETTER = np.array([chr(code).isalnum() or code > 0xFF for code in range(_FIRST_UNSPACED)])
_IS_LETTER[0x2000:0x2070] = False  # dashes and quotation marks
_FNV_START = 2166136261
_FNV_PRIME = 16777619
_32_BITS = 2**32 - 1


class _Sets(NamedTuple):
    """A set of small numbers for each item."""

    starts: Array
    members: Rows
    marks: Rows
    """For each number, the last item picked that has it."""


def diverse(
    titles: list[str], facet_starts: Array, facet_keys: Array, vectors: Floats, listed: int, count: int, weight: float
) -> tuple[Array, Array]:
    """Pick `count` items to follow the first `listed`, from the rest, which are in order of merit.

    Returns:
        Their positions, counted from the first of the rest, and whether each is near-identical to an item above it.
        Those come last.
    """
    text = "\0".join([title.replace("\0", " ") for title in titles]).casefold() + "\0"
    codes = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    word_starts, words = _words(codes, _IS_LETTER, len(titles))
    vectors = np.ascontiguousarray(vectors, np.float32)
    return _pick(word_starts, words, facet_starts, facet_keys, vectors, listed, count, float(weight))


@kernel
def _words(codes: Array, is_letter: Array, titles: int) -> tuple[Array, Array]:
    """Where each title's words start, and their hashes. Each title ends in a 0."""
    starts = np.zeros(titles + 1, np.int64)
    words = np.empty(len(codes), np.uint32)
    size = 0
    title = 0
    word = _FNV_START
    for code in codes:
        is_unspaced = code >= len(is_letter)
        if is_unspaced or is_letter[code]:
            word = int((word ^ np.int64(code)) * _FNV_PRIME & _32_BITS)
        if (is_unspaced or not is_letter[code]) and word != _FNV_START:
            words[size] = word
            size += 1
            word = _FNV_START
        if code == 0:
            title += 1
            starts[title] = size
    return starts, words[:size]


@kernel
def _as_sets(starts: Array, keys: Array) -> _Sets:
    members = key_numbers(keys)
    owners = np.full(len(keys), -1, np.int32)
    new_starts = np.zeros(len(starts), np.int64)
    size = 0
    for item in range(len(starts) - 1):
        for place in range(starts[item], starts[item + 1]):
            member = members[place]
            if owners[member] != item:
                owners[member] = item
                members[size] = member
                size += 1
        new_starts[item + 1] = size
    return _Sets(new_starts, members, np.full(len(keys), -1, np.int32))


@kernel
def _directions(vectors: Floats) -> Floats:
    """Unit vectors from the mean, as what all the candidates share tells none apart. A zero vector stays zero."""
    items, width = vectors.shape
    mean = np.zeros(width, np.float32)
    known = 0
    for item in range(items):
        if _dot(vectors, item, item) > 0:
            known += 1
        for axis in range(width):
            mean[axis] += vectors[item, axis]
    directions = np.zeros((items, width), np.float32)
    for item in range(items):
        if _dot(vectors, item, item) > 0:
            for axis in range(width):
                directions[item, axis] = vectors[item, axis] - mean[axis] / known
            length = np.sqrt(_dot(directions, item, item)) + np.float32(1e-6)
            for axis in range(width):
                directions[item, axis] /= length
    return directions


@step
def _dot(vectors: Floats, one: int, other: int) -> np.float32:
    total = np.float32(0)
    for axis in range(vectors.shape[1]):
        total += vectors[one, axis] * vectors[other, axis]
    return total


@step
def _mark(sets: _Sets, item: int) -> None:
    for place in range(sets.starts[item], sets.starts[item + 1]):
        sets.marks[sets.members[place]] = item


@step
def _overlap(sets: _Sets, marked: int, item: int) -> float:
    """Jaccard's index, unless either set is empty."""
    marked_size = sets.starts[marked + 1] - sets.starts[marked]
    size = sets.starts[item + 1] - sets.starts[item]
    if not marked_size or not size:
        return _UNKNOWN
    shared = 0
    for place in range(sets.starts[item], sets.starts[item + 1]):
        shared += sets.marks[sets.members[place]] == marked
    return float(shared / (marked_size + size - shared))


@step
def _mean_of_known(first: float, second: float, third: float) -> float:
    known = (first >= 0) + (second >= 0) + (third >= 0)
    return (max(first, 0.0) + max(second, 0.0) + max(third, 0.0)) / max(known, 1)


@kernel
def _pick(
    word_starts: Array,
    word_keys: Array,
    facet_starts: Array,
    facet_keys: Array,
    vectors: Floats,
    listed: int,
    count: int,
    weight: float,
) -> tuple[Array, Array]:
    words = _as_sets(word_starts, word_keys)
    facets = _as_sets(facet_starts, facet_keys)
    directions = _directions(vectors)
    items = len(vectors)
    has_vector = np.empty(items, np.bool_)
    for item in range(items):
        has_vector[item] = _dot(vectors, item, item) > 0
    cost_of_a_place = (1 - weight) / (_LISTS_PER_LIKENESS * max(listed + count, 1))
    cost_of_a_copy = items * cost_of_a_place + 2  # above any other cost

    picked = np.zeros(items, np.bool_)
    likeness = np.zeros(items)
    is_copy = np.zeros(items, np.bool_)
    picks = np.empty(min(listed + count, items), np.int64)
    copies = np.zeros(len(picks), np.bool_)
    cheapest = 0
    for place in range(len(picks)):
        pick = place if place < listed else cheapest
        picks[place] = pick - listed
        copies[place] = is_copy[pick]
        picked[pick] = True
        _mark(words, pick)
        _mark(facets, pick)
        least_cost = 2 * cost_of_a_copy
        for item in range(listed, items):
            if picked[item]:
                continue
            same_words = _overlap(words, pick, item)
            cosine = _UNKNOWN
            if has_vector[pick] and has_vector[item]:
                cosine = max(float(_dot(directions, pick, item)), 0.0)
            likeness[item] = max(likeness[item], _mean_of_known(same_words, _overlap(facets, pick, item), cosine))
            is_copy[item] |= same_words >= NEAR_IDENTICAL
            cost = item * cost_of_a_place + weight * likeness[item] + is_copy[item] * cost_of_a_copy
            if cost < least_cost:
                least_cost = cost
                cheapest = item
    return picks[listed:], copies[listed:]
