"""Find a user's best items in a catalogue that is too large to score whole.

Each item has a sketch of one byte a column: F(t), freshness, popularity and its online factors. For each query, a
linear function of the sketch is fitted to the full model's scores on a small sample. That is LWA's dot product, with
the weights that best imitate the full model for this user now. It picks a pool; the best of the pool are scored in
full; and the fit is repeated on those, where it matters. Every score that is returned is the full model's.
"""

import threading
from collections.abc import Callable

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows, grown
from dayzero.base.kernels import kernel

OfItems = Callable[[Rows], Floats]

_EXACT_UP_TO = 10_000
_SAMPLE = 256
_POOL = 16_000
_POOL_PER_RESULT = 20
_ROUND = 600
_ROUNDS = 3
_LATEST = 256  # the items added last and the items of the last events are always scored
_RENEWED = 256  # sketches redone at each query, as items age and tokens change meaning
_BUILT_AT_ONCE = 65_536
_STEPS_PER_SPREAD = 20
_SIMD_COLUMNS = 32  # a sketch fills whole registers
_RIDGE = 10
_RENEWING = threading.Lock()  # queries run side by side, and each renews some sketches


def is_worth_it(allowed: Array, k: int) -> bool:
    """Whether a search would cost less than scoring every allowed item."""
    return bool(np.count_nonzero(allowed) > _EXACT_UP_TO + _POOL_PER_RESULT * k)


