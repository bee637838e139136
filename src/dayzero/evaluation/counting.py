"""Lists from counts alone: recent popularity and co-visitation, from the events strictly before each query.

Nothing is fitted or stored. A query looks up the latest events on its user's last items, and counts what
their users did just before and after.
"""

from typing import NamedTuple, Self

import numpy as np

from dayzero.base.arrays import Array, Rows, Times
from dayzero.base.kernels import kernel, step
from dayzero.base.units import NEVER

_LATEST_VISITS = 100  # of each item in a history
_LATEST_EVENTS = 10_000  # whose items are the candidates by popularity
_LATEST_PUBLISHED = 200
_ABOVE_ALL = 1000.0


class CountSettings(NamedTuple):
    """score = log(1 + co-visits / events^damping / smoothing) + popularity_power * log(popularity)"""

    half_life: float
    """Of popularity, in microseconds."""
    head_start: float = 0.0
    """How many events an item's publication counts as."""
    history: int = 0
    """How many of the user's last items co-visits are summed over. With 0, only popularity counts."""
    history_decay: float = 1.0
    """The nth last of them counts n^-decay."""
    window: int = 10
    """Two events of a user are a co-visit if they are at most this many places apart."""
    window_decay: float = 0.5
    """A co-visit at a distance of d places counts d^-decay."""
    backward: float = 0.5
    """What a co-visit counts if the candidate came first."""
    damping: float = 0.0
    smoothing: float = 1.0
    popularity_power: float = 1.0
    own_decay: float = 0.0
    """Unless 0, the user's own items lead a list with repeats. The nth last event counts n^-decay."""


class IndexedLog(NamedTuple):
    """Events in order of user and then of time, with their order in time and by item."""

    user: Rows
    item: Rows
    known_at: Times
    is_dislike: Array
    user_starts: Array
    by_time: Array
    by_item: Array
    item_starts: Array
    offered_from: Times
    """For each item, when a list may first hold it."""
    by_publication: Array
    """The items that have a date, in its order."""

    @classmethod
    def of(cls, user: Rows, item: Rows, known_at: Times, is_dislike: Array, offered_from: Times) -> Self:
        """From events in time order, with users and items numbered from 0."""
        by_user = np.argsort(user, kind="stable")
        by_time = np.argsort(by_user)
        by_publication = np.argsort(offered_from, kind="stable")
        return cls(
            user=user[by_user],
            item=item[by_user],
            known_at=known_at[by_user],
            is_dislike=is_dislike[by_user],
            user_starts=_starts(user, 0),
            by_time=by_time,
            by_item=by_time[np.argsort(item, kind="stable")],
            item_starts=_starts(item, len(offered_from)),
            offered_from=offered_from,
            by_publication=by_publication[offered_from[by_publication] != NEVER],
        )


class _Counts(NamedTuple):
    """Of the events so far."""

    user_events: Rows
    item_events: Rows
    damped: Array
    """events^-damping"""
    log_popularity: Array
    """Newer events count for more, so that older ones need no decaying."""


class _Candidates(NamedTuple):
    """Of one query, by item. They are blank again after it."""

    covisits: Array
    own: Array
    is_excluded: Array
    """Whether the list may not hold the item."""
    is_touched: Array
    touched: Rows
    """The items that are not blank."""


def _starts(rows: Rows, size: int) -> Array:
    counts = np.bincount(rows, minlength=size)
    return np.cumsum(counts) - counts


def counted_lists(log: IndexedLog, settings: CountSettings, users: Rows, times: Times, k: int, repeats: bool) -> Rows:
    """[queries, k] items, best first, for queries in time order. A short list ends in -1s."""
    items = len(log.offered_from)
    counts = _Counts(
        user_events=np.zeros(len(log.user_starts), np.int32),
        item_events=np.zeros(items, np.int32),
        damped=np.ones(items),
        log_popularity=np.full(items, -np.inf),
    )
    candidates = _Candidates(
        covisits=np.zeros(items),
        own=np.zeros(items),
        is_excluded=np.zeros(items, bool),
        is_touched=np.zeros(items, bool),
        touched=np.zeros(items, np.int32),
    )
    offsets = np.arange(-settings.window, settings.window + 1)
    links = np.abs(offsets).clip(1) ** -settings.window_decay * np.where(offsets < 0, settings.backward, 1)
    links[offsets == 0] = 0
    lists = np.full((len(users), k), -1, np.int32)
    _replay(log, settings, links, counts, candidates, users, times, repeats, lists)
    return lists


