"""Tokens for the context of events and queries. Those that come one at a time repeat, so they are cached."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np
import polars as pl

from dayzero.base.arrays import end_to_end
from dayzero.base.log import Tokens
from dayzero.data.events import CONTEXT, context_table
from dayzero.data.features import Features
from dayzero.data.nesting import flattened
from dayzero.data.options import DataOptions
from dayzero.data.roles import plain
from dayzero.data.tables import Table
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
        return self._features.encode(context_table(frame, name, self._options))

    def of_texts(self, texts: Sequence[str | None], read: Callable[[list[str | None]], Table]) -> Tokens:
        """For contexts that are spelled as one text each. `read` makes a table of those that are not cached."""
        if not (self._features.columns and texts):
            return self._features.tokens({}, len(texts))
        found = {text: self._cache.get(("text", text)) for text in set(texts)}
        if unread := [text for text, tokens in found.items() if tokens is None]:
            encoded = self._features.encode(read(unread))
            for row, text in enumerate(unread):
                found[text] = tokens = encoded.take(np.array([row]))
                self._remember(("text", text), tokens)
        distinct = cast(list[Tokens], list(found.values()))
        if len(texts) == 1:
            return distinct[0]
        places = {text: place for place, text in enumerate(found)}
        return end_to_end(distinct).take(np.fromiter(map(places.get, texts), np.intp, len(texts)))

    def of_query(self, context: Mapping[str, Any]) -> Tokens:
        key = ("query", repr(context))
        if (tokens := self._cache.get(key)) is None:
            try:
                cells = flattened(context, self._options)
            except ValueError as error:
                raise InputError(f"The context cannot be read: {error}") from None
            self.check_names(cells)
            columns = {CONTEXT + name: [value] for name, value in cells.items()}
            tokens = self.of_rows(pl.DataFrame(columns | {"row": [1]}, strict=False), "context")
            self._remember(key, tokens)
        return tokens

    def check_names(self, names: Iterable[str]) -> None:
        known = self._options.context
        spellings = set(map(plain, known))
        for name in names:
            if plain(name) not in spellings:
                raise InputError(f'"{name}" is not a context of this model. It has: {", ".join(known) or "none"}.')

    def _remember(self, key: tuple[str, str | None], tokens: Tokens) -> None:
        if len(self._cache) > _CACHE_SIZE:
            self._cache = {}
        if len(key[1] or "") <= _LONGEST_CACHED:
            self._cache[key] = tokens

    def __deepcopy__(self, memo: object) -> "Contexts":
        return Contexts(self._features, self._options)
