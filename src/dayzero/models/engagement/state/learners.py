"""The online learners together: token weights, then factors on top of them, then tastes and affinities."""

from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows
from dayzero.base.hash_rng import scramble
from dayzero.base.kernels import CACHE_LINE, allocating_step, kernel, prefetch, prefetch_row, step
from dayzero.base.log import Tokens
from dayzero.base.logistic import sigmoid
from dayzero.models.engagement.state import affinity, exposure, online_factors, token_model
from dayzero.models.engagement.state.contexts import context_logit
from dayzero.models.engagement.state.counts import LIKE, SKIP, log_count
from dayzero.models.engagement.state.features import PAIR_LEARNERS, USER_LEARNERS
from dayzero.models.engagement.state.gaussian import SIZE, jitter
from dayzero.models.engagement.state.hash_table import prefetch_key
from dayzero.models.engagement.state.tables import Tables

_EXPOSURE = USER_LEARNERS.index(exposure.FEATURES[0])
_USER_FACTORS = USER_LEARNERS.index(online_factors.USER_FEATURES[0])

_TOKEN_LOGIT = PAIR_LEARNERS.index("token_logit")
_TASTE_MATCH = PAIR_LEARNERS.index("taste_match")
_TASTE_LOGIT = PAIR_LEARNERS.index("taste_logit")
_AFFINITY_LOGIT = PAIR_LEARNERS.index("affinity_logit")
_FACTORS = PAIR_LEARNERS.index(online_factors.FEATURES[0])
_AFFINITIES = PAIR_LEARNERS.index(affinity.FEATURES[0])

_BIAS_RATE = 0.005
_USUAL_RATE = 0.0002  # of the running means of popularity and age


class Scratch(NamedTuple):
    """The tokens of one impression without padding, and room to work."""

    key: Array
    value: Floats
    group: Array
    factors: Floats
    work: Floats


@allocating_step
def new_scratch(tables: Tables, context: Tokens) -> Scratch:
    most = tables.item_tokens.shape[1] + context.key.shape[1] + 1
    return Scratch(
        key=np.zeros(most, np.uint32),
        value=np.zeros(most, np.float32),
        group=np.zeros(most, np.uint8),
        factors=np.zeros(SIZE, np.float32),
        work=np.zeros((2, SIZE), np.float32),
    )


@step
def _put(out: Scratch, size: int, key: int, value: float, group: int) -> int:
    """Add a token unless its key is 0. Returns how many there then are."""
    out.key[size] = key
    out.value[size] = value
    out.group[size] = group
    return size + (key != 0)


@step
def _gather(tables: Tables, item: int, context: Tokens, row: int, out: Scratch) -> tuple[int, int]:
    """Collect an impression's tokens. Returns how many the token model shares (they come first), and all."""
    size = 0
    for slot in range(context.key.shape[1]):
        size = _put(out, size, context.key[row, slot], context.weight[row, slot], affinity.CONTEXT)
    for slot in range(tables.item_tokens.shape[1]):
        token = tables.item_tokens[item, slot]
        if not token.key:
            break
        size = _put(out, size, token.key, token.value, token.group)
    shared = size
    while shared and out.group[shared - 1] >= affinity.FIRST_MINHASH:
        shared -= 1
    size = _put(out, size, tables.item_counts[item].serial, 1.0, affinity.REPEAT)

    return shared, size


@step
def user_offset(tables: Tables, user: int, context: Tokens, row: int, scratch: Scratch) -> float:
    """The part of the logit that is the same for any item: the overall bias, the user's features and the context."""
    key = tables.user_token_keys[user]
    value = tables.user_token_values[user]
    summed = token_model.look_up(tables.token_model, key, value, scratch.factors)
    of_context = context_logit(tables.context_weights, context, row)
    return float(tables.totals[0].bias + summed.weight + of_context)


@step
def _log_popularity(tables: Tables, item: int) -> float:
    """Less the usual one."""
    total = tables.item_counts[item].total
    return float(log_count(total[SKIP], total[LIKE]) - tables.totals[0].usual_log_popularity)


@step
def start_user(tables: Tables, user: int) -> None:
    seed = scramble(tables.constants[0].seed, tables.user_counts[user].serial)
    tables.user_taste[user] = tables.user_taste[0]
    jitter(tables.user_taste[user], 0, seed)
    tables.user_factors[user] = tables.user_factors[0]
    online_factors.start_user(tables.user_factors[user], seed)


@step
def start_item(tables: Tables, item: int) -> None:
    tables.item_factors[item] = tables.item_factors[0]


@step
def read_user(tables: Tables, user: int, out: Floats) -> None:
    """Write `USER_LEARNERS`."""
    started = user if tables.user_counts[user].serial else 0
    exposure.read(tables.user_exposure[user], out[_EXPOSURE:])
    online_factors.read_user(tables.user_factors[started], out[_USER_FACTORS:])


