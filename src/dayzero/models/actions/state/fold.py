"""`update`: fold events into State."""

import math
from typing import Any

import numpy as np

from dayzero.base.arrays import Floats
from dayzero.base.kernels import kernel, prefetch_row, step
from dayzero.base.log import Log, Tokens
from dayzero.models import neighbours
from dayzero.models.actions.state import content, factors, history, popularity
from dayzero.models.actions.state.tables import FACTORS, TYPE_SLOTS, ActionTables

_LINKED = 20  # of the user's latest items
_BACKWARDS = 0.3  # the weight of a link against the order of the actions
_ACROSS_VISITS = 0.5
_MEAN_RATES = (0.3, 0.03)


@kernel
def update(tables: ActionTables, log: Log, start: int, stop: int) -> None:
    """Fold these rows of the log. `neighbours` and `ignored` must have room for the rows that they add."""
    work = np.zeros((2, FACTORS), np.float32)
    for row in range(start, stop):
        if row + 2 < stop:
            _expect_rows(tables, log.user[row + 2], log.item[row + 2])
            _expect_history(tables, log.user[row + 1], log.item[row + 1])
        user = log.user[row]
        item = log.item[row]
        time = log.time[row]
        action_type = type_row(tables, log.type[row])
        if not log.value[row]:
            _ignore(tables, user, item, time)
        elif tables.types[action_type].weight < 0:
            past = tables.history[user]
            history.move_to_front(past, history.place_of(past, item), item, time, action_type)
        else:
            _act(tables, user, item, time, action_type, work)
            _link_segments(tables, user, item, log.context, row)


@step
def _expect_rows(tables: ActionTables, user: int, item: int) -> None:
    """An event touches some 200 cache lines, each found through another. So they are loaded in three stages."""
    prefetch_row(tables.users, user)
    prefetch_row(tables.history, user)
    prefetch_row(tables.items, item)


@step
def _expect_history(tables: ActionTables, user: int, item: int) -> None:
    prefetch_row(tables.neighbours, tables.items[item].warm_row)
    prefetch_row(tables.factors, tables.items[item].warm_row)
    for place in range(min(_LINKED, tables.history.shape[1])):
        prefetch_row(tables.items, tables.history[user, place].item)


@step
def _expect_links(tables: ActionTables, user: int, item: int) -> None:
    for place in range(min(_LINKED, tables.history.shape[1])):
        row = tables.items[tables.history[user, place].item].warm_row
        if not row:
            break
        neighbours.expect(tables.neighbours, row, tables.items[item].serial)


@step
def type_row(tables: ActionTables, key: int) -> int:
    for row in range(1, len(tables.types)):
        if tables.types[row].key == key:
            return row
    return 0


@step
def _ignore(tables: ActionTables, user: int, item: int, time: int) -> None:
    record = tables.users[user]
    if not record.ignored_row:
        record.ignored_row = tables.globals[0].ignored_rows
        tables.globals[0].ignored_rows += 1
    ignored = tables.ignored[record.ignored_row]
    history.move_to_front(ignored, history.place_of(ignored, item), item, time, 0)


@step
def _act(tables: ActionTables, user: int, item: int, time: int, action_type: int, work: Floats) -> None:
    shared = tables.globals[0]
    past = tables.history[user]
    place = history.place_of(past, item)
    is_repeat = place >= 0
    _expect_links(tables, user, item)
    popularity.advance(tables, time)
    shared.repeats += is_repeat

    if not tables.users[user].serial:
        shared.users += 1
        tables.users[user].serial = shared.users
    count_for_user(tables, tables.users[user], item, time, action_type, is_repeat)
    _count_for_item(tables, tables.users[user].serial, item, time, action_type, is_repeat)
    if not is_repeat:
        factors.update(tables, user, history.length_of(past), item, work)
    if place != 0:  # the same item twice running says nothing about other items
        _link_to_history(tables, user, item, time)
    if is_repeat and _outweighs(tables.types[past[place].type], tables.types[action_type]):
        action_type = past[place].type
    history.move_to_front(past, place, item, time, action_type)
    _clear_ignored(tables, user, item)


@step
def _outweighs(earlier: Any, later: Any) -> bool:
    return earlier.weight < 0 or earlier.strength > later.strength


@step
def _clear_ignored(tables: ActionTables, user: int, item: int) -> None:
    """An item that the user has chosen is no longer one that they ignore."""
    ignored = tables.ignored[tables.users[user].ignored_row]
    place = history.place_of(ignored, item)
    if place >= 0:
        ignored[place].count = 0


