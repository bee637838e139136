"""The two operations on State, `read` and `update`, and the replay that interleaves them."""

from typing import Any

from dayzero.base.arrays import Floats
from dayzero.base.hash_rng import scramble
from dayzero.base.kernels import kernel, step
from dayzero.base.log import Log, Queries
from dayzero.base.units import NEVER
from dayzero.models.engagement.state import beliefs, counts, learners
from dayzero.models.engagement.state.gaussian import nudge
from dayzero.models.engagement.state.history import read_history, update_history
from dayzero.models.engagement.state.learners import Scratch
from dayzero.models.engagement.state.tables import ITEM_SIGNALS, StateFeatures, Tables

_COUNTS, _ITEM = len(counts.SIGNALS), len(ITEM_SIGNALS)


@step
def _read_user(tables: Tables, user: int, time: int, out: StateFeatures, row: int) -> None:
    world, tally = tables.world[0], tables.user_counts[user]
    counts.read_counts(tally, time, world.half_lives, world.odds, out.user[row])
    if world.learning:
        learners.read_user(tables, user, out.user[row, _COUNTS:])
    for label in range(2):
        seed = scramble(world.seed + tally.serial, tally.total[label])
        items, times = tables.user_history[user, label], tables.user_history_times[user, label]
        read_history(items, times, time - world.window, seed, out.history[row, label])


@step
def _age(tables: Tables, item: int, time: int) -> float:
    """Log seconds since the item's publication, or else since its first event."""
    tally, published = tables.item_counts[item], tables.item_published[item]
    return counts.log_seconds(time - (published if published != NEVER else tally.first if tally.serial else time))


@step
def _read_item(tables: Tables, item: int, time: int, out: Floats) -> None:
    world = tables.world[0]
    out[0] = _age(tables, item, time)
    counts.read_counts(tables.item_counts[item], time, world.half_lives, world.odds, out[1:])


@step
def read(tables: Tables, queries: Queries, start: int, stop: int, scratch: Scratch, out: StateFeatures) -> None:
    """Write what is known now about these queries to zeroed `out`."""
    offset, learning = 0.0, tables.world[0].learning
    for row in range(start, stop):
        asker = min(row, len(queries.user) - 1)
        user, item, time = queries.user[asker], queries.item[row], queries.time[asker]
        if asker == row:
            _read_user(tables, user, time, out, row)
            offset = learners.user_offset(tables, user, scratch) if learning else 0.0
        if out.pair.shape[1]:
            _read_item(tables, item, time, out.pair[row])
        if learning:
            learners.expect_item(tables, queries.item[min(row + 2, len(queries.item) - 1)])
            learners.read(tables, user, offset, item, queries.context, asker, scratch, out.pair[row, _ITEM:])


@step
def _enrol(tables: Tables, user: int, item: int, time: int) -> None:
    """Start the records of a user or an item at its first event."""
    world = tables.world[0]
    if not tables.user_counts[user].serial:
        world.users += 1
        _start(tables.user_counts[user], world.users, time)
        if world.learning:
            seed = scramble(world.seed, world.users)
            tables.user_taste[user] = tables.user_taste[0]
            nudge(tables.user_taste[user], 0, seed)
            tables.user_beliefs[user] = tables.user_beliefs[0]
            beliefs.start_user(tables.user_beliefs[user], seed)
    if not tables.item_counts[item].serial:
        world.items += 1
        _start(tables.item_counts[item], world.items, time)
        if world.learning:
            tables.item_beliefs[item] = tables.item_beliefs[0]


@step
def _start(tally: Any, serial: int, time: int) -> None:
    tally.serial, tally.first, tally.last = serial, time, time


@step
def _rival(tables: Tables, item: int) -> int:
    """With no skips in the log, the learners set each like against something that others liked lately."""
    world, recent = tables.world[0], tables.recent_likes
    rival = recent[scramble(world.seed, world.events) % max(min(world.events, len(recent)), 1)]
    recent[world.events % len(recent)] = item
    return rival if rival != item and tables.item_counts[rival].serial else 0


@step
def update(tables: Tables, log: Log, row: int, scratch: Scratch) -> None:
    """Fold one event."""
    world, user, item, time, label = (tables.world[0], log.user[row], log.item[row], log.time[row], int(log.value[row]))
    _enrol(tables, user, item, time)
    forecast = world.odds / (1 + world.odds)
    if world.learning:
        rival = _rival(tables, item) if world.likes_only else 0
        for turn in range(0 if rival else 1, 2):  # one call site, as each is compiled in full
            lesson, outcome = item if turn else rival, label * turn
            age = _age(tables, lesson, time)
            forecast = learners.update(tables, user, lesson, age, outcome, log.context, row, scratch)
    tally = tables.user_counts[user]
    counts.update_counts(tally, time, label, forecast, world.half_lives)
    counts.update_counts(tables.item_counts[item], time, label, forecast, world.half_lives)
    items, times = tables.user_history[user, label], tables.user_history_times[user, label]
    seed = scramble(world.seed + tally.serial, label)
    update_history(items, times, item, time, world.reservoir, tally.total[label], seed)
    world.events += 1


@kernel
def replay(tables: Tables, log: Log, queries: Queries, out: StateFeatures) -> None:
    """Fold the whole log. Each query, in time order, is read after the events known strictly before it."""
    scratch, asked = learners.new_scratch(tables, queries.context), 0
    for row in range(len(log.user)):
        due = asked
        learners.expect_user(tables, log.user[min(row + 2, len(log.user) - 1)])
        while due < len(queries.item) and queries.time[due] <= log.known_at[row]:
            due += 1
        read(tables, queries, asked, due, scratch, out)
        update(tables, log, row, scratch)
        asked = due
    read(tables, queries, asked, len(queries.item), scratch, out)
