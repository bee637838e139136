"""The arrays that make up State."""

from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows, Times
from dayzero.models.engagement.state import affinity, counts, exposure, online_factors, token_model
from dayzero.models.engagement.state.gaussian import GAUSSIAN

CONSTANTS = np.dtype(
    [
        ("half_lives", np.float64, counts.HALF_LIVES),
        ("usual_odds", np.float64),  # of a like, in training
        ("window", np.int64),
        ("history_pool", np.int64),  # the slots that a history is read from
        ("seed", np.int64),
        ("reservoir", np.bool_),
        ("likes_only", np.bool_),
        ("has_learners", np.bool_),
    ],
    align=True,
)
TOTALS = np.dtype(
    [
        ("events", np.int64),
        ("users", np.int64),
        ("items", np.int64),
        ("bias", np.float64),
        ("usual_log_popularity", np.float64),
        ("usual_age", np.float64),
    ]
)
TOKEN = np.dtype([("key", np.uint32), ("value", np.float32), ("group", np.uint8)])


class Tables(NamedTuple):
    """Those of a part that a State lacks have no rows."""

    constants: Array
    """One record, fixed at fit."""
    totals: Array
    """One record, folded from the whole log."""
    token_model: Array
    affinities: Array
    slot_groups: Array
    """The affinity group of each of an item's token slots."""
    recent_likes: Rows
    context_weights: Floats

    user_counts: Array
    user_history: Rows
    user_history_times: Times
    user_factors: Array
    user_taste: Array
    user_exposure: Floats
    user_token_keys: Array
    user_token_values: Floats

    item_counts: Array
    item_published: Times
    item_factors: Array
    item_tokens: Array
    """Each item's tokens with no gaps, then keys of 0."""


USER_TABLES = tuple(name for name in Tables._fields if name.startswith("user_"))
ITEM_TABLES = tuple(name for name in Tables._fields if name.startswith("item_"))
"""These have a row for each user, or for each item. Row 0 holds the priors, and never changes."""


def no_tables() -> Tables:
    """Every table with its type and no rows, so that one compiled kernel serves every State."""
    return Tables(
        constants=np.zeros(0, CONSTANTS),
        totals=np.zeros(0, TOTALS),
        token_model=np.zeros(0, token_model.ENTRY),
        affinities=np.zeros(0, affinity.ENTRY),
        slot_groups=np.zeros(0, np.uint8),
        recent_likes=np.zeros(0, np.int32),
        context_weights=np.zeros(0, np.float32),
        user_counts=np.zeros(0, counts.COUNTS),
        user_history=np.zeros((0, 2, 0), np.int32),
        user_history_times=np.zeros((0, 2, 0), np.int64),
        user_factors=np.zeros(0, online_factors.FACTORS),
        user_taste=np.zeros(0, GAUSSIAN),
        user_exposure=np.zeros((0, len(exposure.FEATURES)), np.float32),
        user_token_keys=np.zeros((0, 0), np.uint32),
        user_token_values=np.zeros((0, 0), np.float32),
        item_counts=np.zeros(0, counts.COUNTS),
        item_published=np.zeros(0, np.int64),
        item_factors=np.zeros(0, online_factors.FACTORS),
        item_tokens=np.zeros((0, 0), TOKEN),
    )
