"""The two operations on State, `read` and `update`, and the replay that interleaves them."""

import math
from typing import Any, NamedTuple

import numpy as np

from dayzero.arrays import Array, Floats, Rows, Times, kernel, step
from dayzero.engine import NEVER, Log, Queries, Tokens
from dayzero.feed.state import affinity, beliefs, counts
from dayzero.feed.state.chance import scramble
from dayzero.feed.state.history import read_history, update_history

USER_SIGNALS = (*(f"user_{name}" for name in counts.SIGNALS), *(f"user_{name}" for name in beliefs.USER_SIGNALS))
ITEM_SIGNALS = ("item_age", *(f"item_{name}" for name in counts.SIGNALS))
PAIR_SIGNALS = (*ITEM_SIGNALS, "prior_logit", "own_logit", *beliefs.PAIR_SIGNALS, *affinity.SIGNALS)
"""A model reads no pair signals, the item's alone, or all of them."""

_COUNTS, _ITEM = len(counts.SIGNALS), len(ITEM_SIGNALS)
_BELIEFS = _ITEM + 2
_AFFINITY = _BELIEFS + len(beliefs.PAIR_SIGNALS)
_CONTEXT, _REPEAT = affinity.GROUPS.index("context"), affinity.GROUPS.index("repeat")
RECENT_LIKES = 4096

WORLD = np.dtype(
    [
        # Fixed at fit.
        ("half_lives", np.float64, counts.HALF_LIVES),
        ("odds", np.float64),  # of a like, in training
        ("window", np.int64),
        ("seed", np.int64),
        ("reservoir", np.bool_),
        ("learning", np.bool_),  # whether beliefs and affinities are kept
        ("likes_only", np.bool_),
        # Folded from the log.
        ("events", np.int64),
        ("users", np.int64),
        ("items", np.int64),
        ("bias", np.float64),
        ("usual_fame", np.float64),
    ],
    align=True,
)


class Tables(NamedTuple):
    world: Array
    memory: Array
    groups: Array
    """The affinity group of each of an item's token slots."""
    recent_likes: Rows
    user_counts: Array
    user_beliefs: Array
    user_history: Rows
    user_history_times: Times
    user_key: Array
    user_value: Floats
    item_counts: Array
    item_beliefs: Array
    item_published: Times
    item_key: Array
    item_value: Floats


class Reading(NamedTuple):
    """What State knew for n queries. The user's parts have one row where all share a user and a moment."""

    history: Rows
    """[n, 2, k]: skips, then likes."""
    user: Floats
    pair: Floats


class _Scratch(NamedTuple):
    """The tokens of one impression, without padding."""

    key: Array
    value: Floats
    group: Array
    spread: Floats


@kernel
def _scratch(tables: Tables, context: Tokens) -> _Scratch:
    most = tables.item_key.shape[1] + context.key.shape[1] + 1
    return _Scratch(
        np.zeros(most, np.uint32),
        np.zeros(most, np.float32),
        np.zeros(most, np.uint8),
        np.zeros(2 * beliefs.SIZE, np.float32),
    )


@step
def _gather(tables: Tables, item: int, context: Tokens, row: int, out: _Scratch) -> tuple[int, int]:
    """Collect an impression's tokens. Returns how many have shared weights (they come first), and how many in all."""
    size = 0
    for slot in range(context.key.shape[1]):
        out.key[size], out.value[size], out.group[size] = context.key[row, slot], context.weight[row, slot], _CONTEXT
        size += context.key[row, slot] != 0
    for slot in range(tables.item_key.shape[1]):
        out.key[size], out.value[size] = tables.item_key[item, slot], tables.item_value[item, slot]
        out.group[size] = tables.groups[slot]
        size += tables.item_key[item, slot] != 0
    shared = size
    while shared and affinity.KIN <= out.group[shared - 1] < _CONTEXT:
        shared -= 1
    serial = tables.item_counts[item].serial
    out.key[size], out.value[size], out.group[size] = serial, 1, _REPEAT
    return shared, size + (serial != 0)


@step
def _user_prior(tables: Tables, user: int) -> float:
    shared = affinity.shared_logit(tables.memory, tables.user_key[user], tables.user_value[user])
    return tables.world[0].bias + shared  # type: ignore[no-any-return]


@step
def _fame(tables: Tables, item: int) -> float:
    total = tables.item_counts[item].total
    return math.log(np.float32(1 + total[0] + total[1])) - tables.world[0].usual_fame  # type: ignore[no-any-return]


@step
def _read_user(tables: Tables, user: int, time: int, out: Reading, row: int) -> None:
    world, tally = tables.world[0], tables.user_counts[user]
    counts.read_counts(tally, time, world.half_lives, world.odds, out.user[row])
    if world.learning:
        beliefs.read_user_belief(tables.user_beliefs[user if tally.serial else 0], out.user[row, _COUNTS:])
    for label in range(2):
        seed = scramble(world.seed + tally.serial, tally.total[label])
        items, times = tables.user_history[user, label], tables.user_history_times[user, label]
        read_history(items, times, time - world.window, seed, out.history[row, label])


