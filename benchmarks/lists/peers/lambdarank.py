"""LightGBM's lambdarank in place of dayzero's ranker: the same training lists, candidates and features."""

from unittest import mock

import lightgbm
import numpy as np

from benchmarks.lists import product
from benchmarks.lists.peers import Tuned
from benchmarks.lists.tasks import TOP, Lists, Task
from dayzero.models.actions import fitting
from dayzero.models.actions.examples import ABSENT
from dayzero.models.actions.ranker import Ranker

OFFSET_SHARES = (0.0, 1.0)
"""How much of the correction for sampled negatives the trees start from."""
_MOST_TREES = 300
_OPTIONS = {
    "objective": "lambdarank",
    "eval_at": [TOP],
    "learning_rate": 0.1,
    "num_leaves": 31,
    "min_data_in_leaf": 100,
    "feature_fraction": 0.5,
    "max_bin": 63,
    "num_threads": 1,
    "verbose": -1,
}


def _dataset(lists, rows: np.ndarray, offset_share: float) -> lightgbm.Dataset:
    is_present = lists.offset[rows] > ABSENT
    query, place = np.nonzero(is_present)
    query = rows[query]
    return lightgbm.Dataset(
        np.hstack([lists.user[query], lists.pairs[query, place]], dtype=np.float32),
        label=place == 0,
        group=is_present.sum(axis=1),
        init_score=offset_share * lists.offset[query, place],
    )


def _trees(lists, offset_share: float) -> lightgbm.Booster:
    """They stop by the latest tenth of the training lists."""
    rows = np.flatnonzero(lists.weight)
    older, latest = (_dataset(lists, part, offset_share) for part in np.split(rows, [len(rows) * 9 // 10]))
    return lightgbm.train(
        _OPTIONS, older, _MOST_TREES, [latest], callbacks=[lightgbm.early_stopping(20, verbose=False)]
    )


def _lists(task: Task, offset_share: float) -> Lists:
    replay_lists = fitting.replay_lists
    training_lists = []

    def keeping(*arguments):
        training_lists.append(replay_lists(*arguments))
        return training_lists[-1]

    with mock.patch.object(fitting, "replay_lists", keeping):
        recommender = product.fit(task)
    trees = _trees(training_lists.pop(), offset_share)

    def logits(_, user: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        if not len(pairs):
            return np.zeros(0, np.float32)
        columns = [each.view(np.float32).reshape(len(pairs), -1) for each in (user.repeat(len(pairs)), pairs)]
        return trees.predict(np.hstack(columns), num_threads=1).astype(np.float32)

    with mock.patch.object(Ranker, "logits", logits):
        return product.lists(task, recommender)


def tuned(task: Task) -> Tuned:
    best = max(OFFSET_SHARES, key=lambda share: task.validation.ndcg(_lists(task.validation, share)))
    return Tuned({"offset_share": best}, _lists(task, best))
