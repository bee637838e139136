"""Tokens that near-identical texts share, such as a weekly column or a story that is posted again.

Each is a MinHash band: two texts whose words have Jaccard similarity J share a band of size r with
chance J^r. So "what this user made of the most similar items" costs a few look-ups and no search.
"""

import numpy as np

from dayzero.base.arrays import Array
from dayzero.base.hash_rng import scramble
from dayzero.base.kernels import kernel

BANDS = (2, 2, 2, 2, 4, 4, 4, 4, 10, 10)
"""The size of each band."""
TOKEN_VALUE = 0.2


@kernel
def band_keys(words: Array) -> Array:
    """Keys [n, bands] from word keys [n, width]. Both use 0 for none."""
    keys = np.zeros((len(words), len(BANDS)), np.uint32)
    for row in range(len(words)):
        present = words[row][words[row] != 0]
        for band in range(len(BANDS) if len(present) else 0):
            key = band
            for part in range(BANDS[band]):
                least = 2**32
                for word in present:
                    least = min(least, scramble(band * 64 + part, word))
                key = scramble(key, least)
            keys[row, band] = key | 1
    return keys
