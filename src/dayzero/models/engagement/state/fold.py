"""The two operations on State, `read` and `update`, and the replay that interleaves them."""

from dayzero.base.arrays import Array, Floats
from dayzero.base.hash_rng import scramble
from dayzero.base.kernels import kernel, prefetch_row, step
from dayzero.base.log import Log, Queries
from dayzero.base.units import NEVER
from dayzero.models.engagement.state import counts, history, learners
from dayzero.models.engagement.state.counts import SKIP
from dayzero.models.engagement.state.features import ALL_FEATURES, PAIR_LEARNERS, USER_LEARNERS, StateFeatures
from dayzero.models.engagement.state.learners import Scratch
from dayzero.models.engagement.state.tables import Tables

_USER_COUNTS = ALL_FEATURES.user.index(f"user_{counts.FEATURES[0]}")
_USER_LEARNERS = ALL_FEATURES.user.index(USER_LEARNERS[0])
_ITEM_AGE = ALL_FEATURES.pair.index("item_age")
_ITEM_COUNTS = ALL_FEATURES.pair.index(f"item_{counts.FEATURES[0]}")
_PAIR_LEARNERS = ALL_FEATURES.pair.index(PAIR_LEARNERS[0])
# How many rows ahead the loading starts: of a user's and an item's own rows, and of the entries that those name.
_ROWS_AHEAD = 4
_TOKENS_AHEAD = 2


@step
def _item_age(tables: Tables, item: int, time: int) -> float:
    """Log seconds since the item's publication, or else since its first event."""
    born = tables.item_published[item]
    if born == NEVER:
        born = tables.item_counts[item].first if tables.item_counts[item].serial else time
    return counts.log_seconds(time - born)


@step
def _read_user(tables: Tables, user: int, time: int, out: StateFeatures, row: int) -> None:
    constants = tables.constants[0]
    own = tables.user_counts[user]
    counts.read(own, time, constants.half_lives, constants.usual_odds, out.user[row, _USER_COUNTS:])
    if constants.has_learners:
        learners.read_user(tables, user, out.user[row, _USER_LEARNERS:])
    if constants.history_pool:
        for label in range(2):
            items = tables.user_history[user, label, : constants.history_pool]
            times = tables.user_history_times[user, label]
            seed = scramble(constants.seed + own.serial, own.total[label])
            history.read(items, times, time - constants.window, seed, out.history[row, label])


@step
def _read_item(tables: Tables, item: int, time: int, out: Floats) -> None:
    constants = tables.constants[0]
    out[_ITEM_AGE] = _item_age(tables, item, time)
    own = tables.item_counts[item]
    counts.read(own, time, constants.half_lives, constants.usual_odds, out[_ITEM_COUNTS:])


@step
def read(tables: Tables, queries: Queries, start: int, stop: int, scratch: Scratch, out: StateFeatures) -> None:
    """Write what is known now about these queries to zeroed `out`."""
    has_learners = tables.constants[0].has_learners
    offset = 0.0
    for row in range(start, stop):
        asker = min(row, len(queries.user) - 1)  # queries may share one user, moment and context
        user = queries.user[asker]
        time = queries.time[asker]
        item = queries.item[row]
        if asker == row:
            _read_user(tables, user, time, out, row)
            if has_learners:
                offset = learners.user_offset(tables, user, queries.context, asker, scratch)
        if out.pair.shape[1]:
            _read_item(tables, item, time, out.pair[row])
        if has_learners:
            last = len(queries.item) - 1
            learners.prefetch_item(tables, queries.item[min(row + _ROWS_AHEAD, last)])
            coming = min(row + _TOKENS_AHEAD, last)
            learners.prefetch_affinities(tables, queries.user[min(coming, len(queries.user) - 1)], queries.item[coming])
            features = out.pair[row, _PAIR_LEARNERS:]
            learners.read(tables, user, offset, item, queries.context, asker, scratch, features)


