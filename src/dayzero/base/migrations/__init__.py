"""Bring the contents of an older model file up to date. No other code knows what an older file looks like."""

from dayzero.base.arrays import Packed
from dayzero.base.migrations import bundle

MIGRATIONS = {1: bundle.from_format_1}
"""Each turns the contents of a file of that format into those of the next."""

FORMAT = max(MIGRATIONS) + 1


def upgrade(contents: Packed, version: int) -> Packed:
    """The contents of a file of this format version, as the current format would hold them."""
    for step in range(version, FORMAT):
        contents = MIGRATIONS[step](*contents)
    return contents
