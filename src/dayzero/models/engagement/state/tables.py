"""The arrays that make up State, and the signals that are read from them."""

from typing import NamedTuple

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows, Times
from dayzero.models.engagement.state import affinity, beliefs, counts

DIET = ("diet_bias", "diet_fame", "diet_tokens", "diet_age")
"""Running means over the items that a user met. Which items reach someone says much, whatever the labels."""
USER_SIGNALS = (*(f"user_{name}" for name in counts.SIGNALS), *DIET, *beliefs.USER_SIGNALS)
ITEM_SIGNALS = ("item_age", *(f"item_{name}" for name in counts.SIGNALS))
LEARNER_SIGNALS = ("token_weights", "taste_match", "taste_logit", "affinity_logit", *beliefs.SIGNALS, *affinity.SIGNALS)

TOKEN = np.dtype([("key", np.uint32), ("value", np.float32), ("group", np.uint8)])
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
        ("usual_age", np.float64),
    ],
    align=True,
)


class Tables(NamedTuple):
    """Names that start with `user` or `item` have a row for each. Row 0 holds the priors, and never changes."""

    world: Array
    lexicon: Array
    affinities: Array
    groups: Array
    """The affinity group of each of an item's token slots."""
    recent_likes: Rows
    user_counts: Array
    user_beliefs: Array
    user_taste: Array
    user_diet: Floats
    user_history: Rows
    user_history_times: Times
    user_key: Array
    user_value: Floats
    item_counts: Array
    item_beliefs: Array
    item_published: Times
    item_tokens: Array
    """Each item's tokens with no gaps, then keys of 0."""


class StateFeatures(NamedTuple):
    """What State knew for n queries. The user's parts have one row where all share a user and a moment."""

    history: Rows
    """[n, 2, k]: skips, then likes."""
    user: Floats
    pair: Floats
