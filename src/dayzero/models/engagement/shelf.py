"""Episodes in a folder: for logs too large for memory, for Ray's workers, and for a machine with only PyTorch.

A user's rows go to one block, so that a batch still shares its histories. A row holds its signals as float16, and
only those items of its history that the user's previous row lacked.
"""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from dayzero.base.arrays import Array, Rows, as_bytes
from dayzero.base.hash_rng import scramble
from dayzero.base.kernels import kernel
from dayzero.models.engagement.episodes import SCALE_SAMPLE, Block, TrainingSet
from dayzero.models.engagement.network.design import NetworkConfig, Sizes
from dayzero.models.engagement.state.tables import StateFeatures
from dayzero.models.neural.bags import Bag
from dayzero.models.neural.scaler import FeatureScaler
from dayzero.models.neural.schedule import LazyBlock
from dayzero.runtime.checkpoints import damaged

BLOCK_ROWS = 2**18
_RUNS_PER_BLOCK = 64  # a user moves to another block after each run, so that none can fill one
_FILES = ("rows", "history")


class Shape(NamedTuple):
    """The widths of a row's parts."""

    history: int
    user_signals: int
    pair_signals: int
    context: int

    def record(self) -> np.dtype[Any]:
        return np.dtype(
            [
                *((name, np.int32) for name in ("user", "item", "previous")),
                *((name, np.float32) for name in ("label", "offset")),
                ("fresh", np.uint16, (2,)),
                ("context_index", np.int32, (self.context,)),
                ("context_weight", np.float32, (self.context,)),
                ("user_signals", np.float16, (self.user_signals,)),
                ("pair_signals", np.float16, (self.pair_signals,)),
            ]
        )


class _Trail(NamedTuple):
    """What has been written so far."""

    sizes: Array
    """[blocks, 2]: rows, and items of history."""
    rows: Rows
    """For each user: how many rows, and the block, position and history of the last."""
    block: Rows
    position: Rows
    history: Rows


