"""Migrations of the section of a model file that holds the catalogue."""

from dayzero.base.arrays import Arrays, Metadata, Packed


def from_format_1(metadata: Metadata, arrays: Arrays, newest: int) -> Packed:
    return metadata, arrays
