"""Turn item, user and context columns into tokens. Fitted on training rows only, and saved with the model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Arrays, Metadata, Packed
from dayzero.base.log import Tokens
from dayzero.data import values
from dayzero.data.columns import Column, check_cells, without_bad_cells
from dayzero.data.kinds import is_unusable, kinds_of
from dayzero.data.options import Kind
from dayzero.data.roles import chosen_kind, parents, plain
from dayzero.data.tables import Table
from dayzero.data.text_encoder import TextEncoder
from dayzero.errors import InputError

VOCABULARY_LIMIT = 50_000
_ENCODED_TEXT = "(encoded text)"


@dataclass(frozen=True)
class Features:
    columns: list[Column]
    vocabulary: Array
    """Sorted keys of the commonest training tokens, after a 0 that stands for all others."""
    text_encoder: TextEncoder | None = None
    unused: dict[str, str] = field(default_factory=dict)
    """Why each other training column gives no feature. For the summary, and not saved."""

    @classmethod
    def fit(cls, table: Table, text_encoder: str | None = None, device: str = "auto") -> tuple[Self, Tokens]:
        """The features of a table's columns, and the table's own tokens."""
        kinds = kinds_of(table)
        unused = {name: _why_unused(table, name) for name, kind in kinds.items() if kind == "ignore"}
        if table.lenient:
            table = readable(table, kinds)
        columns = [Column.fit(table, name, kind) for name, kind in kinds.items() if name not in unused]
        encoder = None
        if text_encoder:
            if "text" not in kinds.values():
                raise InputError(f"--text-encoder needs a text column, and {table.name} has none.")
            encoder = TextEncoder.pinned(text_encoder, device)
            table = _with_encoded_text(table, columns, encoder)
            columns.append(Column.fit(table, _ENCODED_TEXT, "vector"))
        key, weight = _encode(table, columns)
        features = cls(columns, _commonest(key), encoder, unused)
        return features, features._tokens(key, weight)

    def kinds(self) -> dict[str, Kind]:
        return {column.name: column.kind for column in self.columns}

    def slots(self) -> list[Kind]:
        """The kind of each token slot."""
        return [column.kind for column in self.columns for _ in range(column.width)]

    def load_encoder(self) -> None:
        """Load the text encoder, if there is one, so that its absence shows now and not at the first item."""
        if self.text_encoder:
            self.text_encoder.load()

    def encode(self, table: Table) -> Tokens:
        """The tokens of each row. An absent column counts as a column of missing values."""
        if table.lenient:
            table = self.readable(table)
        else:
            self._refuse_objects(table)
        if self.text_encoder and len(table.numbers):
            table = _with_encoded_text(table, self.columns, self.text_encoder)
        return self._tokens(*_encode(table, self.columns))

    def check(self, table: Table) -> None:
        """Refuse a table that `encode` would, with less work."""
        if table.lenient:
            return
        self._refuse_objects(table)
        for column in self.columns:
            if name := table.named(column.name):
                check_cells(table, name, column.kind, column.length)

    def readable(self, table: Table) -> Table:
        """With the cells that `encode` would refuse made missing."""
        for column in self.columns:
            if name := table.named(column.name):
                table = without_bad_cells(table, name, column.kind, column.length)
        return table

    def _refuse_objects(self, table: Table) -> None:
        """An object in place of a feature's value has become parent.child columns, which nothing would read."""
        children = [name for name in table.frame.columns if "." in name]
        if not children:
            return
        absent = {plain(name): kind for name, kind in self.kinds().items() if not table.named(name)}
        objects = {parent for column in self.columns for parent in parents(column.name)}
        for child in children:
            for parent in (absent.keys() - objects) & set(parents(child)):
                problem = f"is nested too deeply to be read as {absent[parent]}."
                table.refuse(child, table.frame[child].is_not_null(), problem)

    def _tokens(self, key: Array, weight: Array) -> Tokens:
        found = np.searchsorted(self.vocabulary, key).clip(max=len(self.vocabulary) - 1)
        index = np.where(self.vocabulary[found] == key, found, 0).astype(np.int32)
        return Tokens(key, index, weight)

    def pack(self) -> Packed:
        columns = [column.pack() for column in self.columns]
        metadata: Metadata = {"columns": columns, "text_encoder": None}
        if self.text_encoder:
            metadata["text_encoder"] = self.text_encoder.name
            metadata["text_encoder_revision"] = self.text_encoder.revision
        return metadata, {"vocabulary": self.vocabulary}

    @classmethod
    def unpack(cls, metadata: Metadata, arrays: Arrays) -> Self:
        name = metadata["text_encoder"]
        return cls(
            columns=[Column.unpack(column) for column in metadata["columns"]],
            vocabulary=arrays["vocabulary"],
            text_encoder=TextEncoder(name, metadata.get("text_encoder_revision")) if name else None,
        )


def readable(table: Table, kinds: Mapping[str, Kind]) -> Table:
    """With the cells that do not suit their column's kind made missing."""
    for given, kind in kinds.items():
        if kind != "ignore" and (name := table.named(given)):
            table = without_bad_cells(table, name, kind)
    return table


def _why_unused(table: Table, name: str) -> str:
    if chosen_kind(name, table.options):
        return "ignored with --kind"
    if is_unusable(table.frame[name]):
        return "holds bytes, or lists of lists or objects"
    return "empty in the training rows"


def _encode(table: Table, columns: list[Column]) -> tuple[Array, Array]:
    key, _, weight = Tokens.blank(len(table.numbers), sum(column.width for column in columns))
    start = 0
    for column in columns if len(key) else []:
        slots = slice(start, start + column.width)
        key[:, slots], weight[:, slots] = column.encode(*_holding(table, column.name))
        start = slots.stop
    return key, weight


def _with_encoded_text(table: Table, columns: list[Column], encoder: TextEncoder) -> Table:
    held = [_holding(table, column.name) for column in columns if column.kind == "text"]
    parts = [values.as_text(source.frame[name]) for source, name in held]
    text = pl.select(pl.concat_str(parts, separator=". ", ignore_nulls=True)).to_series()
    encoded = encoder.encode(text).alias(_ENCODED_TEXT)
    return replace(table, frame=pl.DataFrame([*table.frame, encoded]))


def _holding(table: Table, name: str) -> tuple[Table, str]:
    """A table that holds the column, and the column's name there."""
    if found := table.named(name):
        return table, found
    empty = pl.repeat(None, len(table.numbers), dtype=pl.String, eager=True).alias(name)
    return replace(table, frame=empty.to_frame()), name


def _commonest(key: Array) -> Array:
    """A token that only one row has could only be memorised, so it gets no weights."""
    distinct, counts = np.unique(key[key != 0], return_counts=True)
    order = np.argsort(-counts, kind="stable")[:VOCABULARY_LIMIT]
    least = min(2, len(key) // 20)
    kept = distinct[order[counts[order] >= least]]
    return np.concatenate([np.zeros(1, np.uint32), np.sort(kept)])