@step
def count_for_user(tables: ActionTables, user: Any, item: int, time: int, action_type: int, is_repeat: bool) -> None:
    """Call it before the item counts the event."""
    shared = tables.globals[0]
    if not user.events:
        user.last = user.visit_start = time
    if time - user.last > shared.visit_gap:
        user.visit_start = time
        user.visit_events = 0
    user.log_gap = popularity.log_seconds(time - user.last)
    user.last = max(user.last, time)
    user.events += 1
    user.visit_events += 1

    chosen = tables.items[item]
    log_popularity = popularity.log_popularity(chosen)
    log_trend = popularity.log_recent_users(tables, chosen, popularity.TREND)
    log_age = popularity.log_age(tables, item, time)
    log_idle = popularity.log_idle(tables, chosen, time)
    for pace in range(len(_MEAN_RATES)):
        rate = max(_MEAN_RATES[pace], 1 / user.events)
        user.repeat_rate[pace] += rate * (is_repeat - user.repeat_rate[pace])
        user.log_popularity[pace] += rate * (log_popularity - user.log_popularity[pace])
        user.log_trend[pace] += rate * (log_trend - user.log_trend[pace])
        user.log_age[pace] += rate * (log_age - user.log_age[pace])
        user.log_idle[pace] += rate * (log_idle - user.log_idle[pace])
    for slot in range(TYPE_SLOTS):
        user.type_rate[slot] += rate * ((slot == tables.types[action_type].slot) - user.type_rate[slot])


@step
def _count_for_item(
    tables: ActionTables, user_serial: int, row: int, time: int, action_type: int, is_repeat: bool
) -> None:
    shared = tables.globals[0]
    item = tables.items[row]
    if not item.serial:
        shared.items += 1
        item.serial = shared.items
        item.first = item.last = time
        item.as_of = popularity.active_time(tables, time)
        item.warm_row = item.warm_row or _new_warm_row(tables)
        factors.start(tables.factors[item.warm_row], item.serial)
        content.post(tables, row)
    item.log_gap = popularity.log_idle(tables, item, time)
    item.first = min(item.first, time)
    item.events += 1
    item.users += not is_repeat
    item.worth += tables.types[action_type].weight
    item.type_events[tables.types[action_type].slot] += 1
    popularity.count_users(tables, row, time, 0.0 if is_repeat else 1.0)

    if not is_repeat:
        content.count_appeal(tables, row)
    content.put_first(item.audience, user_serial)


@step
def _new_warm_row(tables: ActionTables) -> int:
    tables.globals[0].warm_rows += 1
    return tables.globals[0].warm_rows - 1


@step
def _link_to_history(tables: ActionTables, user: int, item: int, time: int) -> None:
    """Link an item with the user's latest ones, both ways, by weights that fall with their distance."""
    shared = tables.globals[0]
    past = tables.history[user]
    chosen = tables.items[item]
    own_row = tables.neighbours[chosen.warm_row]
    neighbours.count_event(own_row, chosen.as_of, shared.half_lives[-1])
    start = end = 0
    for place in range(min(_LINKED, len(past))):
        earlier = past[place]
        if not earlier.item:
            break
        if place == end:
            start = place
            end = history.end_of_basket(past, start, len(past))
        if earlier.item == item or tables.types[earlier.type].weight < 0:
            continue
        distance = (start + end + 1) / 2  # the items of a basket have no order
        weight = 1.0 if time - earlier.time <= shared.visit_gap else _ACROSS_VISITS
        follows = weight / distance**2
        near = weight / distance
        together = math.sqrt(near)
        backwards = 1.0 if earlier.time == time else _BACKWARDS
        other = tables.items[earlier.item]
        neighbours.link(tables.neighbours[other.warm_row], item, chosen.serial, follows, near, together)
        neighbours.link(own_row, earlier.item, other.serial, follows * backwards, near * backwards, together)


@step
def segment_count(tables: ActionTables, context: Tokens) -> int:
    return tables.user_segments.shape[1] + context.index.shape[1]


@step
def segment_at(tables: ActionTables, user: int, context: Tokens, row: int, slot: int) -> int:
    """One of the segments that a user in a context belongs to, or 0. The contexts' fill the table from its end."""
    own = tables.user_segments.shape[1]
    return tables.user_segments[user, slot] if slot < own else -context.index[row, slot - own]


@step
def _link_segments(tables: ActionTables, user: int, item: int, context: Tokens, row: int) -> None:
    """A segment, such as a country or a page, has neighbours too: the items chosen there."""
    for slot in range(segment_count(tables, context)):
        segment = segment_at(tables, user, context, row, slot)
        if segment:
            tables.segments[segment] = tables.segments[segment] or _new_warm_row(tables)
            chosen_there = tables.neighbours[tables.segments[segment]]
            neighbours.count_event(chosen_there, tables.items[item].as_of, tables.globals[0].half_lives[-2])
            neighbours.link(chosen_there, item, tables.items[item].serial, 0.0, 0.0, 1.0)
