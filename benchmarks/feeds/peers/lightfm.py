"""LightFM: logistic factorization of ids, words and attributes, frozen through the test period."""

from collections.abc import Callable

import numpy as np
import polars as pl
from lightfm import LightFM
from scipy import sparse
from scipy.special import expit
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

from benchmarks.feeds.peers import features
from benchmarks.feeds.tasks import Task

COMPONENTS = 32
LEARNING_RATES = (0.05, 0.15)
MAX_EPOCHS, PATIENCE = 15, 2

Ranker = Callable[[str, list[str]], tuple[list[str], np.ndarray]]


def _bags(tokens: pl.Series) -> sparse.csr_matrix:
    """One row of unit length for each list of tokens."""
    if not tokens.list.len().sum():
        return sparse.csr_matrix((len(tokens), 0))
    return normalize(CountVectorizer(analyzer=list).fit_transform(tokens.to_list()))


def _with_ids(table: pl.DataFrame) -> sparse.csr_matrix:
    parts = [sparse.identity(len(table)), _bags(features.attributes(table)), _bags(features.words(table))]
    return sparse.hstack(parts, format="csr", dtype=np.float32)


class _Log:
    """A task as LightFM's matrices. LightFM has no context, so its "user" is a user in one context."""

    def __init__(self, task: Task, threads: int) -> None:
        self.task, self.threads = task, threads
        self.user_table, users = features.side_table(task, "user")
        self.item_table, self.items = features.side_table(task, "item")
        viewers = task.events.select(pl.struct("user", *task.context).rank("dense")).to_series().to_numpy()
        _, first, self.viewers = np.unique(viewers, return_index=True, return_inverse=True)
        context = _bags(features.attributes(task.events.select("user", *task.context)[first]))
        self.user_features = _with_ids(self.user_table)
        viewer_features = sparse.hstack([self.user_features[users[first]], context], "csr", np.float32)
        self.features = {"user_features": viewer_features, "item_features": _with_ids(self.item_table)}

    def fit(self, model: LightFM, stop: int, epochs: int) -> LightFM:
        signs = self.task.events["label"].to_numpy()[:stop].astype(np.float32) * 2 - 1
        shape = (self.viewers.max() + 1, len(self.item_table))
        interactions = sparse.coo_matrix((signs, (self.viewers[:stop], self.items[:stop])), shape)
        return model.fit_partial(interactions, **self.features, epochs=epochs, num_threads=self.threads)

    def predict(self, model: LightFM, rows: slice) -> np.ndarray:
        logits = model.predict(self.viewers[rows], self.items[rows], **self.features, num_threads=self.threads)
        return expit(logits)


def _model(learning_rate: float) -> LightFM:
    return LightFM(COMPONENTS, loss="logistic", learning_rate=learning_rate, random_state=0)


def _tuned(log: _Log) -> tuple[float, float, int]:
    """The best validation AUROC, with its learning rate and number of epochs."""
    task, results = log.task, []
    for learning_rate in LEARNING_RATES:
        model, aurocs = _model(learning_rate), []
        for epoch in range(MAX_EPOCHS):
            log.fit(model, task.validate_start, epochs=1)
            predictions = log.predict(model, slice(task.validate_start, task.test_start))
            aurocs.append(roc_auc_score(task.validation["label"], predictions))
            if epoch - np.argmax(aurocs) >= PATIENCE:
                break
        results.append((max(aurocs), learning_rate, int(np.argmax(aurocs)) + 1))
    return max(results)


def _refitted(log: _Log) -> LightFM:
    _, learning_rate, epochs = _tuned(log)
    return log.fit(_model(learning_rate), log.task.test_start, epochs)


def predict(task: Task, threads: int = 1) -> np.ndarray:
    """Test predictions in file order."""
    log = _Log(task, threads)
    return log.predict(_refitted(log), slice(task.test_start, None))


def rankers(task: Task, threads: int = 1) -> tuple[Ranker, Ranker]:
    """Two ways to `rank(user_id, item_ids)`, giving ids and probabilities, best first.

    The first calls `LightFM.predict`. The second, which is faster, uses NumPy on representations summed beforehand.
    """
    log = _Log(task, threads)
    model = _refitted(log)
    log.user_features.resize(len(log.user_table), len(model.user_biases))  # no context
    user_biases, user_vectors = model.get_user_representations(log.user_features)
    item_biases, item_vectors = model.get_item_representations(log.features["item_features"])
    users, items = features.positions(log.user_table["user"]), features.positions(log.item_table["item"])

    def by_predict(user_id: str, item_ids: list[str]) -> tuple[list[str], np.ndarray]:
        rows = features.rows_of(item_ids, items).astype(np.int32)
        logits = model.predict(users[user_id], rows, log.features["item_features"], log.user_features)
        return features.best_first(item_ids, expit(logits))

    def by_hand(user_id: str, item_ids: list[str]) -> tuple[list[str], np.ndarray]:
        user, rows = users[user_id], features.rows_of(item_ids, items)
        logits = item_vectors.take(rows, axis=0) @ user_vectors[user] + item_biases[rows] + user_biases[user]
        return features.best_first(item_ids, expit(logits))

    return by_predict, by_hand
