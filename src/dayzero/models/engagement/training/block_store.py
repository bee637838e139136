"""Training rows in a folder: for logs too large for memory, for Ray's workers, and for a machine with only PyTorch.

Each block is two files: its rows, with their features as float16, and the fresh items of their histories.
"""

import json
import math
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from dayzero.base.arrays import Array, as_bytes
from dayzero.models.engagement.config import ModelConfig
from dayzero.models.engagement.network.network import Scalers
from dayzero.models.engagement.state.features import StateFeatures
from dayzero.models.engagement.training import history_codec
from dayzero.models.engagement.training.training_set import TrainingRows, TrainingSet, sample_stride
from dayzero.models.neural.bags import Bag
from dayzero.models.neural.schedule import LazyBlock
from dayzero.runtime.checkpoints import damaged

BLOCK_ROWS = 2**18
_RUNS_PER_BLOCK = 64  # a user moves to another block after each run, so that none can fill one
_ITEM = np.dtype(np.int32)
_USUAL_FRESH_ITEMS = 2  # in a row
_METADATA = "blocks.json"
_TABLES = "tables.npz"


class RowWidths(NamedTuple):
    history: int
    user_features: int
    pair_features: int
    context: int

    def record(self) -> np.dtype[Any]:
        return np.dtype(
            [
                ("user", np.int32),
                ("item", np.int32),
                ("previous", np.int32),
                ("label", np.float32),
                ("offset", np.float32),
                ("fresh", np.uint16, (2,)),
                ("context_index", np.int32, (self.context,)),
                ("context_weight", np.float32, (self.context,)),
                ("user_features", np.float16, (self.user_features,)),
                ("pair_features", np.float16, (self.pair_features,)),
            ]
        )


class BlockWriter:
    """Takes `rows` rows in time order, of which the first `older` come before the validation period."""

    def __init__(self, folder: Path, widths: RowWidths, rows: int, older: int, users: int, workers: int) -> None:
        self._folder = folder
        self._widths = widths
        self._rows = rows
        self._older = older
        self._older_blocks = _blocks_for(older, workers)
        blocks = self._older_blocks + _blocks_for(rows - older, workers)
        self._written = history_codec.Written.nothing(blocks, users, widths.history)

        self._stride = sample_stride(rows)
        sampled = math.ceil(rows / self._stride)
        self._user_sample = np.zeros((sampled, widths.user_features), np.float32)
        self._pair_sample = np.zeros((sampled, widths.pair_features), np.float32)

        self._pool = ThreadPoolExecutor(1)
        self._writing = self._pool.submit(lambda: None)

    def __enter__(self) -> None:
        self._folder.mkdir(exist_ok=True)

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def bytes_left(self) -> int:
        """About how much is still to be written."""
        rows = self._rows - int(self._written.block_rows.sum())
        row_bytes = self._widths.record().itemsize + _USUAL_FRESH_ITEMS * _ITEM.itemsize
        return rows * row_bytes + 2 * self._written.last_history.nbytes

    def check(self) -> None:
        """Refuse a checkpoint whose blocks were cut off or deleted."""
        row_bytes = self._written.block_rows * self._widths.record().itemsize
        item_bytes = self._written.block_items * _ITEM.itemsize
        for ending, sizes in (("rows", row_bytes), ("history", item_bytes)):
            for block, size in enumerate(sizes):
                path = _path(self._folder, block, ending)
                if size > (path.stat().st_size if path.exists() else 0):
                    raise damaged(path)

    def add(self, rows: TrainingRows) -> None:
        """The rows are written on another thread, while the next are made."""
        self._writing.result()
        self._writing = self._pool.submit(self._write, rows)

    def _write(self, rows: TrainingRows) -> None:
        written = self._written
        rows_before = written.block_rows.copy()
        items_before = written.block_items.copy()
        start = int(rows_before.sum())
        self._sample(rows.features, start)

        history = rows.features.history
        run = BLOCK_ROWS // _RUNS_PER_BLOCK
        older = self._older - start
        placed = history_codec.place(written, rows.user, history, older, self._older_blocks, run)
        order = np.argsort(placed.block, kind="stable")
        records = _records(rows, placed, self._widths).take(order)
        self._append("rows", records, rows_before, written.block_rows)
        items = history_codec.encode(history, placed.fresh, order)
        self._append("history", items, items_before, written.block_items)

    def _sample(self, features: StateFeatures, start: int) -> None:
        """Keep the rows whose number in the whole log is a multiple of the stride."""
        first = math.ceil(start / self._stride)
        for sample, columns in ((self._user_sample, features.user), (self._pair_sample, features.pair)):
            taken = columns[-start % self._stride :: self._stride]
            sample[first : first + len(taken)] = taken

    def _append(self, ending: str, values: Array, before: Array, after: Array) -> None:
        """Share out values that are in order of block, given each block's length before and after."""
        ends = np.cumsum(after - before)
        for block, part in enumerate(np.split(values, ends[:-1])):
            with _path(self._folder, block, ending).open("ab") as file:
                # A killed fit may have written more after its checkpoint.
                file.truncate(before[block] * values.itemsize)
                file.write(as_bytes(part))

    def arrays(self) -> list[Array]:
        """For a checkpoint. The blocks that they describe are made durable first."""
        self._writing.result()
        for path in self._folder.glob("block-*"):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        return [*self._written, self._user_sample, self._pair_sample]

    def finish(self, config: ModelConfig, item_tokens: Bag, user_tokens: Bag) -> None:
        self._writing.result()
        np.savez(
            self._folder / _TABLES,
            allow_pickle=False,
            item_index=item_tokens.index,
            item_weight=item_tokens.weight,
            user_index=user_tokens.index,
            user_weight=user_tokens.weight,
            **Scalers.fit(self._user_sample, self._pair_sample).pack(),
        )
        metadata = {
            "config": config.pack(),
            "widths": self._widths._asdict(),
            "older_blocks": self._older_blocks,
            "block_rows": self._written.block_rows.tolist(),
            "block_items": self._written.block_items.tolist(),
        }
        (self._folder / _METADATA).write_text(json.dumps(metadata))


