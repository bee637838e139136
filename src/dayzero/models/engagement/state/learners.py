"""The online learners together: token weights, then beliefs on top of them, then tastes and affinities."""

import math
from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.kernels import kernel, prefetch_row, step
from dayzero.base.log import Tokens
from dayzero.models.engagement.state import affinity, beliefs, lexicon
from dayzero.models.engagement.state.gaussian import SIZE, chance
from dayzero.models.engagement.state.memory import expect
from dayzero.models.engagement.state.tables import DIET, LEARNER_SIGNALS, Tables

_BELIEFS, _AFFINITY = (LEARNER_SIGNALS.index(part.SIGNALS[0]) for part in (beliefs, affinity))
_CONTEXT, _REPEAT = affinity.GROUPS.index("context"), affinity.GROUPS.index("repeat")
_BIAS_RATE, _FAME_RATE, _DIET_RATE = 0.005, 0.0002, 0.05


class Scratch(NamedTuple):
    """The tokens of one impression without padding, and room to work."""

    key: Array
    value: Floats
    group: Array
    factors: Floats
    work: Floats


@kernel
def new_scratch(tables: Tables, context: Tokens) -> Scratch:
    most = tables.item_tokens.shape[1] + context.key.shape[1] + 1
    key, value, group = np.zeros(most, np.uint32), np.zeros(most, np.float32), np.zeros(most, np.uint8)
    return Scratch(key, value, group, np.zeros(SIZE, np.float32), np.zeros((2, SIZE), np.float32))


@step
def _gather(tables: Tables, owner: int, item: int, context: Tokens, row: int, out: Scratch) -> tuple[int, int]:
    """Collect an impression's tokens. Returns how many are in the lexicon (they come first), and how many in all."""
    size = 0
    for slot in range(context.key.shape[1]):
        out.key[size], out.value[size], out.group[size] = (context.key[row, slot], context.weight[row, slot], _CONTEXT)
        size += context.key[row, slot] != 0
    for slot in range(tables.item_tokens.shape[1]):
        token = tables.item_tokens[item, slot]
        if not token.key:
            break
        out.key[size], out.value[size], out.group[size] = token.key, token.value, token.group
        size += 1
    shared = size
    while shared and out.group[shared - 1] >= affinity.KIN:
        shared -= 1
    serial = tables.item_counts[item].serial
    out.key[size], out.value[size], out.group[size] = serial, 1, _REPEAT
    size += serial != 0
    expect(tables.lexicon, lexicon.EVERYONE, out.key[:shared])
    expect(tables.affinities, owner, out.key[: size if owner else 0])
    return shared, size


@step
def user_offset(tables: Tables, user: int, scratch: Scratch) -> float:
    """The overall bias, and the weights of the user's own features."""
    weight, _ = lexicon.look_up(tables.lexicon, tables.user_key[user], tables.user_value[user], scratch.factors)
    return float(tables.world[0].bias + weight)


@step
def _fame(tables: Tables, item: int) -> float:
    total = tables.item_counts[item].total
    return float(math.log(np.float32(1 + total[0] + total[1])) - tables.world[0].usual_fame)


@step
def read_user(tables: Tables, user: int, out: Floats) -> None:
    for part in range(len(DIET)):
        out[part] = tables.user_diet[user, part]
    beliefs.read_user(tables.user_beliefs[user if tables.user_counts[user].serial else 0], out[len(DIET) :])


@step
def read(
    tables: Tables, user: int, offset: float, item: int, context: Tokens, row: int, scratch: Scratch, out: Floats
) -> None:
    """Write `LEARNER_SIGNALS`."""
    owner = tables.user_counts[user].serial
    shared, size = _gather(tables, owner, item, context, row, scratch)
    offset += lexicon.look_up(tables.lexicon, scratch.key[:shared], scratch.value, scratch.factors)[0]
    user, believed = user if owner else 0, item if tables.item_counts[item].serial else 0
    fame = _fame(tables, item)
    logit = beliefs.read(tables.user_beliefs[user], tables.item_beliefs[believed], fame, offset, out[_BELIEFS:])
    taste, correction = lexicon.match(tables.user_taste[user], scratch.factors), 0.0
    if owner:
        key = scratch.key[:size]
        correction = affinity.read(tables.affinities, owner, key, scratch.value, scratch.group, out[_AFFINITY:])
    out[0], out[1], out[2], out[3] = offset, taste, logit + taste, logit + correction


@step
def _update_diet(tables: Tables, user: int, meal: tuple[float, float, float, float]) -> None:
    total, diet = tables.user_counts[user].total, tables.user_diet[user]
    rate = max(_DIET_RATE, 1 / (total[0] + total[1] + 2))
    for part in range(len(DIET)):
        diet[part] += rate * (meal[part] - diet[part])


@step
def update(
    tables: Tables, user: int, item: int, age: float, label: int, context: Tokens, row: int, scratch: Scratch
) -> float:
    """Learn from one event. Returns the chance of a like that the beliefs gave beforehand."""
    world, fame, offset = tables.world[0], _fame(tables, item), user_offset(tables, user, scratch)
    settling = max(1 / (world.events + 1), _FAME_RATE)
    owner = tables.user_counts[user].serial
    shared, size = _gather(tables, owner, item, context, row, scratch)
    key, value, taste = scratch.key, scratch.value, tables.user_taste[user]
    weight, doubt = lexicon.look_up(tables.lexicon, key[:shared], value, scratch.factors)
    if label or not world.likes_only:
        _update_diet(tables, user, (beliefs.item_bias(tables.item_beliefs[item]), fame, weight, age - world.usual_age))
        world.usual_age += (age - world.usual_age) * settling
    base = beliefs.update(
        tables.user_beliefs[user], tables.item_beliefs[item], fame, offset + weight, label, scratch.work
    )
    logit, slope = base
    lexicon.update(tables.lexicon, key[:shared], value, taste, (scratch.factors, doubt), base, label, scratch.work[0])
    for slot in range(tables.user_key.shape[1]):
        if tables.user_key[user, slot]:
            lexicon.update_weight(tables.lexicon, tables.user_key[user, slot], tables.user_value[user, slot], slope)
    affinity.update(tables.affinities, owner, key[:size], value, logit, label)
    world.bias += _BIAS_RATE * slope
    world.usual_fame += fame * settling
    return chance(logit)


@kernel
def token_factors(tables: Tables, items: Rows, no_context: Tokens) -> Floats:
    factors, scratch = np.zeros((len(items), SIZE), np.float32), new_scratch(tables, no_context)
    for at in range(len(items)):
        shared, _ = _gather(tables, 0, items[at], no_context, 0, scratch)
        lexicon.look_up(tables.lexicon, scratch.key[:shared], scratch.value, factors[at])
    return factors


@kernel
def store_tokens(item_tokens: Array, rows: Rows, slots: Array) -> None:
    for at in range(len(rows)):
        size = 0
        for slot in range(slots.shape[1]):
            item_tokens[rows[at], slot].key = 0
            if slots[at, slot].key:
                item_tokens[rows[at], size] = slots[at, slot]
                size += 1


@step
def expect_item(tables: Tables, item: int) -> None:
    """Start loading what `read` needs of an item."""
    prefetch_row(tables.item_counts, item)
    prefetch_row(tables.item_beliefs, item)
    prefetch_row(tables.item_tokens, item)


@step
def expect_user(tables: Tables, user: int) -> None:
    prefetch_row(tables.user_counts, user)
    prefetch_row(tables.user_beliefs, user)
    prefetch_row(tables.user_taste, user)
    prefetch_row(tables.user_diet, user)
    prefetch_row(tables.user_history, user)
