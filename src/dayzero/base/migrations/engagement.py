"""Migrations of the section of a model file that holds one of the engagement models."""

from dayzero.base.arrays import Arrays, Metadata, Packed


def from_format_1(metadata: Metadata, arrays: Arrays) -> Packed:
    return metadata, arrays
