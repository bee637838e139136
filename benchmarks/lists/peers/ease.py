"""EASE (Steck 2019), frozen at the cut and given fresh histories. Popularity serves users whom it knows nothing of."""

import itertools

import numpy as np
import polars as pl
from scipy import linalg, sparse

from benchmarks.lists.peers import Tuned, best_columns
from benchmarks.lists.peers.counts import tuned_counts
from benchmarks.lists.tasks import Lists, Task

RECENT_SHARES = (1.0, 0.25)  # of the training rows
PENALTIES = (30.0, 300.0, 3000.0)
HISTORY_DECAYS = (0.0, 0.5, 1.0)
_MOST_ITEMS = 4000  # the most popular, as the cost is cubic in items


class _Ease:
    def __init__(self, task: Task, recent_share: float) -> None:
        self._task = task
        pairs = task.past.tail(int(recent_share * len(task.past))).select("user", "item").unique()
        popular = pairs["item"].value_counts().sort("count", "item", descending=True)
        self._names = popular["item"].head(_MOST_ITEMS).to_list()
        numbers = {name: number for number, name in enumerate(self._names)}
        pairs = pairs.filter(pl.col("item").is_in(self._names))
        users = pairs["user"].rank("dense").to_numpy() - 1
        items = pairs["item"].replace_strict(numbers).to_numpy()
        had = sparse.csr_array((np.ones(len(pairs), np.float32), (users, items)))
        self._gram = (had.T @ had).toarray()

        # For each query and item: how many events ago the user last had it, or infinity.
        self._ago = np.full((len(task.queries), len(numbers)), np.inf, np.float32)
        for query, history in enumerate(task.histories()):
            ago = {numbers[item]: len(history) - at for at, item in enumerate(history) if item in numbers}
            self._ago[query, list(ago)] = list(ago.values())

    def weights(self, penalty: float) -> np.ndarray:
        precision = linalg.inv(self._gram + penalty * np.eye(len(self._gram), dtype=np.float32))
        weights = -precision / precision.diagonal()
        np.fill_diagonal(weights, 0)
        return weights

    def lists(self, weights: np.ndarray, history_decay: float) -> Lists:
        had = np.isfinite(self._ago)
        scores = sparse.csr_array(had * self._ago**-history_decay) @ weights
        if not self._task.repeats:
            scores[had] = -np.inf
        best = best_columns(scores)
        return [[self._names[item] for item in found if own[item] > 0] for found, own in zip(best, scores, strict=True)]


def tuned(task: Task) -> Tuned:
    counts = tuned_counts(task)
    validation = task.validation
    models = {share: _Ease(validation, share) for share in RECENT_SHARES}
    ndcgs = {}
    for share, penalty in itertools.product(RECENT_SHARES, PENALTIES):
        weights = models[share].weights(penalty)
        for decay in HISTORY_DECAYS:
            lists = counts.filled(models[share].lists(weights, decay), validation)
            ndcgs[share, penalty, decay] = validation.ndcg(lists)

    share, penalty, decay = max(ndcgs, key=ndcgs.get)
    model = _Ease(task, share)
    lists = counts.filled(model.lists(model.weights(penalty), decay), task)
    return Tuned({"recent_share": share, "penalty": penalty, "history_decay": decay}, lists)
