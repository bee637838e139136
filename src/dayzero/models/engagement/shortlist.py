"""Find a user's best items in a catalogue that is too large to score whole.

Each item has a sketch of one byte a column: F(t), freshness, popularity and its online factors. For each query, a
linear function of the sketch is fitted to the full model's scores on a small sample. That is LWA's dot product, with
the weights that best imitate the full model for this user now. It picks a pool; the best of the pool are scored in
full; and the fit is repeated on those, where it matters. Every score that is returned is the full model's.
"""

from collections.abc import Callable

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows, grown
from dayzero.base.kernels import kernel

EXACT_UP_TO = 10_000
_SAMPLE, _POOL, _ROUND, _ROUNDS = 256, 16_000, 600, 3
_LATEST = 256  # the items added last and the items of the last events are always scored
_RENEWED = 256  # sketches redone at each query, as items age and tokens change meaning
_BUILD_CHUNK = 65_536
_STEPS_PER_SPREAD = 20


class Shortlist:
    """A cache: it is built at the first large query and is never saved."""

    def __init__(self, events: Array) -> None:
        """`events` counts each item's events so far. Items in proportion to it stand for the last events."""
        self._sketch = np.zeros((0, 0), np.int8)
        self._stale = np.zeros(0, bool)
        self._added = np.zeros(0, np.int32)
        self._busy = np.searchsorted(np.cumsum(events), np.linspace(1, events.sum(), _LATEST)).astype(np.int32)
        self._busy = self._busy[self._busy < len(events)]
        self._centre = self._scale = np.zeros(0, np.float32)
        self._built = self._cursor = 0

    def touch(self, rows: Rows, added: bool = False) -> None:
        """Note that these items have changed."""
        self._stale[rows[rows < self._built]] = True
        if added:
            self._added = np.concatenate([self._added, rows])[-_LATEST:]
        else:
            self._busy = np.concatenate([self._busy, rows])[-_LATEST:]

    def search(
        self, allowed: Array, k: int, describe: Callable[[Rows], Floats], logits: Callable[[Rows], Floats]
    ) -> tuple[Rows, Floats]:
        """Allowed rows that very likely hold the best k, in row order, with their logits."""
        self._renew(len(allowed), describe)
        rows = np.unique(np.concatenate([_spaced(allowed, _SAMPLE), self._added, self._busy]))
        rows = rows[allowed[rows]]
        scores = logits(rows)
        pool = self._pool(self._imitate(rows, scores), allowed, _POOL + 20 * k)
        pool = pool[~np.isin(pool, rows, kind="table")]
        size = _ROUND + 2 * k
        sketch, scored = self._sketch.take(pool, axis=0), np.zeros(len(pool), bool)
        for number in range(_ROUNDS if len(pool) else 0):
            guess = np.where(scored, -np.inf, _guess(sketch, self._imitate(rows, scores)))
            best = np.argpartition(-guess, min(size, len(pool) - 1))[:size]
            # At first, a spread of the pool teaches the next fit more than its top alone would.
            chosen = best if number else np.union1d(best[::2], np.arange(0, len(pool), _POOL // _SAMPLE))
            chosen = chosen[~scored[chosen]]
            scored[chosen] = True
            rows, scores = (np.concatenate([rows, pool[chosen]]), np.concatenate([scores, logits(pool[chosen])]))
        order = np.argsort(rows)
        return rows[order], scores[order]

    def _renew(self, items: int, describe: Callable[[Rows], Floats]) -> None:
        if items > 2 * self._built:  # the scales no longer suit the catalogue
            sample = describe(np.arange(0, items, max(items // 5000, 1), dtype=np.int32))
            self._centre = sample.mean(axis=0)
            reach = np.maximum(sample.std(axis=0) / _STEPS_PER_SPREAD, np.abs(sample - self._centre).max(axis=0) / 100)
            self._scale = 1 / np.maximum(reach, np.float32(1e-3))
            self._sketch, self._built = np.zeros((0, sample.shape[1]), np.int8), 0
        self._sketch, self._stale = grown(self._sketch, items), grown(self._stale, items)
        self._stale[self._built : items] = self._stale[self._cursor : min(self._cursor + _RENEWED, items)] = True
        self._built, self._cursor = items, (self._cursor + _RENEWED) % items
        stale = np.flatnonzero(self._stale).astype(np.int32)
        for rows in np.array_split(stale, len(stale) // _BUILD_CHUNK + 1):
            self._sketch[rows] = np.rint((describe(rows) - self._centre) * self._scale).clip(-127, 127)
        self._stale[stale] = False

    def _imitate(self, rows: Rows, scores: Floats) -> Floats:
        """Ridge regression of the scores on the sketch, caring most about the high ones."""
        care = np.exp((scores - scores.max()) / (2 * scores.std() + np.float32(1e-6)))[:, None]
        sketch = self._sketch[rows].astype(np.float32)
        sketch -= (care * sketch).sum(axis=0) / care.sum()
        weighted = care * sketch
        gram = (weighted.T @ sketch).astype(np.float64) + 10 * np.eye(sketch.shape[1])
        return np.linalg.solve(gram, weighted.T @ (scores - scores.mean())).astype(np.float32)

    def _pool(self, weights: Floats, allowed: Array, size: int) -> Rows:
        """About `size` allowed rows with the highest guesses."""
        guess = _guess(self._sketch.take(_spaced(allowed, 4000), axis=0), weights)
        bar = np.quantile(guess, max(1 - size / np.count_nonzero(allowed), 0))
        # Whole numbers make the scan several times faster.
        unit = np.abs(weights).max() / 30_000 + 1e-30
        rows, guesses = _scan(self._sketch, np.rint(weights / unit).astype(np.int16), allowed, int(bar / unit) - 128)
        return rows if len(rows) <= 2 * size else np.sort(rows[np.argpartition(-guesses, size)[:size]])


def _spaced(allowed: Array, count: int) -> Rows:
    """About `count` allowed rows, evenly spread."""
    stride = int(np.count_nonzero(allowed)) // count | 1
    rows = np.flatnonzero(allowed[::stride]) * stride
    return (rows if len(rows) > count // 2 else np.flatnonzero(allowed)[::stride]).astype(np.int32)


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
def _scan(sketch: Array, weights: Array, allowed: Array, bar: int) -> tuple[Rows, Array]:
    rows, guesses, size = np.empty(len(allowed), np.int32), np.empty(len(allowed), np.int32), 0
    for row in range(len(allowed)):
        total = np.int32(0)
        for column in range(sketch.shape[1]):
            total = np.int32(total + np.int32(sketch[row, column]) * np.int32(weights[column]))
        if total >= bar and allowed[row]:
            rows[size], guesses[size] = row, total
            size += 1
    return rows[:size], guesses[:size]
