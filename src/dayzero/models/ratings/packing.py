"""Nested named tuples of arrays, as JSON and a flat dictionary of arrays."""

from typing import Any, get_type_hints

import numpy as np

from dayzero.base.arrays import Array
from dayzero.models.ratings.settings import RatingSettings


def flatten(value: Any, path: str, arrays: dict[str, Array]) -> Any:
    """Put the value's arrays into `arrays`, under `path`, and return the rest."""
    if isinstance(value, np.ndarray):
        arrays[path] = value
        return None
    if isinstance(value, RatingSettings):
        return value.model_dump()
    if isinstance(value, tuple):
        fields = value._asdict()  # type: ignore[attr-defined]
        return {name: flatten(field, f"{path}/{name}", arrays) for name, field in fields.items()}
    return value


def rebuild(kind: Any, metadata: Any, path: str, arrays: dict[str, Array]) -> Any:
    """The reverse of `flatten`, given the value's type."""
    if metadata is None:
        return arrays[path]
    if kind is RatingSettings:
        return RatingSettings(**metadata)
    if isinstance(metadata, dict):
        fields = get_type_hints(kind).items()
        return kind(*(rebuild(field, metadata[name], f"{path}/{name}", arrays) for name, field in fields))
    return metadata
