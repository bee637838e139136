"""Turn item, user and context columns into tokens. Fitted on training rows only, and saved with the model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from dayzero.base.arrays import Array, Arrays, Metadata, Packed, Rows
from dayzero.base.kernels import kernel
from dayzero.base.log import Tokens
from dayzero.base.search import last_not_above
from dayzero.data.cells import Cells, CellsByColumn, read_cells, without_bad_cells
from dayzero.data.columns import Column
from dayzero.data.kinds import is_unusable, kinds_of
from dayzero.data.options import DataOptions, Kind
from dayzero.data.roles import chosen_kind, parents, plain
from dayzero.data.tables import Table
from dayzero.data.text_encoder import TextEncoder
from dayzero.data.tokens import as_prose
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
        cells = {name: read_cells(table, name, kind) for name, kind in kinds.items() if name not in unused}
        columns = [Column.fit(name, kinds[name], cells[name]) for name in cells]
        rows = len(table.numbers)
        encoder = None
        if text_encoder:
            if "text" not in kinds.values():
                raise InputError(f"--text-encoder needs a text column, and {table.name} has none.")
            encoder = TextEncoder.pinned(text_encoder, device)
            cells[_ENCODED_TEXT] = _encoded_text(columns, cells, rows, encoder)
            columns.append(Column.fit(_ENCODED_TEXT, "vector", cells[_ENCODED_TEXT]))
        key, weight = _encode(columns, cells, rows)
        features = cls(columns, _commonest(key), encoder, unused)
        return features, features._indexed(key, weight)

    def kinds(self) -> dict[str, Kind]:
        return {column.name: column.kind for column in self.columns}

    def slots(self) -> list[Kind]:
        """The kind of each token slot."""
        return [column.kind for column in self.columns for _ in range(column.width)]

    def load_encoder(self) -> None:
        """Load the text encoder, if there is one, so that its absence shows now and not at the first item."""
        if self.text_encoder:
            self.text_encoder.load()

    def read(self, table: Table) -> CellsByColumn:
        """The table's feature columns. A cell that does not suit its feature is refused, unless it is lenient."""
        if table.lenient:
            table = self.readable(table)
        else:
            self._refuse_objects(table)
        return {
            column.name: read_cells(table, name, column.kind, column.length)
            for column in self.columns
            if (name := table.named(column.name))
        }

    def tokens(self, cells: CellsByColumn, rows: int) -> Tokens:
        """An absent column counts as a column of missing values."""
        if not (self.columns and rows):
            return Tokens.blank(rows, len(self.slots()))
        if self.text_encoder:
            cells = cells | {_ENCODED_TEXT: _encoded_text(self.columns, cells, rows, self.text_encoder)}
        return self._indexed(*_encode(self.columns, cells, rows))

    def encode(self, table: Table) -> Tokens:
        return self.tokens(self.read(table), len(table.numbers))

    def readable(self, table: Table) -> Table:
        """With the cells that `read` would refuse made missing."""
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

    def _indexed(self, key: Array, weight: Array) -> Tokens:
        return Tokens(key, _positions(self.vocabulary, key), weight)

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


def _encode(columns: list[Column], cells: CellsByColumn, rows: int) -> tuple[Array, Array]:
    keys = [np.zeros((rows, 0), np.uint32)]
    weights = [np.zeros((rows, 0), np.float32)]
    for column in columns:
        keys.append(np.zeros((rows, column.width), np.uint32))
        weights.append(np.zeros((rows, column.width), np.float32))
        column.encode(cells[column.name] if column.name in cells else column.missing(rows), keys[-1], weights[-1])
    return np.concatenate(keys, axis=1), np.concatenate(weights, axis=1)


def _encoded_text(columns: list[Column], cells: CellsByColumn, rows: int, encoder: TextEncoder) -> Cells:
    """A vector for each row's texts together."""
    given = [cells[column.name] for column in columns if column.kind == "text" and column.name in cells]
    texts = [". ".join(as_prose(cell) for cell in row if cell is not None) for row in zip(*given, strict=True)]
    encoded = encoder.encode(pl.Series(texts or [""] * rows, dtype=pl.String)).alias(_ENCODED_TEXT)
    table = Table(encoded.to_frame(), "the text encoder", pl.int_range(rows, eager=True), DataOptions())
    return read_cells(table, _ENCODED_TEXT, "vector", columns[-1].length)


@kernel
def _positions(vocabulary: Array, key: Array) -> Rows:
    """Where each key is in the sorted vocabulary, or 0."""
    index = np.zeros(key.shape, np.int32)
    for row in range(key.shape[0]):
        for slot in range(key.shape[1]):
            if key[row, slot]:
                place = last_not_above(vocabulary, key[row, slot])
                index[row, slot] = place if vocabulary[place] == key[row, slot] else 0
    return index


def _commonest(key: Array) -> Array:
    """A token that only one row has could only be memorised, so it gets no weights."""
    distinct, counts = np.unique(key[key != 0], return_counts=True)
    order = np.argsort(-counts, kind="stable")[:VOCABULARY_LIMIT]
    least = min(2, len(key) // 20)
    kept = distinct[order[counts[order] >= least]]
    return np.concatenate([np.zeros(1, np.uint32), np.sort(kept)])
