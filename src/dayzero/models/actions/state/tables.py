"""The arrays that make up State."""

from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows, Times

HALF_LIVES = 6
TYPE_SLOTS = 4
"""The commonest types of action have a slot each. The last slot is for all others."""
FACTORS = 32
AUDIENCE = 8
"""How many of an item's latest users it remembers."""
CONTENT_KINDS = ("text", "tags", "category", "number")

GLOBALS = np.dtype(
    [
        # Fixed at fit.
        ("half_lives", np.float64, (HALF_LIVES,)),  # rising
        ("visit_gap", np.int64),  # a longer pause ends a visit
        ("longest_pause", np.int64),
        # Folded from the log.
        ("newest", np.int64),
        ("paused", np.int64),  # the sum of what each pause had beyond the longest
        ("events", np.int64),
        ("repeats", np.int64),
        ("log_users", np.float64),  # summed over the items
        ("users", np.int64),
        ("items", np.int64),
        ("warm_rows", np.int64),  # in use, the blank one included
        ("ignored_rows", np.int64),
        ("choices", np.int64),  # that `recent` has held
    ]
)

ACTION_TYPE = np.dtype(
    [
        ("key", np.uint32),
        ("slot", np.int32),
        ("weight", np.float32),  # as a target; a dislike's is negative
        ("strength", np.float32),  # how much it says about the user: rarer types say more
    ]
)

PAST_ITEM = np.dtype(
    [
        ("time", np.int64),  # of the latest action on it
        ("item", np.int32),
        ("count", np.uint16),
        ("type", np.uint16),  # a row of `ActionTables.types`: that of the strongest action on it
    ]
)

USER = np.dtype(
    [
        ("last", np.int64),
        ("visit_start", np.int64),
        ("serial", np.uint32),  # order of first appearance, from 1; unlike a row number, it follows from the log
        ("ignored_row", np.int32),
        ("events", np.float32),
        ("visit_events", np.float32),
        ("log_gap", np.float32),  # seconds between the last two events
        # Running means over the user's actions, a quick one and a slow one.
        ("repeat_rate", np.float32, (2,)),
        ("log_popularity", np.float32, (2,)),
        ("log_trend", np.float32, (2,)),
        ("log_age", np.float32, (2,)),
        ("log_idle", np.float32, (2,)),
        ("type_rate", np.float32, (TYPE_SLOTS,)),
    ],
    align=True,
)

ITEM = np.dtype(
    [
        ("first", np.int64),
        ("last", np.int64),
        ("as_of", np.int64),  # the same in active time
        ("serial", np.uint32),
        ("warm_row", np.int32),  # of `neighbours` and `factors`; 0 until its first event
        ("events", np.float32),
        ("users", np.float32),  # events that were not repeats
        ("worth", np.float32),  # the sum of its events' weights
        ("log_gap", np.float32),
        ("recent_users", np.float32, (HALF_LIVES,)),  # `users`, decayed to `as_of`
        ("type_events", np.float32, (TYPE_SLOTS,)),
        ("audience", np.uint32, (AUDIENCE,)),  # users' serials, newest first
    ],
    align=True,
)

ITEM_FACTORS = np.dtype(
    [
        ("context", np.float32, (FACTORS,)),  # as a part of a history
        ("target", np.float32, (FACTORS,)),  # as a candidate
        ("context_squares", np.float32),  # sums of squared gradients, for AdaGrad
        ("target_squares", np.float32),
    ]
)

APPEAL = np.dtype(
    [
        ("items", np.float32),  # that have the token, and have had an event
        ("log_users", np.float32),  # summed over them
        ("log_ratio", np.float32),  # of their users to the usual item's, shrunk towards 0
    ]
)

TOKEN = np.dtype([("key", np.uint32), ("weight", np.float32), ("kind", np.uint8)])


class ActionTables(NamedTuple):
    """Row 0 of each table by user, item or segment is blank, and never changes."""

    globals: Array
    types: Array
    """The types of action known at fit. Row 0 stands for no type, and for any other."""
    users: Array
    history: Array
    """[users, k]: each user's latest distinct items, newest first."""
    user_segments: Rows
    """[users, width]: the user's features, as rows of `segments`."""
    ignored: Array
    """Like `history`, for items that were shown and not chosen. Only users who ignored some have a row."""
    items: Array
    published: Times
    arrived: Times
    """When each item was published, or else the time of the newest event when it was added."""
    tokens: Array
    """[items, width]: each item's tokens with no gaps, then keys of 0."""
    slot_kinds: Array
    """The kind of each of the slots in which an item's tokens are given."""
    appeal: Array
    """By the hash of a token: how the items with it have fared."""
    postings: Rows
    """By the hash of a token: the items that were added with it last."""
    neighbours: Array
    """Only items and segments with events have a row."""
    factors: Array
    """By the same rows."""
    recent: Rows
    """A ring of the items chosen last, from which `factors` draws its negatives."""
    segments: Rows
    """For each token of the users' features and then of the contexts: its row of `neighbours`."""
    popular: Rows
    """[half-lives, n]: the most popular items at each half-life, best first."""
    popular_keys: Array
    """What `popular` is sorted by."""
    rarity: Floats
    """Each item token's inverse document frequency, by its row in the fitted vocabulary."""
