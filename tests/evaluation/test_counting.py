"""The counted lists against a slow reading of their formula."""

import math
from collections import Counter

import numpy as np
import pytest

from dayzero.evaluation.counting import CountSettings, IndexedLog, counted_lists

COVISITATION = CountSettings(half_life=90.0, history=3, window=4, damping=0.5, smoothing=0.1, popularity_power=0.5)


def slow_scores(events, published, settings, user, now, repeats):
    """`events` are (user, item, time, is_dislike) in time order."""
    past = [event for event in events if event[2] < now]
    visits = Counter(item for _, item, _, _ in past)
    popularity = Counter()
    sequences = {}
    for who, item, time, is_dislike in past:
        popularity[item] += 0 if is_dislike else 0.5 ** ((now - time) / settings.half_life)
        sequences.setdefault(who, []).append((item, is_dislike))

    for item, time in enumerate(published):
        popularity[item] += settings.head_start * 0.5 ** ((now - time) / settings.half_life) if time <= now else 0

    latest_first = sequences.get(user, [])[::-1]
    covisits = Counter()
    for nth, (anchor, is_dislike) in enumerate(latest_first[: settings.history], 1):
        weight = 0 if is_dislike else nth**-settings.history_decay / math.sqrt(visits[anchor])
        for sequence in sequences.values():
            for at in (at for at, (item, _) in enumerate(sequence) if item == anchor):
                for other, (item, is_dislike) in enumerate(sequence):
                    if 0 < abs(other - at) <= settings.window and not is_dislike:
                        direction = settings.backward if other < at else 1
                        covisits[item] += weight * direction * abs(other - at) ** -settings.window_decay

    scores = {
        item: math.log1p(covisits[item] / max(visits[item], 1) ** settings.damping / settings.smoothing)
        + settings.popularity_power * math.log(count)
        for item, count in popularity.items()
        if count
    }
    own = Counter()
    for nth, (item, _) in enumerate(latest_first, 1):
        own[item] += nth**-settings.own_decay
    if settings.own_decay:
        scores |= {item: 1e6 + count for item, count in own.items()}
    excluded = {item for item, is_dislike in latest_first if is_dislike or not repeats}
    return {item: score for item, score in scores.items() if item not in excluded}


@pytest.mark.parametrize(
    ("settings", "repeats"),
    [
        (CountSettings(half_life=20.0), False),
        (CountSettings(half_life=20.0, head_start=3.0), False),
        (COVISITATION, False),
        (COVISITATION, True),
        (COVISITATION._replace(own_decay=1.0), True),
    ],
)
def test_lists_hold_the_best_items_by_strictly_earlier_events(settings, repeats):
    random = np.random.default_rng(0)
    user = random.integers(25, size=300, dtype=np.int32)
    item = random.integers(40, size=300, dtype=np.int32)
    time = np.sort(random.integers(200, size=300))
    is_dislike = random.random(300) < 0.1
    offered_from = random.integers(-400, 220, size=40)
    log = IndexedLog.of(user, item, time, is_dislike, offered_from)
    events = list(zip(user.tolist(), item.tolist(), time.tolist(), is_dislike.tolist(), strict=True))

    lists = counted_lists(log, settings, user[::3].copy(), time[::3].copy(), 10, repeats)
    for (who, _, now, _), found in zip(events[::3], lists.tolist(), strict=True):
        scores = slow_scores(events, offered_from.tolist(), settings, who, now, repeats)
        scores = {item: score for item, score in scores.items() if offered_from[item] <= now}
        best = sorted(scores.values(), reverse=True)[:10]
        assert [scores[item] for item in found if item >= 0] == pytest.approx(best, abs=1e-6)
