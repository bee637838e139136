"""The signals of State, grouped into parts that a person can name. Leaving one out shows what it adds."""

from typing import NamedTuple

from dayzero.models.engagement.state.state import PAIR_SIGNALS
from dayzero.models.engagement.state.tables import USER_SIGNALS, StateFeatures

_PAIR = PAIR_SIGNALS["learners"]
_LOGITS = tuple(name for name in _PAIR if "logit" in name)


class Part(NamedTuple):
    reason: str
    prefixes: tuple[str, ...]
    """Of its signals' names."""
    terms: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Each of its signals that is also a term of some logits, with those logits."""


def _affinity(reason: str, *groups: str) -> Part:
    terms = tuple((f"{group}_weight", ("affinity_logit",)) for group in groups)
    return Part(reason, tuple(f"{group}_" for group in groups), terms)


PARTS = {
    "user": Part("how readily this user likes things, lately and overall", ("user_",), (("user_bias", _LOGITS),)),
    "item": Part("the item's age and how it has fared", ("item_",), (("item_bias", _LOGITS),)),
    "diet": Part("the sort of items that this user usually meets", ("diet_",)),
    "factors": Part(
        "what users with similar tastes made of the item",
        ("factors_",),
        tuple((name, (name.replace("factors", "logit"),)) for name in _PAIR if name.startswith("factors_")),
    ),
    "taste": Part("this user's broad taste in content", ("taste_match",), (("taste_match", ("taste_logit",)),)),
    "words": _affinity("this user's past reactions to the same words", "text"),
    "attributes": _affinity(
        "this user's past reactions to the same tags, categories or numbers", "tags", "category", "number"
    ),
    "families": _affinity(
        "this user's past reactions to this item or near-identical ones", "kin", "close_kin", "twin", "repeat"
    ),
    "context": _affinity("this user's past reactions in the same context", "context"),
}


def leave_out(part: Part, reading: StateFeatures, blank: StateFeatures) -> None:
    """Make a part's signals those of `blank`, a stranger's reading of an unknown item."""
    columns = {
        name: (signals[:, at], neutral[0, at])
        for names, signals, neutral in ((USER_SIGNALS, reading.user, blank.user), (_PAIR, reading.pair, blank.pair))
        for at, name in enumerate(names[: signals.shape[1]])
    }
    for term, logits in part.terms:
        for logit in columns.keys() & logits:
            columns[logit][0][:] -= columns[term][0]
    for name, (column, value) in columns.items():
        if name.startswith(part.prefixes):
            column[:] = value