class ShelfWriter:
    """Takes `rows` rows in time order, of which the first `older` come before the validation period."""

    def __init__(self, folder: Path, shape: Shape, rows: int, older: int, users: int, workers: int) -> None:
        self._folder, self._shape, self._older = folder, shape, older
        before, after = (-(-size // (BLOCK_ROWS * workers)) * workers for size in (older, rows - older))
        self._blocks, (written, block, position) = (before, after), np.zeros((3, users), np.int32)
        history = np.zeros((users, 2, shape.history), np.int32)
        self._trail = _Trail(np.zeros((before + after, 2), np.int64), written, block, position, history)
        self._stride = max(rows // SCALE_SAMPLE, 1)
        self._samples = [np.zeros((-(-rows // self._stride), width), np.float32) for width in shape[1:3]]
        self._rows, self._pool = rows, ThreadPoolExecutor(1)
        self._writing = self._pool.submit(lambda: None)

    def bytes_left(self) -> int:
        """About how much is still to be written."""
        left = self._rows - int(self._trail.sizes[:, 0].sum())
        return left * (self._shape.record().itemsize + 8) + 2 * self._trail.history.nbytes

    def __enter__(self) -> None:
        self._folder.mkdir(exist_ok=True)

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def check(self) -> None:
        """Refuse a checkpoint whose blocks were cut off or deleted."""
        for (number, kind), size in np.ndenumerate(self._trail.sizes * [self._shape.record().itemsize, 4]):
            path = _path(self._folder, number, kind)
            if size > (path.stat().st_size if path.exists() else 0):
                raise damaged(path)

    def add(self, block: Block) -> None:
        """The block is written on another thread, while the next is made."""
        self._writing.result()
        self._writing = self._pool.submit(self._write, block)

    def _write(self, block: Block) -> None:
        trail, reading, before = self._trail, block.reading, self._trail.sizes.copy()
        start = int(before[:, 0].sum())
        for sample, signals in zip(self._samples, reading[1:], strict=True):
            taken = signals[-start % self._stride :: self._stride]
            sample[-(-start // self._stride) :][: len(taken)] = taken
        run = BLOCK_ROWS // _RUNS_PER_BLOCK
        home, previous, fresh = _place(trail, block.user, reading.history, self._older - start, self._blocks, run)
        records = np.empty(len(home), self._shape.record())
        columns = block.user, block.item, previous, block.label, block.offset, fresh, *block.context, *reading[1:]
        for name, column in zip(records.dtype.names or (), columns, strict=True):
            records[name] = column
        order = np.argsort(home, kind="stable")
        for kind, whole in enumerate((records.take(order), _fresh_items(reading.history, fresh, order))):
            for number, part in enumerate(np.split(whole, (trail.sizes - before)[:-1, kind].cumsum())):
                with _path(self._folder, number, kind).open("ab") as file:
                    file.truncate(before[number, kind] * whole.itemsize)  # what a killed fit wrote after its checkpoint
                    file.write(as_bytes(part))

    def arrays(self) -> list[Array]:
        """For a checkpoint. The blocks that they describe are made durable first."""
        self._writing.result()
        for path in self._folder.glob("block-*"):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        return [*self._trail, *self._samples]

    def finish(self, design: NetworkConfig, items: Bag, users: Bag) -> None:
        self._writing.result()
        user_scale, pair_scale = (np.stack(FeatureScaler.fit(sample)) for sample in self._samples)
        np.savez(
            self._folder / "tables.npz",
            sizes=self._trail.sizes,
            user_scale=user_scale,
            pair_scale=pair_scale,
            item_index=items.index,
            item_weight=items.weight,
            user_index=users.index,
            user_weight=users.weight,
        )
        metadata = {"shape": self._shape, "older": self._blocks[0], "name": design.name, "sizes": design.sizes}
        metadata |= {"settings": design.settings.model_dump(mode="json"), "likes_only": design.likes_only}
        (self._folder / "shelf.json").write_text(json.dumps(metadata))


def open_shelf(folder: Path, tokens: tuple[Bag, Bag] | None = None) -> tuple[NetworkConfig, TrainingSet]:
    """`tokens` are the items' and the users', if they are in memory already."""
    metadata = json.loads((folder / "shelf.json").read_text())
    settings: Any = SimpleNamespace(**metadata["settings"])  # already checked, and so pydantic is not needed
    with np.load(folder / "tables.npz") as tables:
        items, users = tokens or (Bag(tables[f"{role}_index"], tables[f"{role}_weight"]) for role in ("item", "user"))
        sizes, scales = tables["sizes"], (FeatureScaler(*tables["user_scale"]), FeatureScaler(*tables["pair_scale"]))
    shape, cut = Shape(*metadata["shape"]), metadata["older"]
    blocks = [LazyBlock(int(size[0]), partial(_load, folder, number, shape, size)) for number, size in enumerate(sizes)]
    older, latest = ([block for block in part if block.rows] for part in (blocks[:cut], blocks[cut:]))
    episodes = TrainingSet(older, latest, items, users, scales)
    return NetworkConfig(metadata["name"], settings, Sizes(*metadata["sizes"]), metadata["likes_only"]), episodes


def _path(folder: Path, number: int, kind: int) -> Path:
    return folder / f"block-{number}.{_FILES[kind]}"


def _load(folder: Path, number: int, shape: Shape, size: Array) -> Block:
    records = np.memmap(_path(folder, number, 0), shape.record(), "r", shape=size[0])
    user, item, previous, label, offset, fresh, *context, user_signals, pair_signals = (
        np.array(records[name], order="C") for name in records.dtype.names or ()
    )
    history = _histories(previous, fresh, np.fromfile(_path(folder, number, 1), np.int32, size[1]), shape.history)
    return Block(user, item, Bag(*context), StateFeatures(history, user_signals, pair_signals), label, offset)


@kernel
def _place(
    trail: _Trail, users: Rows, history: Rows, older: int, blocks: tuple[int, int], run: int
) -> tuple[Rows, Rows, Array]:
    """Each row's block, the position there of its user's previous row, and how many items lead each class anew."""
    homes, previous = np.empty(len(users), np.int32), np.empty(len(users), np.int32)
    fresh, k = np.empty((len(users), 2), np.uint16), history.shape[2]
    for row, user in enumerate(users):
        draw = scramble(user, trail.rows[user] // run)
        home = draw % blocks[0] if row < older else blocks[0] + draw % blocks[1]
        follows = trail.rows[user] > 0 and trail.block[user] == home
        for label in range(2):
            now, last = history[row, label], trail.history[user, label]
            if not follows:
                last[:] = 0
            new = same = 0
            while new + same < k:
                new, same = (new, same + 1) if now[new + same] == last[same] else (new + 1, 0)
            for slot in range(k):
                last[slot] = now[slot]
            fresh[row, label] = new
            trail.sizes[home, 1] += new
        homes[row], previous[row] = home, trail.position[user] if follows else -1
        trail.block[user], trail.position[user] = home, trail.sizes[home, 0]
        trail.rows[user] += 1
        trail.sizes[home, 0] += 1
    return homes, previous, fresh


@kernel
def _fresh_items(history: Rows, fresh: Array, order: Array) -> Rows:
    items, size = np.empty(fresh.sum(), np.int32), 0
    for row in order:
        for label in range(2):
            for slot in range(fresh[row, label]):
                items[size] = history[row, label, slot]
                size += 1
    return items


@kernel
def _histories(previous: Rows, fresh: Array, items: Rows, k: int) -> Rows:
    history, size = np.zeros((len(previous), 2, k), np.int32), 0
    for row in range(len(previous)):
        for label in range(2):
            new = int(fresh[row, label])
            for slot in range(new):
                history[row, label, slot] = items[size + slot]
            for slot in range(new, k if previous[row] >= 0 else 0):
                history[row, label, slot] = history[previous[row], label, slot - new]
            size += new
    return history