class BlockStore:
    """A folder that a `BlockWriter` has finished."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._metadata = json.loads((folder / _METADATA).read_text())
        self._widths = RowWidths(**self._metadata["widths"])

    def config(self) -> ModelConfig:
        """Its settings were checked before they were written, so pydantic is not needed."""
        return ModelConfig.unpack(self._metadata["config"], SimpleNamespace)

    def training_set(self, item_tokens: Bag | None = None, user_tokens: Bag | None = None) -> TrainingSet:
        """Tokens that are in memory already may be given, and are then not loaded again."""
        sizes = self._metadata["block_rows"]
        blocks = [LazyBlock(rows, partial(self._load, block)) for block, rows in enumerate(sizes)]
        older_blocks = self._metadata["older_blocks"]
        with np.load(self.folder / _TABLES) as tables:
            return TrainingSet(
                older=[block for block in blocks[:older_blocks] if block.rows],
                latest=[block for block in blocks[older_blocks:] if block.rows],
                item_tokens=item_tokens or Bag(tables["item_index"], tables["item_weight"]),
                user_tokens=user_tokens or Bag(tables["user_index"], tables["user_weight"]),
                scalers=Scalers.unpack(tables),
            )

    def _load(self, block: int) -> TrainingRows:
        rows = self._metadata["block_rows"][block]
        records = np.memmap(_path(self.folder, block, "rows"), self._widths.record(), "r", shape=rows)
        count = self._metadata["block_items"][block]
        items = np.fromfile(_path(self.folder, block, "history"), _ITEM, count)

        def column(name: str) -> Array:
            return np.array(records[name], order="C")

        history = history_codec.decode(column("previous"), column("fresh"), items, self._widths.history)
        return TrainingRows(
            user=column("user"),
            item=column("item"),
            context=Bag(column("context_index"), column("context_weight")),
            features=StateFeatures(history, column("user_features"), column("pair_features")),
            label=column("label"),
            offset=column("offset"),
        )


def _blocks_for(rows: int, workers: int) -> int:
    """Every worker gets as many."""
    return math.ceil(rows / (BLOCK_ROWS * workers)) * workers


def _path(folder: Path, block: int, ending: str) -> Path:
    return folder / f"block-{block}.{ending}"


def _records(rows: TrainingRows, placed: history_codec.Placement, widths: RowWidths) -> Array:
    records = np.empty(len(rows.label), widths.record())
    records["user"] = rows.user
    records["item"] = rows.item
    records["previous"] = placed.previous
    records["label"] = rows.label
    records["offset"] = rows.offset
    records["fresh"] = placed.fresh
    records["context_index"] = rows.context.index
    records["context_weight"] = rows.context.weight
    records["user_features"] = rows.features.user
    records["pair_features"] = rows.features.pair
    return records
