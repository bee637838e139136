"""DeepCTR-Torch's Deep Interest Network: attention of the candidate over the user's last likes."""

import contextlib
import copy
import io
import sys
import time
from types import SimpleNamespace

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from benchmarks.feeds.peers import features
from benchmarks.feeds.tasks import Task

# Importing deepctr_torch looks online for its latest version, through this module and nothing else in it.
sys.modules["deepctr_torch.utils"] = SimpleNamespace(check_version=lambda version: None)

from deepctr_torch.inputs import SparseFeat, VarLenSparseFeat  # noqa: E402
from deepctr_torch.models import DIN  # noqa: E402

WIDTH, HISTORY, BATCH = 32, 32, 1024
MAX_TOKENS = 32
MAX_EPOCHS = 3


def _last_likes(task: Task, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Each event's strictly earlier liked items, newest first, with 0 as padding: [events, HISTORY]."""
    moments = task.events["time"].rank("dense").to_numpy().astype(np.int64)
    origins = users * (moments.max() + 1)
    keys = origins + moments
    likes = np.flatnonzero(task.events["label"].to_numpy())
    likes = likes[np.argsort(keys[likes], kind="stable")]
    start, stop = np.searchsorted(keys[likes], [origins, keys])
    slots = stop[:, None] - 1 - np.arange(HISTORY)
    return np.where(slots >= start[:, None], items[likes][slots.clip(0)], 0)


class _Network:
    """A DIN and its inputs for every event of a task."""

    def __init__(self, task: Task, threads: int) -> None:
        torch.set_num_threads(threads)
        (user_table, users), (item_table, items) = (features.side_table(task, key) for key in ("user", "item"))
        history = _last_likes(task, users, items + 1)
        inputs = {"user": users, "item": items + 1, "hist_item": history, "likes": (history > 0).sum(axis=1)}
        liked = SparseFeat("hist_item", len(item_table) + 1, WIDTH, embedding_name="item")
        columns = [
            SparseFeat("user", len(user_table), WIDTH),
            SparseFeat("item", len(item_table) + 1, WIDTH),
            VarLenSparseFeat(liked, HISTORY, length_name="likes"),
        ]
        bags = {
            "item_tokens": (item_table, items),
            "user_tokens": (user_table, users),
            "context": (task.events.select("user", *task.context), slice(None)),
        }
        for name, (table, rows) in bags.items():
            codes = features.padded_codes(features.tokens(table), MAX_TOKENS)
            if codes.any():
                inputs[name] = codes[rows]
                columns.append(VarLenSparseFeat(SparseFeat(name, int(codes.max()) + 1, WIDTH), codes.shape[1]))
        self.inputs = {name: values.astype(np.float32) for name, values in inputs.items()}
        self.labels = task.events["label"].to_numpy().astype(np.float32)
        self.model = DIN(columns, ["item"], att_weight_normalization=True)
        self.model.compile("adam", "binary_crossentropy")

    def _rows(self, rows: slice) -> dict[str, np.ndarray]:
        return {name: values[rows] for name, values in self.inputs.items()}

    def train(self, rows: slice) -> None:
        with contextlib.redirect_stdout(io.StringIO()):  # it prints even at verbose=0
            self.model.fit(self._rows(rows), self.labels[rows], batch_size=BATCH, verbose=0)

    def predict(self, rows: slice) -> np.ndarray:
        return self.model.predict(self._rows(rows), BATCH).ravel()


def predict(task: Task, threads: int = 1) -> np.ndarray:
    """Test predictions in file order, after early stopping and one pass over the validation rows."""
    network, validation = _Network(task, threads), slice(task.validate_start, task.test_start)
    best_auroc, best_weights = -np.inf, {}
    for _ in range(MAX_EPOCHS):
        network.train(slice(task.validate_start))
        auroc = roc_auc_score(network.labels[validation], network.predict(validation))
        if auroc <= best_auroc:
            break
        best_auroc, best_weights = auroc, copy.deepcopy(network.model.state_dict())
    network.model.load_state_dict(best_weights)
    network.train(validation)
    return network.predict(slice(task.test_start, None))


def epoch(task: Task, threads: int = 1) -> tuple[int, float]:
    """The rows and CPU seconds of one training epoch: batch assembly counts, building the inputs does not."""
    network = _Network(task, threads)
    started = time.process_time()
    network.train(slice(task.validate_start))
    return task.validate_start, time.process_time() - started
