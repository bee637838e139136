"""`read`: what the ranker is told about a user, and about each candidate."""

import math
from typing import Any

import numpy as np

from dayzero.base.arrays import Array, Rows
from dayzero.base.kernels import kernel, prefetch_row, step
from dayzero.models.actions.state import content, factors, popularity, sums
from dayzero.models.actions.state.popularity import log_seconds
from dayzero.models.actions.state.profile import Profile
from dayzero.models.actions.state.tables import AUDIENCE, CONTENT_KINDS, HALF_LIVES, TYPE_SLOTS, ActionTables


def _features(**widths: int) -> np.dtype[Any]:
    return np.dtype([(name, np.float32, (width,) if width > 1 else ()) for name, width in widths.items()])


USER_FEATURES = _features(
    user_is_visitor=1,
    user_events=1,
    user_idle=1,
    user_gap=1,
    user_visit_events=1,
    user_items=1,
    user_repeat_rate=2,
    user_popularity=2,
    user_trend=2,
    user_age=2,
    user_item_idle=2,
    user_type_rate=TYPE_SLOTS,
)
PAIR_FEATURES = _features(
    age_seconds=1,
    age_against_habit=2,
    age_newer_than_visit=1,
    item_idle=1,
    item_gap=1,
    item_is_cold=1,
    item_users=1,
    item_repeats=1,
    item_worth=1,
    item_recent_users=HALF_LIVES,
    item_type_events=TYPE_SLOTS,
    habit_popularity=2,
    habit_trend=2,
    habit_active_since=1,
    neighbours_last=1,
    neighbours_quick=1,
    neighbours_steady=1,
    neighbours_visit=1,
    neighbours_all=1,
    neighbours_cosine=1,
    neighbours_strong=1,
    segment_rate=1,
    appeal=len(CONTENT_KINDS),
    content_last=len(CONTENT_KINDS),
    content_quick=len(CONTENT_KINDS),
    content_all=len(CONTENT_KINDS),
    factors_quick=1,
    factors_all=1,
    factors_alike=1,
    peers_quick=1,
    peers_all=1,
    peers_latest=1,
    repeat_flag=1,
    repeat_place=1,
    repeat_idle=1,
    repeat_count=1,
    repeat_share=1,
    repeat_others_since=1,
    repeat_type=TYPE_SLOTS,
)

_SUM_GAIN = 300.0
_MATCH_GAIN = 10.0


def feature_names(features: np.dtype[Any]) -> list[str]:
    """The name of each column, when records of features are viewed as rows of numbers."""
    return [
        f"{name}_{column}" if features[name].shape else name
        for name in features.names or ()
        for column in range(math.prod(features[name].shape))
    ]


@step
def _log1p(value: float) -> float:
    return math.log(np.float32(1) + np.float32(value)) if value else 0.0


@step
def _squash(match: float) -> float:
    return math.copysign(_log1p(_MATCH_GAIN * abs(match)), match)


@kernel
def read_user(profile: Profile, time: int) -> Array:
    features = np.zeros(1, USER_FEATURES)
    out = features[0]
    user = profile.user[0]
    out.user_is_visitor = user.events and not user.serial
    out.user_events = _log1p(user.events)
    out.user_idle = log_seconds(time - user.last) if user.events else popularity.NEVER_SEEN
    out.user_gap = user.log_gap
    out.user_visit_events = _log1p(user.visit_events)
    out.user_items = _log1p(len(profile.history))
    for pace in range(2):
        out.user_repeat_rate[pace] = user.repeat_rate[pace]
        out.user_popularity[pace] = user.log_popularity[pace]
        out.user_trend[pace] = user.log_trend[pace]
        out.user_age[pace] = user.log_age[pace]
        out.user_item_idle[pace] = user.log_idle[pace]
    for slot in range(TYPE_SLOTS):
        out.user_type_rate[slot] = user.type_rate[slot]
    return features


@kernel
def read_pairs(tables: ActionTables, profile: Profile, time: int, items: Rows) -> Array:
    user = profile.user[0]
    features = np.zeros(len(items), PAIR_FEATURES)
    for item in items:
        prefetch_row(tables.items, item)
        prefetch_row(tables.tokens, item)
        prefetch_row(tables.published, item)
    for place in range(len(items)):
        item = items[place]
        out = features[place]
        _read_item(tables, item, time, out)
        _read_neighbours(profile, item, out)
        content.read_appeal(tables, item, out.appeal)
        if user.events:
            _read_habits(tables, user, item, out)
            _read_content(tables, profile, item, out)
            _read_factors(tables, profile, item, out)
            _read_peers(tables, profile, item, out)
            _read_repeat(tables, user, profile, item, time, out)
    return features


