"""myFM, Surprise and a dense RBM, on the same arrays as dayzero. Each imports its library when called."""

import time

import numpy as np
from scipy import sparse

from benchmarks.ratings.tasks import Task
from dayzero.base.arrays import Array
from dayzero.base.log import Log
from dayzero.base.units import DAY
from dayzero.models.ratings.factors.priors import token_features


def myfm(task: Task, probit: bool, user_day: bool, words: bool) -> Array:
    """Bayesian timeSVD++ flipped (Rendle et al. 2019) in relation blocks: rank 10, 200 samples.

    Common tokens (genres, years) and, with `words`, the rare ones (title words) get a prior each.
    """
    from myfm import MyFMOrderedProbit, MyFMRegressor, RelationBlock

    train, test = task.train, task.test
    rated = sparse.csr_array((np.ones(len(train.user)), (train.user, train.item)), (task.users, task.items))
    tokens = token_features(task.tokens, task.vocabulary).tocsc()
    common = np.diff(tokens.indptr) > 0.005 * task.items
    by_user = [sparse.eye_array(task.users), _unit_rows(rated)]
    by_item = [sparse.eye_array(task.items), _unit_rows(rated.T), tokens[:, common]] + [tokens[:, ~common]] * words
    keys = [lambda log: log.time // DAY] + [lambda log: log.time // DAY * task.users + log.user] * user_day

    def columns(log: Log) -> list[sparse.sparray]:
        return [_one_hot(key(log), np.unique(key(train))) for key in keys]

    def joined(parts: list[sparse.sparray]) -> sparse.csr_matrix:
        return sparse.csr_matrix(sparse.hstack(parts), dtype=np.float64)

    def blocks(log: Log) -> list[RelationBlock]:
        return [RelationBlock(log.user.tolist(), joined(by_user)), RelationBlock(log.item.tolist(), joined(by_item))]

    levels, level = np.unique(train.value, return_inverse=True)
    model = (MyFMOrderedProbit if probit else MyFMRegressor)(rank=10)
    model.fit(
        joined(columns(train)),
        level if probit else train.value.astype(np.float64),
        X_rel=blocks(train),
        group_shapes=[part.shape[1] for part in columns(train) + by_user + by_item],
        n_iter=200,
        n_kept_samples=195,
    )
    asked = joined(columns(test)), blocks(test)
    return model.predict_proba(*asked) @ levels if probit else model.predict(*asked)


def _unit_rows(matrix: sparse.sparray) -> sparse.sparray:
    return sparse.diags_array(matrix.sum(axis=1).clip(1) ** -0.5) @ matrix


def _one_hot(keys: Array, known: Array) -> sparse.sparray:
    rows = np.flatnonzero(np.isin(keys, known))
    return sparse.csr_array((np.ones(len(rows)), (rows, np.searchsorted(known, keys[rows]))), (len(keys), len(known)))


def surprise(task: Task, algorithm: str) -> Array:
    """One of Surprise's algorithms with its defaults."""
    import pandas as pd
    import surprise

    train, test = task.train, task.test
    frame = pd.DataFrame({"user": train.user, "item": train.item, "rating": train.value})
    data = surprise.Dataset.load_from_df(frame, surprise.Reader(rating_scale=(train.value.min(), train.value.max())))
    options = {"verbose": False} if algorithm == "BaselineOnly" else {"random_state": 0}
    model = getattr(surprise, algorithm)(**options).fit(data.build_full_trainset())
    return np.array([model.predict(user, item).est for user, item in zip(test.user, test.item, strict=True)])


def dense_epoch(task: Task, hidden: int, batch: int = 100, most: int = 10) -> float:
    """CPU seconds for an epoch of CD-1 in a conditional RBM with dense, masked float32 batches.

    Every batch costs the same, so at most `most` are run and the time is scaled. Building them is not timed.
    """
    import torch

    torch.set_num_threads(1)
    train = task.train
    levels, level = np.unique(train.value, return_inverse=True)
    users, items = int(train.user.max()), int(train.item.max()) + 1
    weights, conditional = 0.01 * torch.randn(len(levels) * items, hidden), torch.zeros(items, hidden)
    visible_bias, hidden_bias = torch.zeros(len(levels) * items), torch.zeros(hidden)
    seconds, rate = [], 0.01
    for first in range(1, users + 1, batch)[:most]:
        inside = (train.user >= first) & (train.user < first + batch)
        data = torch.zeros(batch, len(levels), items)
        data[train.user[inside] - first, level[inside], train.item[inside]] = 1
        mask, data = data.sum(1), data.flatten(1)
        began = time.process_time()
        given = hidden_bias + mask @ conditional
        positive = torch.sigmoid(given + data @ weights)
        logits = torch.addmm(visible_bias, torch.bernoulli(positive), weights.T).view(batch, len(levels), items)
        model = logits.softmax(1).mul_(mask[:, None]).flatten(1)
        negative = torch.sigmoid(given + model @ weights)
        weights.addmm_(data.T, positive, alpha=rate).addmm_(model.T, negative, alpha=-rate)
        conditional.addmm_(mask.T, positive - negative, alpha=rate)
        visible_bias += rate * (data.sum(0) - model.sum(0))
        hidden_bias += rate * (positive - negative).mean(0)
        seconds.append(time.process_time() - began)
    return float(np.median(seconds)) * users / batch
