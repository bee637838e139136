"""Related items for a model that keeps no neighbours: close in content, and close in what users made of them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.kernels import kernel, step

KIND_WEIGHTS = {"text": 1.0, "tags": 0.5, "category": 0.25, "number": 0.1}
"""How much a match in each kind of column says about two items. Words say what an item is about."""

_SAMPLE = 8192  # items, over which tokens are counted
_BUCKETS = 2**18
_HALF_TRUSTED = 20  # events
_ITEMS_AT_ONCE = 16_384


class ItemTokens(NamedTuple):
    """The first three are [items, width], and a key of 0 is no token."""

    key: Array
    weight: Floats
    kind: Array
    kind_scales: Floats
    """What the weight of a token of each kind is multiplied by."""

    @classmethod
    def of_one_kind(cls, key: Array, weight: Floats) -> "ItemTokens":
        return cls(key, weight, np.broadcast_to(np.uint8(0), key.shape), np.ones(1, np.float32))


class Similarity:
    """The mean over a basket of two cosines, themselves averaged: of TF-IDF vectors, and of learned ones."""

    def __init__(self, basket: Rows, tokens: ItemTokens, vectors: Callable[[Rows], Floats]) -> None:
        """`vectors` have a length of at most 1, as those of `trusted_directions` do."""
        self._tokens = tokens
        self._vectors = vectors
        self._centre = vectors(basket).mean(axis=0)
        self._content = _basket_content(tokens, basket)

    def __call__(self, items: Rows) -> Floats:
        scores = _content_cosines(self._tokens, self._content, items)
        for start in range(0, len(items), _ITEMS_AT_ONCE):
            part = slice(start, start + _ITEMS_AT_ONCE)
            scores[part] += self._vectors(items[part]) @ self._centre
        scores /= np.float32(2)
        return scores


def directions(vectors: Floats) -> Floats:
    """Each vector at length 1, or 0 if it is 0."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return vectors / np.maximum(lengths, np.float32(1e-12))[:, None]


def trusted_directions(vectors: Floats, events: Array) -> Floats:
    """A length grows from 0 to 1 with the item's events, so a new item is judged by its content alone."""
    trust = (events / (events + _HALF_TRUSTED)).astype(np.float32)
    return directions(vectors) * trust[:, None]


class _Content(NamedTuple):
    """The tokens of a basket's items, by rising key, with their weights in the mean of its unit vectors."""

    keys: Array
    weights: Floats
    in_basket: Array
    """By bucket, so that most other tokens need no search."""
    frequencies: Array
    """By bucket: how many items of the sample have the token."""
    sampled: int


@step
def _tf_idf(tokens: ItemTokens, item: int, slot: int, frequencies: Array, sampled: int) -> float:
    weight = tokens.weight[item, slot] * tokens.kind_scales[tokens.kind[item, slot]]
    frequency = max(frequencies[tokens.key[item, slot] % _BUCKETS], 1)
    return float(weight * math.log(np.float32(1 + sampled / frequency)))


@step
def _length(tokens: ItemTokens, item: int, frequencies: Array, sampled: int) -> float:
    squares = 1e-12
    for slot, key in enumerate(tokens.key[item]):
        if key:
            squares += _tf_idf(tokens, item, slot, frequencies, sampled) ** 2
    return math.sqrt(squares)


def _basket_content(tokens: ItemTokens, basket: Rows) -> _Content:
    frequencies, sampled = _count_tokens(tokens)
    keys, places = np.unique(tokens.key[basket].ravel(), return_inverse=True)
    unit_weights = _unit_weights(tokens, basket, frequencies, sampled)
    weights = np.bincount(places, unit_weights.ravel(), len(keys)) / len(basket)
    in_basket = np.zeros(_BUCKETS, bool)
    in_basket[keys % _BUCKETS] = True
    return _Content(keys, weights.astype(np.float32), in_basket, frequencies, sampled)


@kernel
def _count_tokens(tokens: ItemTokens) -> tuple[Array, int]:
    """The sample is the first items, so that adding others to a large catalogue changes no score."""
    frequencies = np.zeros(_BUCKETS, np.uint16)
    sampled = 0
    for keys in tokens.key[:_SAMPLE]:
        has_tokens = False
        for key in keys:
            if key:
                frequencies[key % _BUCKETS] += 1
                has_tokens = True
        sampled += has_tokens
    return frequencies, sampled


@kernel
def _unit_weights(tokens: ItemTokens, items: Rows, frequencies: Array, sampled: int) -> Floats:
    weights = np.zeros((len(items), tokens.key.shape[1]), np.float32)
    for place, item in enumerate(items):
        length = _length(tokens, item, frequencies, sampled)
        for slot, key in enumerate(tokens.key[item]):
            if key:
                weights[place, slot] = _tf_idf(tokens, item, slot, frequencies, sampled) / length
    return weights


@kernel
def _content_cosines(tokens: ItemTokens, content: _Content, items: Rows) -> Floats:
    cosines = np.zeros(len(items), np.float32)
    for place, item in enumerate(items):
        product = 0.0
        for slot, key in enumerate(tokens.key[item]):
            if key and content.in_basket[key % _BUCKETS]:
                found = min(np.searchsorted(content.keys, key), len(content.keys) - 1)
                if content.keys[found] == key:
                    weight = _tf_idf(tokens, item, slot, content.frequencies, content.sampled)
                    product += weight * content.weights[found]
        if product:
            cosines[place] = product / _length(tokens, item, content.frequencies, content.sampled)
    return cosines