class Shortlist:
    """A cache: it is built at the first large query and is never saved."""

    def __init__(self, events: Array) -> None:
        """`events` counts each item's events so far. Items in proportion to it stand for the last events."""
        busy = np.searchsorted(np.cumsum(events), np.linspace(1, events.sum(), _LATEST))
        self._busy = busy[busy < len(events)].astype(np.int32)
        self._added = np.zeros(0, np.int32)
        self._sketch = np.zeros((0, 0), np.int8)
        self._stale = np.zeros(0, bool)
        self._centre = np.zeros(0, np.float32)
        self._scale = np.zeros(0, np.float32)
        self._built = 0
        self._cursor = 0

    def touch(self, rows: Rows, added: bool = False) -> None:
        """Note that these items have changed."""
        if self._built:
            self._stale[rows[rows < self._built]] = True
        if added:
            self._added = np.concatenate([self._added, rows])[-_LATEST:]
        else:
            self._busy = np.concatenate([self._busy, rows])[-_LATEST:]

    def search(self, allowed: Array, k: int, describe: OfItems, logits: OfItems) -> Rows:
        """k allowed rows that are very likely the best, in row order."""
        with _RENEWING:
            self._renew(len(allowed), describe)
        rows = np.unique(np.concatenate([_spaced(allowed, _SAMPLE), self._added, self._busy]))
        rows = rows[allowed[rows]]
        scores = logits(rows)

        pool = self._pool(self._imitate(rows, scores), allowed, _POOL + _POOL_PER_RESULT * k)
        pool = pool[~np.isin(pool, rows, kind="table")]
        sketch = self._sketch.take(pool, axis=0)
        scored = np.zeros(len(pool), bool)
        size = _ROUND + 2 * k
        for number in range(_ROUNDS if len(pool) else 0):
            guess = _guess(sketch, self._imitate(rows, scores))
            guess[scored] = -np.inf
            chosen = np.argpartition(-guess, min(size, len(pool) - 1))[:size]
            if number == 0:  # a spread of the pool teaches the next fit more than its top alone would
                chosen = np.union1d(chosen[::2], np.arange(0, len(pool), _POOL // _SAMPLE))
            chosen = chosen[~scored[chosen]]
            scored[chosen] = True
            rows = np.concatenate([rows, pool[chosen]])
            scores = np.concatenate([scores, logits(pool[chosen])])
        best = np.lexsort((rows, -scores))[:k]
        return np.sort(rows[best])

    def _renew(self, items: int, describe: OfItems) -> None:
        if items > 2 * self._built:  # the scales no longer suit the catalogue
            self._start_again(describe(np.arange(0, items, max(items // 5000, 1), dtype=np.int32)))
        self._sketch = grown(self._sketch, items)
        self._stale = grown(self._stale, items)
        self._stale[self._built : items] = True
        self._stale[self._cursor : min(self._cursor + _RENEWED, items)] = True
        self._built = items
        self._cursor = (self._cursor + _RENEWED) % items

        stale = np.flatnonzero(self._stale).astype(np.int32)
        for rows in np.array_split(stale, len(stale) // _BUILT_AT_ONCE + 1):
            steps = np.rint((describe(rows) - self._centre) * self._scale)
            self._sketch[rows, : len(self._scale)] = steps.clip(-127, 127)
        self._stale[stale] = False

    def _start_again(self, sample: Floats) -> None:
        self._centre = sample.mean(axis=0)
        furthest = np.abs(sample - self._centre).max(axis=0)
        step = np.maximum(sample.std(axis=0) / _STEPS_PER_SPREAD, furthest / 100)
        self._scale = 1 / np.maximum(step, np.float32(1e-3))
        columns = sample.shape[1]
        self._sketch = np.zeros((0, columns + -columns % _SIMD_COLUMNS), np.int8)
        self._built = 0

    def _imitate(self, rows: Rows, scores: Floats) -> Floats:
        """Ridge regression of the scores on the sketch, caring most about the high ones."""
        temperature = 2 * scores.std() + np.float32(1e-6)
        care = np.exp((scores - scores.max()) / temperature)[:, None]
        sketch = self._sketch[rows].astype(np.float32)
        sketch -= (care * sketch).sum(axis=0) / care.sum()
        weighted = care * sketch
        gram = (weighted.T @ sketch).astype(np.float64) + _RIDGE * np.eye(sketch.shape[1])
        return np.linalg.solve(gram, weighted.T @ (scores - scores.mean())).astype(np.float32)

    def _pool(self, weights: Floats, allowed: Array, size: int) -> Rows:
        """About `size` allowed rows with the highest guesses."""
        sample = _guess(self._sketch.take(_spaced(allowed, 4000), axis=0), weights)
        threshold = np.quantile(sample, max(1 - size / np.count_nonzero(allowed), 0))
        # Whole numbers make the scan several times faster.
        unit = np.abs(weights).max() / 30_000 + 1e-30
        whole_weights = np.rint(weights / unit).astype(np.int16)
        rows, guesses = _scan(self._sketch, whole_weights, allowed, int(threshold / unit) - 128)
        if len(rows) <= 2 * size:
            return rows
        return np.sort(rows[np.argpartition(-guesses, size)[:size]])


def _spaced(allowed: Array, count: int) -> Rows:
    """About `count` allowed rows, evenly spread."""
    stride = int(np.count_nonzero(allowed)) // count | 1
    rows = np.flatnonzero(allowed[::stride]) * stride
    if len(rows) <= count // 2:  # the stride is in step with the filter
        rows = np.flatnonzero(allowed)[::stride]
    return rows.astype(np.int32)


@kernel
def _guess(sketch: Array, weights: Floats) -> Floats:
    out = np.empty(len(sketch), np.float32)
    for at in range(len(sketch)):
        total = np.float32(0)
        for column in range(sketch.shape[1]):
            total += np.float32(sketch[at, column]) * weights[column]
        out[at] = total
    return out


@kernel
def _scan(sketch: Array, weights: Array, allowed: Array, threshold: int) -> tuple[Rows, Array]:
    """The allowed rows whose guess reaches the threshold, and those guesses."""
    rows = np.empty(len(allowed), np.int32)
    guesses = np.empty(len(allowed), np.int32)
    size = 0
    for row in range(len(allowed)):
        total = np.int32(0)
        for column in range(sketch.shape[1]):
            total = np.int32(total + np.int32(sketch[row, column]) * np.int32(weights[column]))
        if total >= threshold and allowed[row]:
            rows[size] = row
            guesses[size] = total
            size += 1
    return rows[:size], guesses[:size]