@step
def _read_item(tables: ActionTables, row: int, time: int, out: Any) -> None:
    item = tables.items[row]
    out.age_seconds = popularity.log_age(tables, row, time)
    out.item_idle = popularity.log_idle(tables, item, time)
    out.item_gap = item.log_gap
    out.item_is_cold = not item.serial
    out.item_users = popularity.log_popularity(item)
    out.item_repeats = math.log((item.events + np.float32(1)) / (item.users + np.float32(1)))
    out.item_worth = math.log((item.worth + np.float32(1)) / (item.events + np.float32(1)))
    for life in range(HALF_LIVES):
        out.item_recent_users[life] = popularity.log_recent_users(tables, item, life)
    if len(tables.types) > 1:
        for slot in range(TYPE_SLOTS):
            out.item_type_events[slot] = _log1p(item.type_events[slot])


@step
def _read_habits(tables: ActionTables, user: Any, row: int, out: Any) -> None:
    """How far the item is from what this user usually picks, and whether it is news to them."""
    for pace in range(2):
        out.habit_popularity[pace] = abs(out.item_users - user.log_popularity[pace])
        out.habit_trend[pace] = abs(out.item_recent_users[popularity.TREND] - user.log_trend[pace])
        out.age_against_habit[pace] = abs(out.age_seconds - user.log_age[pace])
    item = tables.items[row]
    out.age_newer_than_visit = popularity.born(tables, row) > user.last
    out.habit_active_since = item.serial and item.last > user.last


@step
def _read_neighbours(profile: Profile, item: int, out: Any) -> None:
    total = sums.find(profile.neighbours, item)
    out.neighbours_last = _log1p(_SUM_GAIN * total.last)
    out.neighbours_quick = _log1p(_SUM_GAIN * total.quick)
    out.neighbours_steady = _log1p(_SUM_GAIN * total.steady)
    out.neighbours_visit = _log1p(_SUM_GAIN * total.visit)
    out.neighbours_all = _log1p(_SUM_GAIN * total.all)
    out.neighbours_cosine = _log1p(_MATCH_GAIN * total.cosine)
    out.neighbours_strong = _log1p(_MATCH_GAIN * total.strong)
    out.segment_rate = _log1p(_SUM_GAIN * total.segment)


@step
def _read_content(tables: ActionTables, profile: Profile, item: int, out: Any) -> None:
    """Sums of TF-IDF cosines with the user's items, for each kind of column."""
    for token in tables.tokens[item]:
        if not token.key:
            break
        taste = sums.find(profile.tastes, token.key)
        out.content_last[token.kind] += taste.last * token.weight
        out.content_quick[token.kind] += taste.quick * token.weight
        out.content_all[token.kind] += taste.all * token.weight
    for kind in range(len(CONTENT_KINDS)):
        out.content_quick[kind] = _squash(out.content_quick[kind])
        out.content_all[kind] = _squash(out.content_all[kind])


@step
def _read_factors(tables: ActionTables, profile: Profile, item: int, out: Any) -> None:
    target = tables.factors[tables.items[item].warm_row].target
    vectors = profile.vectors[0]
    out.factors_quick = factors.dot(vectors.quick, target)
    out.factors_all = factors.dot(vectors.all, target)
    out.factors_alike = factors.dot(vectors.alike, target)


@step
def _read_peers(tables: ActionTables, profile: Profile, item: int, out: Any) -> None:
    """How much the item's latest users have in common with this one."""
    audience = tables.items[item].audience
    for serial in audience:
        if serial:
            peer = sums.find(profile.peers, serial)
            out.peers_quick += peer.quick
            out.peers_all += peer.all
    out.peers_quick = _squash(out.peers_quick)
    out.peers_all = _squash(out.peers_all)
    out.peers_latest = _squash(sums.find(profile.peers, audience[0]).all)


@step
def _read_repeat(tables: ActionTables, user: Any, profile: Profile, item: int, time: int, out: Any) -> None:
    place = sums.find(profile.places, item).history
    if not place:
        return
    past = profile.history[place - 1]
    out.repeat_flag = 1
    out.repeat_place = 1 / math.sqrt(place)
    out.repeat_idle = popularity.NEVER_SEEN - log_seconds(time - past.time)
    out.repeat_count = _log1p(past.count)
    out.repeat_share = past.count / (user.events + 1)
    out.repeat_type[tables.types[past.type].slot] = len(tables.types) > 1
    others = 0
    while user.serial and others < AUDIENCE and tables.items[item].audience[others] != user.serial:
        others += 1
    out.repeat_others_since = _log1p(others)
