"""State's features in groups that a person can name. Leaving one out shows what it adds."""

from collections.abc import Mapping
from typing import NamedTuple

from dayzero.base.arrays import Floats
from dayzero.models.engagement.state.features import ALL_FEATURES, FeatureNames, StateFeatures

_LOGITS = tuple(name for name in ALL_FEATURES.pair if "logit" in name and name != "token_logit")


class FeatureGroup(NamedTuple):
    reason: str
    prefixes: tuple[str, ...]
    """Of its features' names."""
    terms: Mapping[str, tuple[str, ...]]
    """Each of its features that is also a term of some logits, with those logits."""
    is_general: bool = False
    """Whether it is the same for any item."""


def _affinities(reason: str, *groups: str) -> FeatureGroup:
    prefixes = tuple(f"{group}_" for group in groups)
    return FeatureGroup(reason, prefixes, {f"{group}_weight": ("affinity_logit",) for group in groups})


FEATURE_GROUPS = {
    "user": FeatureGroup(
        "how readily this user likes things, lately and overall",
        ("user_",),
        {"user_bias": _LOGITS},
        is_general=True,
    ),
    "item": FeatureGroup("the item's age and how it has fared", ("item_",), {"item_bias": _LOGITS}),
    "exposure": FeatureGroup("the sort of items that this user usually meets", ("exposure_",), {}, is_general=True),
    "factors": FeatureGroup(
        "what users with similar tastes made of the item",
        ("factors_",),
        {"factors_bold": ("logit_bold",), "factors_steady": ("logit_steady",)},
    ),
    "taste": FeatureGroup(
        "this user's broad taste in content",
        ("taste_match",),
        {"taste_match": ("taste_logit",)},
    ),
    "words": _affinities("this user's past reactions to the same words", "text"),
    "attributes": _affinities(
        "this user's past reactions to the same tags, categories or numbers", "tags", "category", "number"
    ),
    "minhash": _affinities(
        "this user's past reactions to this item or near-identical ones",
        "minhash_2",
        "minhash_4",
        "minhash_10",
        "repeat",
    ),
    "context": _affinities("this user's past reactions in the same context", "context")._replace(is_general=True),
}

ITEM_AGE = FeatureGroup("the item's age", ("item_age", "item_since_", "item_gap"), {})
ITEM_RECORD = FeatureGroup(
    "how the item has fared",
    ("item_rate", "item_count", "item_trend", "item_surprise", "item_bias", "item_variance"),
    {"item_bias": _LOGITS},
)
_CONTENT = FeatureGroup(
    "how items with the same words and attributes have fared with everyone", ("token_logit",), {"token_logit": _LOGITS}
)
REASON_GROUPS = (ITEM_AGE, ITEM_RECORD, _CONTENT, *(group for name, group in FEATURE_GROUPS.items() if name != "item"))
"""An item's age and its record are told apart, as they often pull opposite ways."""


def leave_out(group: FeatureGroup, names: FeatureNames, features: StateFeatures, blank: StateFeatures) -> None:
    """Make a group's features those of `blank`."""
    columns = _by_name(names, features)
    neutrals = _by_name(names, blank)
    for term, logits in group.terms.items():
        for logit in columns.keys() & logits:
            columns[logit] -= columns[term] - neutrals[term]
    for name, neutral in neutrals.items():
        if name.startswith(group.prefixes):
            columns[name][:] = neutral


def _by_name(names: FeatureNames, features: StateFeatures) -> dict[str, Floats]:
    """Views of the columns."""
    return dict(zip(names.user + names.pair, [*features.user.T, *features.pair.T], strict=True))