@step
def _read_item(tables: Tables, item: int, time: int, out: Floats) -> None:
    world, tally, published = tables.world[0], tables.item_counts[item], tables.item_published[item]
    born = published if item and published != NEVER else tally.first if tally.serial else time
    out[0] = counts.log_seconds(time - born)
    counts.read_counts(tally, time, world.half_lives, world.odds, out[1:])


@step
def _read_learners(
    tables: Tables, user: int, item: int, context: Tokens, row: int, scratch: _Scratch, out: Floats
) -> None:
    shared, size = _gather(tables, item, context, row, scratch)
    prior = _user_prior(tables, user) + affinity.shared_logit(tables.memory, scratch.key[:shared], scratch.value)
    owner = tables.user_counts[user].serial
    user_belief = tables.user_beliefs[user if owner else 0]
    item_belief = tables.item_beliefs[item if tables.item_counts[item].serial else 0]
    logit = beliefs.read_beliefs(user_belief, item_belief, _fame(tables, item), prior, out[_BELIEFS:])
    if owner:
        key = scratch.key[:size]
        logit += affinity.read_affinity(tables.memory, owner, key, scratch.value, scratch.group, out[_AFFINITY:])
    out[_ITEM], out[_ITEM + 1] = prior, logit


@step
def read(tables: Tables, queries: Queries, start: int, stop: int, scratch: _Scratch, out: Reading) -> None:
    """Write what is known now about these queries to zeroed `out`."""
    for row in range(start, stop):
        asker = min(row, len(queries.user) - 1)
        user, item, time = queries.user[asker], queries.item[row], queries.time[asker]
        if asker == row:
            _read_user(tables, user, time, out, row)
        if out.pair.shape[1]:
            _read_item(tables, item, time, out.pair[row])
        if out.pair.shape[1] > _ITEM:
            _read_learners(tables, user, item, queries.context, asker, scratch, out.pair[row])


@step
def _learn(tables: Tables, user: int, item: int, label: int, context: Tokens, row: int, scratch: _Scratch) -> float:
    """Update the beliefs and affinities. Returns the chance of a like that the beliefs gave beforehand."""
    world, memory, fame = tables.world[0], tables.memory, _fame(tables, item)
    shared, size = _gather(tables, item, context, row, scratch)
    prior = _user_prior(tables, user) + affinity.shared_logit(memory, scratch.key[:shared], scratch.value)
    user_belief, item_belief = tables.user_beliefs[user], tables.item_beliefs[item]
    logit, error = beliefs.update_beliefs(user_belief, item_belief, fame, prior, label, scratch.spread)
    affinity.update_shared(memory, scratch.key[:shared], scratch.value, error)
    affinity.update_shared(memory, tables.user_key[user], tables.user_value[user], error)
    owner = tables.user_counts[user].serial
    affinity.update_affinity(memory, owner, scratch.key[:size], scratch.value, logit, label)
    world.bias += 0.005 * error
    world.usual_fame += fame * max(1 / (world.events + 1), 0.0002)
    return 1 / (1 + math.exp(min(-logit, 60.0)))


@step
def _enrol(tally: Any, serial: int, time: int, believed: Array, row: int) -> None:
    tally.serial, tally.first, tally.last = serial, time, time
    if len(believed):
        believed[row] = believed[0]


@step
def update(tables: Tables, log: Log, row: int, scratch: _Scratch) -> None:
    """Fold one event."""
    world, user, item, time, label = tables.world[0], log.user[row], log.item[row], log.time[row], int(log.value[row])
    user_tally, item_tally = tables.user_counts[user], tables.item_counts[item]
    if not user_tally.serial:
        world.users += 1
        _enrol(user_tally, world.users, time, tables.user_beliefs, user)
        if world.learning:
            beliefs.nudge(tables.user_beliefs[user], scramble(world.seed, world.users))
    if not item_tally.serial:
        world.items += 1
        _enrol(item_tally, world.items, time, tables.item_beliefs, item)
    forecast = world.odds / (1 + world.odds)
    if world.learning and world.likes_only:
        # With no skips in the log, each like is set against something that others liked lately.
        rival = tables.recent_likes[scramble(world.seed, world.events) % max(min(world.events, RECENT_LIKES), 1)]
        if rival != item and tables.item_counts[rival].serial:
            _learn(tables, user, rival, 0, log.context, row, scratch)
        tables.recent_likes[world.events % RECENT_LIKES] = item
    if world.learning:
        forecast = _learn(tables, user, item, label, log.context, row, scratch)
    counts.update_counts(user_tally, time, label, forecast, world.half_lives)
    counts.update_counts(item_tally, time, label, forecast, world.half_lives)
    items, times = tables.user_history[user, label], tables.user_history_times[user, label]
    seed = scramble(world.seed + user_tally.serial, label)
    update_history(items, times, item, time, world.reservoir, user_tally.total[label], seed)
    world.events += 1


@kernel
def replay(tables: Tables, log: Log, queries: Queries, out: Reading) -> None:
    """Fold the whole log. Each query, in time order, is read after the events known strictly before it."""
    scratch, asked = _scratch(tables, queries.context), 0
    for row in range(len(log.user)):
        due = asked
        while due < len(queries.item) and queries.time[due] <= log.known_at[row]:
            due += 1
        read(tables, queries, asked, due, scratch, out)
        update(tables, log, row, scratch)
        asked = due
    read(tables, queries, asked, len(queries.item), scratch, out)
