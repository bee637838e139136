"""LightGBM on fresh counts, text similarity and the raw numbers."""

import lightgbm
import numba
import numpy as np
import polars as pl
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from benchmarks.feeds.peers import features
from benchmarks.feeds.tasks import Task

SETTINGS = {
    "objective": "binary",
    "metric": "auc",
    "num_leaves": 31,
    "learning_rate": 0.08,
    "feature_fraction": 0.5,
    "min_data_in_leaf": 100,
    "lambda_l2": 10,
    "max_bin": 63,
    "verbose": -1,
}
SESSION_SECONDS = 600.0
TAGS_PER_ITEM = 4
TEXT_DIMENSIONS, KEPT_DIMENSIONS = 64, 16
PRIOR_SHOWS = 2.0


@numba.njit(cache=True)
def _counts(keys, times, labels, half_lives, prior):
    """Per half-life a log count and a smoothed rate, then the time since the first and the last event.

    They cover strictly earlier events, and are averaged over the row's `keys` [rows, slots]; 0 is no key.
    """
    size, scales = keys.max() + 1, len(half_lives)
    shows, likes = np.zeros((size, scales)), np.zeros((size, scales))
    first, last = np.full(size, np.nan), np.full(size, np.nan)
    out = np.zeros((len(times), 2 * scales + 2), np.float32)
    done = 0
    for row, now in enumerate(times):
        while times[done] < now:
            for key in keys[done]:
                if np.isnan(first[key]):
                    first[key] = last[key] = times[done]
                for scale in range(scales):
                    decay = 0.5 ** ((times[done] - last[key]) / half_lives[scale])
                    shows[key, scale] = shows[key, scale] * decay + 1
                    likes[key, scale] = likes[key, scale] * decay + labels[done]
                last[key] = times[done]
            done += 1
        found = 0
        for key in keys[row]:
            if key == 0 or np.isnan(first[key]):
                continue
            found += 1
            for scale in range(scales):
                decay = 0.5 ** ((now - last[key]) / half_lives[scale])
                shown, liked = shows[key, scale] * decay, likes[key, scale] * decay
                out[row, 2 * scale] += np.log1p(shown)
                out[row, 2 * scale + 1] += (liked + PRIOR_SHOWS * prior) / (shown + PRIOR_SHOWS) - prior
            out[row, -2] += now - first[key]
            out[row, -1] += now - last[key]
        if found:
            out[row] /= found
        else:
            out[row, -2:] = np.nan
    return out


@numba.njit(cache=True, fastmath=True)
def _similarities(users, items, times, labels, vectors):
    """The item's cosine to the user's mean skipped and mean liked vector so far, and their difference."""
    sums = np.zeros((users.max() + 1, 2, vectors.shape[1]), np.float32)
    out = np.zeros((len(times), 3), np.float32)
    done = 0
    for row, now in enumerate(times):
        while times[done] < now:
            sums[users[done], labels[done]] += vectors[items[done]]
            done += 1
        for label in range(2):
            total = sums[users[row], label]
            out[row, label] = total @ vectors[items[row]] / np.sqrt(total @ total + 1e-9)
        out[row, 2] = out[row, 1] - out[row, 0]
    return out


def _text_vectors(items: pl.DataFrame) -> np.ndarray:
    """Unit TF-IDF/SVD vectors of the items' words and attributes."""
    weights = TfidfVectorizer(analyzer=list, min_df=2).fit_transform(features.tokens(items).to_list())
    svd = TruncatedSVD(min(TEXT_DIMENSIONS, weights.shape[1] - 1), random_state=0)
    return np.ascontiguousarray(normalize(svd.fit_transform(weights)), np.float32)


def _groups(table: pl.DataFrame) -> list[np.ndarray]:
    """Keys [rows, slots] for each category and tags column."""
    names = features.columns(table, "category", "tags")
    return [features.padded_codes(features.attributes(table.select(name)), TAGS_PER_ITEM) for name in names]


def _by_user(users: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """A key for each pair of user and key."""
    pairs = np.where(keys > 0, users[:, None] * (keys.max() + 1) + keys, 0)
    codes = pl.Series(np.append(pairs, 0)).rank("dense").to_numpy()[:-1] - 1
    return codes.reshape(keys.shape).astype(np.int64)


def _numbers(table: pl.DataFrame) -> np.ndarray:
    numbers = table.select(features.columns(table, "number")).cast(pl.Float32)
    return numbers.to_numpy() if numbers.width else np.empty((len(table), 0), np.float32)


def matrix(task: Task) -> np.ndarray:
    """The features of every event, from strictly earlier events only."""
    (user_table, users), (item_table, items) = (features.side_table(task, key) for key in ("user", "item"))
    context = task.events.select("user", *task.context)
    times = task.events["time"].dt.epoch("ms").to_numpy() / 1000
    labels = task.events["label"].to_numpy().astype(np.int64)
    half_lives = (times[task.test_start - 1] - times[0]) * np.array([np.inf, 1 / 30, 1 / 1000])
    prior = labels[: task.validate_start].mean()
    groups = [keys[items] for keys in _groups(item_table)] + _groups(context)
    counted = [items[:, None] + 1, *groups, *(_by_user(users, keys) for keys in groups)]
    vectors = _text_vectors(item_table)
    parts = [
        _counts(users[:, None] + 1, times, labels, np.append(half_lives, SESSION_SECONDS), prior),
        *(_counts(keys, times, labels, half_lives, prior) for keys in counted),
        _similarities(users, items, times, labels, vectors),
        vectors[items, :KEPT_DIMENSIONS],
        _numbers(item_table)[items],
        _numbers(user_table)[users],
        _numbers(context),
        *(keys[users, :1] for keys in _groups(user_table)),
    ]
    return np.hstack(parts, dtype=np.float32)


def stopped_early(task: Task, rows: np.ndarray, threads: int = 1) -> lightgbm.Booster:
    """Trees fitted before the validation period, and stopped on it."""
    labels, start, stop = task.events["label"].to_numpy(), task.validate_start, task.test_start
    train = lightgbm.Dataset(rows[:start], labels[:start])
    return lightgbm.train(
        SETTINGS | {"num_threads": threads},
        train,
        num_boost_round=1000,
        valid_sets=[train.create_valid(rows[start:stop], labels[start:stop])],
        callbacks=[lightgbm.early_stopping(30, verbose=False)],
    )


def predict(task: Task, threads: int = 1) -> np.ndarray:
    """From raw tables to test predictions in file order: features, early stopping, then a refit."""
    with threadpool_limits(threads):
        rows, stop = matrix(task), task.test_start
        rounds = stopped_early(task, rows, threads).best_iteration
        train = lightgbm.Dataset(rows[:stop], task.events["label"].to_numpy()[:stop])
        model = lightgbm.train(SETTINGS | {"num_threads": threads}, train, rounds)
        return model.predict(rows[stop:], num_threads=threads)
