"""What State holds about a user and an item, in words: a statement for each group of features."""

from typing import NamedTuple

from dayzero.base.arrays import Rows
from dayzero.base.units import NEVER
from dayzero.models.engagement.feature_groups import FEATURE_GROUPS, ITEM_AGE, ITEM_RECORD, FeatureGroup
from dayzero.models.engagement.state.affinity import GROUPS
from dayzero.models.engagement.state.counts import LIKE, SKIP
from dayzero.models.engagement.state.tables import Tables
from dayzero.models.wording import ago, counted

VERBS = {SKIP: "skipped", LIKE: "liked"}

_RARE = 0.02  # added to a token's share of the typical items
_SHARED = {
    "text": "shares a word with",
    "tags": "shares a tag with",
    "category": "shares a category with",
    "number": "is close in a number to",
    "minhash_10": "has nearly the same text as",
}
"""By affinity group. Where several apply, the first is stated."""


class Facts(NamedTuple):
    tables: Tables
    user: int
    item: int
    time: int
    history: Rows
    """[2, k]: the user's skips, then likes."""
    typical: Rows
    """Some items that stand for the catalogue."""

    def about(self, group: FeatureGroup, is_for: bool) -> tuple[str, int]:
        """A statement, and the row of the past item that it ends with, or 0."""
        if group is ITEM_AGE:
            return self._item_age(), 0
        if group is ITEM_RECORD:
            return self._item_record(), 0
        if group is FEATURE_GROUPS["user"]:
            return self._user_record(), 0
        label = LIKE if is_for else SKIP
        for kind in _SHARED:
            if f"{kind}_" in group.prefixes and (shared := self._shared(kind, label)):
                return shared
        return group.reason, 0

    def _item_record(self) -> str:
        counts = self.tables.item_counts[self.item]
        likes = counts["total"][LIKE]
        shown = counts["total"].sum()
        if not shown:
            return "nobody has reacted to it yet"
        if self.tables.constants["likes_only"][0]:
            return f"liked {counted(likes, 'time')}"
        return f"liked in {likes:,} of {counted(shown, 'impression')}"

    def _item_age(self) -> str:
        published = self.tables.item_published[self.item]
        counts = self.tables.item_counts[self.item]
        if published != NEVER:
            age = f"published {ago(self.time - published)}"
        else:
            age = f"first seen {ago(self.time - counts['first'])}" if counts["serial"] else "new"
        verb = "liked" if self.tables.constants["likes_only"][0] else "shown"
        return f"{age}, and last {verb} {ago(self.time - counts['last'])}" if counts["serial"] else age

    def _user_record(self) -> str:
        total = self.tables.user_counts[self.user]["total"]
        if self.tables.constants["likes_only"][0]:
            return f"this user has {counted(total[LIKE], 'like')}"
        return f"this user liked {total[LIKE]:,} of {counted(total.sum(), 'impression')}"

    def _shared(self, kind: str, label: int) -> tuple[str, int] | None:
        """Of the item's tokens of this kind, the one that most marks out the user's latest likes, or skips."""
        past = self.history[label][self.history[label] != 0]
        tokens = self.tables.item_tokens
        if not len(tokens) or not len(past):
            return None
        own = tokens[self.item]
        keys = own["key"][(own["group"] == GROUPS.index(kind)) & (own["key"] != 0)]
        in_past = (tokens["key"][past, :, None] == keys).any(axis=1)
        in_typical = (tokens["key"][self.typical, :, None] == keys).any(axis=1)
        lifts = in_past.mean(axis=0) / (in_typical.mean(axis=0) + _RARE)
        if lifts.max(initial=0) <= 1:
            return None
        sharing = past[in_past[:, lifts.argmax()]]
        among = f"{len(sharing)} of the {counted(len(past), 'item')}"
        return f"{_SHARED[kind]} {among} that this user {VERBS[label]} lately, such as", int(sharing[0])
