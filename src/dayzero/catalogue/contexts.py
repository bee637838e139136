"""Tokens for the context of events and queries. Contexts repeat and encoding has a fixed cost, so they are cached."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from dayzero.base.log import Tokens
from dayzero.data.events import CONTEXT, context_table
from dayzero.data.features import Features
from dayzero.data.options import DataOptions
from dayzero.data.roles import plain
from dayzero.errors import InputError

_KEPT = 4096


class Contexts:
    def __init__(self, features: Features, options: DataOptions) -> None:
        self._features, self._options = features, options
        self._kept: dict[object, Tokens] = {}

    def of_rows(self, frame: pl.DataFrame, name: str) -> Tokens:
        if not self._features.columns:
            return Tokens.blank(len(frame))
        table = context_table(frame, name, self._options)
        if not (table.frame.width and 0 < len(frame) <= _KEPT):
            return self._features.encode(table)
        hashes, first, places = np.unique(table.frame.hash_rows().to_numpy(), return_index=True, return_inverse=True)
        schema = repr(table.frame.schema)
        keys = [(schema, each) for each in hashes.tolist()]
        found = [tokens for tokens in map(self._kept.get, keys) if tokens is not None]
        if len(found) == len(keys):
            return Tokens(*map(np.concatenate, zip(*found, strict=True))).take(places)
        tokens = self._features.encode(table)
        self._keep({key: tokens.take(row) for key, row in zip(keys, first[:, None], strict=True)})
        return tokens

    def of_query(self, context: Mapping[str, Any]) -> Tokens:
        key = repr(context)
        if (tokens := self._kept.get(key)) is None:
            row = {CONTEXT + name: [value] for name, value in context.items()} | {"row": [1]}
            self.check_names(context)
            tokens = self.of_rows(pl.DataFrame(row, strict=False), "context")
            self._keep({key: tokens})
        return tokens

    def check_names(self, context: Mapping[str, Any]) -> None:
        known = self._options.context
        if unknown := [name for name in context if plain(name) not in map(plain, known)]:
            raise InputError(f'"{unknown[0]}" is not a context of this model. It has: {", ".join(known) or "none"}.')

    def _keep(self, entries: dict[object, Tokens]) -> None:
        if len(self._kept) > _KEPT:
            self._kept = {}
        self._kept.update(entries)

    def __deepcopy__(self, memo: object) -> "Contexts":
        return Contexts(self._features, self._options)