@step
def _enrol(tables: Tables, user: int, item: int, time: int) -> None:
    """Start the records of a user or an item at its first event."""
    totals = tables.totals[0]
    has_learners = tables.constants[0].has_learners
    if not tables.user_counts[user].serial:
        totals.users += 1
        counts.start(tables.user_counts[user], totals.users, time)
        if has_learners:
            learners.start_user(tables, user)
    if not tables.item_counts[item].serial:
        totals.items += 1
        counts.start(tables.item_counts[item], totals.items, time)
        if has_learners:
            learners.start_item(tables, item)


@step
def _sample_negative(tables: Tables, item: int) -> int:
    """Something else that was liked lately, or 0. The item then joins the recent likes."""
    events = tables.totals[0].events
    recent = tables.recent_likes
    filled = max(min(events, len(recent)), 1)
    negative = recent[scramble(tables.constants[0].seed, events) % filled]
    recent[events % len(recent)] = item
    return negative if negative != item and tables.item_counts[negative].serial else 0


@step
def _teach(tables: Tables, log: Log, row: int, scratch: Scratch) -> float:
    """Update the learners, and return their forecast. With likes only, they first learn a negative as a skip."""
    negative = _sample_negative(tables, log.item[row]) if tables.constants[0].likes_only else 0
    forecast = 0.0
    for is_event in range(0 if negative else 1, 2):  # one call site, as each is compiled in full
        item = log.item[row] if is_event else negative
        label = int(log.value[row]) if is_event else SKIP
        age = _item_age(tables, item, log.time[row])
        forecast = learners.update(tables, log.user[row], item, age, label, log.context, row, scratch)
    return forecast


@step
def update(tables: Tables, log: Log, row: int, scratch: Scratch) -> None:
    """Fold one event."""
    constants = tables.constants[0]
    user = log.user[row]
    item = log.item[row]
    time = log.time[row]
    label = int(log.value[row])
    if constants.likes_only and label == SKIP:
        return
    _enrol(tables, user, item, time)
    if constants.has_learners:
        forecast = _teach(tables, log, row, scratch)
    else:
        forecast = constants.usual_odds / (1 + constants.usual_odds)

    own = tables.user_counts[user]
    counts.update(own, time, label, forecast, constants.half_lives)
    counts.update(tables.item_counts[item], time, label, forecast, constants.half_lives)
    if constants.history_pool:
        items = tables.user_history[user, label]
        times = tables.user_history_times[user, label]
        seed = scramble(constants.seed + own.serial, label)
        history.update(items, times, item, time, constants.reservoir, own.total[label], seed)
    tables.totals[0].events += 1


@kernel
def replay(tables: Tables, log: Log, queries: Queries, known: Array, out: StateFeatures) -> None:
    """Fold the whole log, and read each query after as many events as `known` gives it. With no events, read all."""
    scratch = learners.new_scratch(tables, queries.context)
    events = len(log.user)
    asked = 0
    for row in range(events + 1):
        due = asked
        while due < len(queries.item) and (row == events or known[due] <= row):
            due += 1
        read(tables, queries, asked, due, scratch, out)
        asked = due
        if row < events:
            far = min(row + _ROWS_AHEAD, events - 1)
            learners.prefetch_user(tables, log.user[far])
            prefetch_row(tables.item_factors, log.item[far])
            if tables.constants[0].has_learners and not len(queries.item):  # otherwise `read` loads the same
                near = min(row + _TOKENS_AHEAD, events - 1)
                learners.prefetch_item(tables, log.item[far])
                learners.prefetch_affinities(tables, log.user[near], log.item[near])
            update(tables, log, row, scratch)


@kernel
def retract(tables: Tables, skips: Log) -> None:
    """Take skips out of the counts and the history. The learners cannot be rewound."""
    constants = tables.constants[0]
    for row in range(len(skips.user)):
        user = skips.user[row]
        item = skips.item[row]
        time = skips.time[row]
        if not tables.user_counts[user].total[SKIP]:  # as when the user was forgotten since
            continue
        counts.retract_skip(tables.user_counts[user], time, constants.half_lives)
        counts.retract_skip(tables.item_counts[item], time, constants.half_lives)
        if constants.history_pool:
            items = tables.user_history[user, SKIP]
            times = tables.user_history_times[user, SKIP]
            history.remove(items, times, item, time)
