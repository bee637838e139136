"""Tokens for the context of events and queries. Contexts repeat and encoding has a fixed cost, so they are cached."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from dayzero.base.log import Tokens
from dayzero.data.events import CONTEXT, context_table
from dayzero.data.features import Features
from dayzero.data.nesting import flattened
from dayzero.data.options import DataOptions
from dayzero.data.roles import plain
from dayzero.errors import InputError

_CACHE_SIZE = 4096
_LONGEST_CACHED = 2000  # characters


class Contexts:
    def __init__(self, features: Features, options: DataOptions) -> None:
        self._features = features
        self._options = options
        self._cache: dict[object, Tokens] = {}

    def of_rows(self, frame: pl.DataFrame, name: str) -> Tokens:
        if not self._features.columns:
            return Tokens.blank(len(frame))
        table = context_table(frame, name, self._options)
        if not table.frame.width or not 0 < len(frame) <= _CACHE_SIZE:
            return self._features.encode(table)

        hashes = table.frame.hash_rows().to_numpy()
        distinct, first_rows, places = np.unique(hashes, return_index=True, return_inverse=True)
        schema = repr(table.frame.schema)
        keys = [(schema, each) for each in distinct.tolist()]
        cached = [tokens for tokens in map(self._cache.get, keys) if tokens is not None]
        if len(cached) == len(keys):
            stacked = Tokens(*map(np.concatenate, zip(*cached, strict=True)))
            return stacked.take(places)
        tokens = self._features.encode(table)
        self._remember({key: tokens.take(row) for key, row in zip(keys, first_rows[:, None], strict=True)})
        return tokens

    def of_query(self, context: Mapping[str, Any]) -> Tokens:
        key = repr(context)
        if (tokens := self._cache.get(key)) is None:
            try:
                cells = flattened(context, self._options)
            except ValueError as error:
                raise InputError(f"The context cannot be read: {error}") from None
            self.check_names(cells)
            columns = {CONTEXT + name: [value] for name, value in cells.items()}
            tokens = self.of_rows(pl.DataFrame(columns | {"row": [1]}, strict=False), "context")
            if len(key) <= _LONGEST_CACHED:
                self._remember({key: tokens})
        return tokens

    def check_names(self, names: Iterable[str]) -> None:
        known = self._options.context
        spellings = set(map(plain, known))
        for name in names:
            if plain(name) not in spellings:
                raise InputError(f'"{name}" is not a context of this model. It has: {", ".join(known) or "none"}.')

    def _remember(self, entries: dict[object, Tokens]) -> None:
        if len(self._cache) > _CACHE_SIZE:
            self._cache = {}
        self._cache.update(entries)

    def __deepcopy__(self, memo: object) -> "Contexts":
        return Contexts(self._features, self._options)