@kernel
def _replay(
    log: IndexedLog,
    settings: CountSettings,
    links: Array,
    counts: _Counts,
    candidates: _Candidates,
    users: Rows,
    times: Times,
    repeats: bool,
    lists: Rows,
) -> None:
    latest_items = log.item[log.by_time]
    scores = np.empty(lists.shape[1])
    known = 0
    published = 0
    dates = log.offered_from[log.by_publication]
    for query, time in enumerate(times):
        while known < len(log.by_time) and log.known_at[log.by_time[known]] < time:
            _count(log, settings, counts, log.by_time[known])
            known += 1
        while settings.head_start and published < len(dates) and dates[published] <= time:
            _add_popularity(log, settings, counts, log.by_publication[published], dates[published], settings.head_start)
            published += 1

        size = _mark_own_items(log, settings, counts, candidates, users[query], repeats)
        size = _add_covisits(log, settings, links, counts, candidates, users[query], size)
        for item in latest_items[max(known - _LATEST_EVENTS, 0) : known]:
            size = _touch(candidates, item, size)
        for newest in log.by_publication[max(published - _LATEST_PUBLISHED, 0) : published]:
            size = _touch(candidates, newest, size)

        scores.fill(-np.inf)
        growth = _log_growth(log, settings, time)
        for item in candidates.touched[:size]:
            if not candidates.is_excluded[item] and log.offered_from[item] <= time:
                _insert(lists[query], scores, item, _score(settings, counts, candidates, item, growth))
            candidates.covisits[item] = 0
            candidates.own[item] = 0
            candidates.is_excluded[item] = False
            candidates.is_touched[item] = False


@step
def _log_growth(log: IndexedLog, settings: CountSettings, time: int) -> float:
    return np.log(2) * (time - log.known_at[log.by_time[0]]) / settings.half_life


@step
def _count(log: IndexedLog, settings: CountSettings, counts: _Counts, event: int) -> None:
    item = log.item[event]
    counts.user_events[log.user[event]] += 1
    counts.item_events[item] += 1
    if settings.damping:
        counts.damped[item] = counts.item_events[item] ** -settings.damping
    if not log.is_dislike[event]:
        _add_popularity(log, settings, counts, item, log.known_at[event], 1.0)


@step
def _add_popularity(
    log: IndexedLog, settings: CountSettings, counts: _Counts, item: int, time: int, events: float
) -> None:
    added = np.log(events) + _log_growth(log, settings, time)
    counts.log_popularity[item] = np.logaddexp(counts.log_popularity[item], added)


@step
def _touch(candidates: _Candidates, item: int, size: int) -> int:
    """Returns how many items are then touched."""
    if candidates.is_touched[item]:
        return size
    candidates.is_touched[item] = True
    candidates.touched[size] = item
    return size + 1


@step
def _mark_own_items(
    log: IndexedLog, settings: CountSettings, counts: _Counts, candidates: _Candidates, user: int, repeats: bool
) -> int:
    size = 0
    stop = log.user_starts[user] + counts.user_events[user]
    for event in range(log.user_starts[user], stop):
        item = log.item[event]
        size = _touch(candidates, item, size)
        if not repeats or log.is_dislike[event]:
            candidates.is_excluded[item] = True
        elif settings.own_decay:
            candidates.own[item] += (stop - event) ** -settings.own_decay
    return size


@step
def _add_covisits(
    log: IndexedLog,
    settings: CountSettings,
    links: Array,
    counts: _Counts,
    candidates: _Candidates,
    user: int,
    size: int,
) -> int:
    stop = log.user_starts[user] + counts.user_events[user]
    for event in range(max(stop - settings.history, log.user_starts[user]), stop):
        if log.is_dislike[event]:
            continue
        item = log.item[event]
        visits = min(counts.item_events[item], _LATEST_VISITS)
        weight = (stop - event) ** -settings.history_decay / np.sqrt(visits)
        visits_stop = log.item_starts[item] + counts.item_events[item]
        for visit in log.by_item[visits_stop - visits : visits_stop]:
            visitor = log.user[visit]
            first = max(visit - settings.window, log.user_starts[visitor])
            last = min(visit + settings.window, log.user_starts[visitor] + counts.user_events[visitor] - 1)
            for other in range(first, last + 1):
                if not log.is_dislike[other]:
                    size = _touch(candidates, log.item[other], size)
                    candidates.covisits[log.item[other]] += weight * links[other - visit + settings.window]
    return size


@step
def _score(settings: CountSettings, counts: _Counts, candidates: _Candidates, item: int, growth: float) -> float:
    if candidates.own[item]:
        return _ABOVE_ALL + np.log(candidates.own[item])
    score = settings.popularity_power * (counts.log_popularity[item] - growth)
    if candidates.covisits[item]:
        score += np.log(1 + candidates.covisits[item] * counts.damped[item] / settings.smoothing)
    return score


@step
def _insert(best: Rows, scores: Array, item: int, score: float) -> None:
    """Keep the best items so far in order."""
    place = len(best)
    while place and score > scores[place - 1]:
        place -= 1
        if place + 1 < len(best):
            best[place + 1] = best[place]
            scores[place + 1] = scores[place]
    if place < len(best):
        best[place] = item
        scores[place] = score
