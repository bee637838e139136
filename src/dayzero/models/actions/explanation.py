"""Why an item scored above or below a typical candidate. Each reason states a fact of State."""

from collections.abc import Callable

import numpy as np

from dayzero.base.log import NO_ROWS
from dayzero.base.units import NEVER
from dayzero.models import neighbours
from dayzero.models.actions.scorer import ActionScorer
from dayzero.models.actions.state.features import PAIR_FEATURES
from dayzero.models.actions.state.tables import CONTENT_KINDS
from dayzero.models.interface import Reason
from dayzero.models.wording import ago, counted

_SHARED = {"text": "words", "tags": "tags", "category": "a category", "number": "a range of values"}

_Fact = tuple[str, int]
"""A statement, and the row of the past item that it ends with, or 0."""


def reasons(scorer: ActionScorer, item: int) -> list[Reason]:
    """An effect is how much lower the logit would be if that one part were the median candidate's."""
    own = scorer.pair_features(np.array([item], np.int32))
    candidates = scorer.pair_features(scorer.candidates(NO_ROWS, NO_ROWS, depth=1))
    changed = np.repeat(own, len(_PARTS) + 1)
    for row, prefixes in enumerate(_PARTS):
        for name in PAIR_FEATURES.names or ():
            if name.startswith(prefixes) and len(candidates):
                changed[name][row] = np.median(candidates[name], axis=0)
    *without, whole = scorer.logits(changed).tolist()
    found = [Reason(*fact(scorer, item), whole - logit) for fact, logit in zip(_PARTS.values(), without, strict=True)]

    ignored, disliked = scorer.penalties(np.array([item], np.int32))
    found.append(Reason("shown to this user before, and not chosen", 0, -float(ignored[0])))
    found.append(Reason("like an item that this user disliked", 0, -float(disliked[0])))
    return found


def _popularity(scorer: ActionScorer, item: int) -> _Fact:
    record = scorer.tables.items[item]
    if not record["serial"]:
        return "nobody has chosen it yet", 0
    return f"chosen {counted(record['events'], 'time')}, most recently {_ago(scorer, record['last'])}", 0


def _age(scorer: ActionScorer, item: int) -> _Fact:
    if (published := scorer.tables.published[item]) != NEVER:
        return f"published {_ago(scorer, published)}" if published <= scorer.query.time else "just published", 0
    record = scorer.tables.items[item]
    return f"first chosen {_ago(scorer, record['first'])}" if record["serial"] else "new", 0


def _behaviour(scorer: ActionScorer, item: int) -> _Fact:
    tables = scorer.tables
    links = []
    for place, past in enumerate(scorer.profile.history["item"].tolist()):
        row = tables.neighbours[tables.items["warm_row"][past]]
        for slot in np.flatnonzero(row["item"] == item).tolist() if item else ():
            rate = row["together"][slot] / (row["events"] + neighbours.PRIOR_EVENTS)
            links.append((rate / np.sqrt(place + 1), past))
    if not links:
        return "how well it goes with this user's items, by what others chose", 0
    return "chosen by users who also chose", max(links)[1]


def _content(scorer: ActionScorer, item: int) -> _Fact:
    tokens = scorer.tables.tokens
    own = {token["key"]: token["weight"] for token in tokens[item] if token["key"]}
    matches = []
    for place, past in enumerate(scorer.profile.history["item"].tolist()):
        shared = [token for token in tokens[past] if token["key"] in own and past != item]
        cosines = np.zeros(len(CONTENT_KINDS))
        for token in shared:
            cosines[token["kind"]] += token["weight"] * own[token["key"]]
        if cosines.max() > 0:
            matches.append((cosines.sum() / np.sqrt(place + 1), past, CONTENT_KINDS[cosines.argmax()]))
    if not matches:
        return "shares no content with this user's other items", 0
    _, past, kind = max(matches)
    return f"shares {_SHARED[kind]} with", past


def _repeat(scorer: ActionScorer, item: int) -> _Fact:
    for past in scorer.profile.history:
        if past["item"] == item:
            return f"this user had it {counted(past['count'], 'time')}, most recently {_ago(scorer, past['time'])}", 0
    return "not among this user's latest items", 0


def _appeal(scorer: ActionScorer, item: int) -> _Fact:
    appeal = scorer.pair_features(np.array([item], np.int32))["appeal"].sum()
    return f"items with the same content have drawn {'more' if appeal > 0 else 'no more'} users than most", 0


def _segment(scorer: ActionScorer, item: int) -> _Fact:
    return "how often it is chosen by users with the same features, or in the same context", 0


_PARTS: dict[tuple[str, ...], Callable[[ActionScorer, int], _Fact]] = {
    ("item_", "habit_"): _popularity,
    ("age_",): _age,
    ("neighbours_", "factors_", "peers_"): _behaviour,
    ("content_",): _content,
    ("appeal",): _appeal,
    ("repeat_",): _repeat,
    ("segment_",): _segment,
}
"""The features whose names start so, and what to say of them."""


def _ago(scorer: ActionScorer, time: int) -> str:
    return ago(scorer.query.time - time)