@step
def read(
    tables: Tables, user: int, offset: float, item: int, context: Tokens, row: int, scratch: Scratch, out: Floats
) -> None:
    """Write `PAIR_LEARNERS`. `offset` is the `user_offset`."""
    owner = tables.user_counts[user].serial
    # Until their first event, a user and an item are the priors in row 0.
    started_user = user if owner else 0
    started_item = item if tables.item_counts[item].serial else 0

    shared, size = _gather(tables, item, context, row, scratch)
    summed = token_model.look_up(tables.token_model, scratch.key[:shared], scratch.value, scratch.factors)
    token_logit = offset + summed.weight
    logit = online_factors.read(
        tables.user_factors[started_user],
        tables.item_factors[started_item],
        _log_popularity(tables, item),
        token_logit,
        out[_FACTORS:],
    )
    taste = token_model.match(tables.user_taste[started_user], scratch.factors)
    correction = 0.0
    if owner:
        key = scratch.key[:size]
        own = out[_AFFINITIES:]
        correction = affinity.read(tables.affinities, owner, key, scratch.value, scratch.group, own)

    out[_TOKEN_LOGIT] = token_logit
    out[_TASTE_MATCH] = taste
    out[_TASTE_LOGIT] = logit + taste
    out[_AFFINITY_LOGIT] = logit + correction


@step
def update(
    tables: Tables, user: int, item: int, age: float, label: int, context: Tokens, row: int, scratch: Scratch
) -> float:
    """Learn from one event. Returns the chance of a like that the plain factors gave beforehand."""
    totals = tables.totals[0]
    owner = tables.user_counts[user].serial
    item_factors = tables.item_factors[item]
    log_popularity = _log_popularity(tables, item)
    offset = user_offset(tables, user, context, row, scratch)
    shared, size = _gather(tables, item, context, row, scratch)
    shared_keys = scratch.key[:shared]
    summed = token_model.look_up(tables.token_model, shared_keys, scratch.value, scratch.factors)

    usual_rate = max(1 / (totals.events + 1), _USUAL_RATE)
    totals.usual_log_popularity += log_popularity * usual_rate
    if label or not tables.constants[0].likes_only:  # the user never met a sampled negative
        events = tables.user_counts[user].total[SKIP] + tables.user_counts[user].total[LIKE]
        means = tables.user_exposure[user]
        bias = online_factors.item_bias(item_factors)
        extra_age = age - totals.usual_age
        exposure.update(means, events, bias, log_popularity, summed.weight, extra_age)
        totals.usual_age += extra_age * usual_rate

    logit, slope = online_factors.update(
        tables.user_factors[user], item_factors, log_popularity, offset + summed.weight, label, scratch.work
    )
    taste = tables.user_taste[user]
    token_model.update(
        tables.token_model,
        shared_keys,
        scratch.value,
        scratch.factors,
        summed.variance,
        taste,
        logit,
        slope,
        label,
        scratch.work[0],
    )
    _update_user_offset(tables, user, slope)
    affinity.update(tables.affinities, owner, scratch.key[:size], scratch.value, logit, label)
    return sigmoid(logit)


@step
def _update_user_offset(tables: Tables, user: int, slope: float) -> None:
    tables.totals[0].bias += _BIAS_RATE * slope
    for slot in range(tables.user_token_keys.shape[1]):
        key = tables.user_token_keys[user, slot]
        if key:
            token_model.update_weight(tables.token_model, key, tables.user_token_values[user, slot], slope)


@kernel
def token_factors(tables: Tables, items: Rows, no_context: Tokens) -> Floats:
    factors = np.zeros((len(items), SIZE), np.float32)
    scratch = new_scratch(tables, no_context)
    for at in range(len(items)):
        shared, _ = _gather(tables, items[at], no_context, 0, scratch)
        token_model.look_up(tables.token_model, scratch.key[:shared], scratch.value, factors[at])
    return factors


@step
def prefetch_item(tables: Tables, item: int) -> None:
    """Start loading what `read` needs of an item."""
    prefetch_row(tables.item_counts, item)
    online_factors.prefetch_means(tables.item_factors, item)
    for byte in (0, CACHE_LINE):  # most of a long row is empty, and the processor fetches what follows these
        prefetch(tables.item_tokens, item, byte)


@step
def prefetch_affinities(tables: Tables, user: int, item: int) -> None:
    """Start loading a user's affinities for an item's tokens. Its own row should have arrived by now."""
    owner = tables.user_counts[user].serial
    prefetch_key(tables.affinities, owner, tables.item_counts[item].serial)
    for slot in range(tables.item_tokens.shape[1]):
        token = tables.item_tokens[item, slot]
        if not token.key:
            break
        prefetch_key(tables.affinities, owner, token.key)


@step
def prefetch_user(tables: Tables, user: int) -> None:
    prefetch_row(tables.user_counts, user)
    prefetch_row(tables.user_factors, user)
    prefetch_row(tables.user_taste, user)
    prefetch_row(tables.user_exposure, user)
    prefetch_row(tables.user_history, user)
