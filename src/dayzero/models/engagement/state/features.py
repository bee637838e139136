"""The parts that State can have, and the named features that are read from them."""

from typing import Literal, NamedTuple

from dayzero.base.arrays import Floats, Rows
from dayzero.models.engagement.state import affinity, counts, exposure, online_factors

Part = Literal["counts", "history", "learners", "contexts"]
"""Every State has counts. `learners` are the token model, the online factors, the affinities and the exposure.

`contexts` are fixed weights for the tokens of a context. They add to the logit, and give no feature of their own.
"""

USER_COUNTS = tuple(f"user_{name}" for name in counts.FEATURES)
USER_LEARNERS = (*exposure.FEATURES, *online_factors.USER_FEATURES)
ITEM_COUNTS = ("item_age", *(f"item_{name}" for name in counts.FEATURES))
PAIR_LEARNERS = (
    "token_logit",
    "taste_match",
    "taste_logit",
    "affinity_logit",
    *online_factors.FEATURES,
    *affinity.FEATURES,
)


class FeatureNames(NamedTuple):
    user: tuple[str, ...] = ()
    """Those that do not depend on the item."""
    pair: tuple[str, ...] = ()


COUNT_FEATURES = FeatureNames(USER_COUNTS, ITEM_COUNTS)
ALL_FEATURES = FeatureNames(USER_COUNTS + USER_LEARNERS, ITEM_COUNTS + PAIR_LEARNERS)
"""In the order in which the kernels write them. Those of a part that a State lacks are 0."""


class StateFeatures(NamedTuple):
    """What State knew for n queries. `history` and `user` have one row where all share a user and a moment."""

    history: Rows
    """[n, 2, k]: skips, then likes."""
    user: Floats
    pair: Floats
    """Columns as in the `FeatureNames` that the model reads."""
