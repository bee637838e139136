"""The model for actions in use: a ranker, and the State that it reads."""

import itertools
from typing import Self

import numpy as np

from dayzero.base.arrays import Arrays, Floats, Metadata, Packed, Rows, Times, prefixed, under
from dayzero.base.log import Log, Queries, Query, Tokens
from dayzero.base.units import NEVER
from dayzero.models.actions.audience import audience
from dayzero.models.actions.explanation import reasons
from dayzero.models.actions.ranker import Ranker
from dayzero.models.actions.related import RelatedScorer
from dayzero.models.actions.scorer import ActionScorer
from dayzero.models.actions.settings import ActionSettings
from dayzero.models.actions.state.state import ActionState
from dayzero.models.interface import Audience, Reason
from dayzero.models.replay import replayed_scores


class ActionModel:
    """Implements `Model`. A score is about the chance that the item is the user's next choice."""

    def __init__(
        self, settings: ActionSettings, state: ActionState, ranker: Ranker, validation_losses: list[float]
    ) -> None:
        self.settings = settings
        self.state = state
        self.ranker = ranker
        self._validation_losses = validation_losses

    def resize(self, users: int, items: int) -> None:
        self.state.resize(users, items)

    def set_items(self, rows: Rows, tokens: Tokens, published: Times) -> None:
        self.state.set_items(rows, tokens, published)

    def set_users(self, rows: Rows, tokens: Tokens) -> None:
        self.state.set_users(rows, tokens)

    def check(self, values: Floats) -> int | None:
        """Any action will do."""

    def update(self, log: Log) -> None:
        self.state.update(log)

    def retract(self, skips: Log) -> None:
        """The action that follows clears the item's ignored impressions by itself."""

    def release(self, rows: Rows) -> Rows:
        return self.state.release(rows)

    def forget(self, user: int) -> None:
        self.state.forget(user)

    def evict(self, user: int) -> None:
        """The row keeps its list of ignored items, now blank, for its next user."""
        ignored_rows = self.state.tables.users["ignored_row"]
        kept = ignored_rows[user]
        self.state.forget(user)
        ignored_rows[user] = kept

    def last_active(self, users: Rows) -> Times:
        tables = self.state.tables
        last = np.where(tables.users["serial"][users] != 0, tables.users["last"][users], NEVER)
        ignored_rows = tables.users["ignored_row"][users]
        for latest in (tables.history[users, 0], tables.ignored[ignored_rows, 0]):
            last = np.where(latest["item"] != 0, np.maximum(last, latest["time"]), last)
        return last

    def scorer(self, query: Query) -> ActionScorer:
        return ActionScorer(self.state, self.ranker, query)

    def related(self, query: Query) -> RelatedScorer:
        return RelatedScorer(self.state, self.ranker, query)

    def audience(self, query: Query, item: int) -> Audience:
        return audience(self.state, self.ranker, query, item)

    def score(self, queries: Queries) -> Floats:
        """Pairs that share a user, a moment and a context share the work of reading the user's profile."""
        if len(queries.user) < len(queries.item):
            return self.scorer(queries.query(0)).score(queries.item)
        askers = np.column_stack([queries.user, queries.time, queries.context.index])
        order = np.lexsort(askers.T)
        starts = np.flatnonzero(np.diff(askers[order], axis=0, prepend=-1).any(axis=1))
        scores = np.empty(len(order), np.float32)
        for start, stop in itertools.pairwise([*starts, len(order)]):
            rows = order[start:stop]
            scores[rows] = self.scorer(queries.query(rows[0])).score(queries.item[rows])
        return scores

    def replay(self, log: Log, queries: Queries) -> Floats:
        return replayed_scores(self, log, queries)

    def explain(self, query: Queries) -> list[Reason]:
        return reasons(self.scorer(query.query(0)), int(query.item[0]))

    def embed(self, rows: Rows) -> Floats:
        tables = self.state.tables
        return tables.factors["target"][tables.items["warm_row"][rows]]

    def history(self, user: int, time: int) -> tuple[Rows, Floats, Times]:
        tables = self.state.tables
        past = tables.history[user]
        past = past[past["item"] != 0]
        return past["item"], (tables.types["weight"][past["type"]] >= 0).astype(np.float32), past["time"]

    def describe(self) -> Metadata:
        return {
            "settings": self.settings.model_dump(mode="json"),
            "weights": self.ranker.size,
            "validation_loss": self._validation_losses,
        }

    def pack(self) -> Packed:
        ranker, ranker_arrays = self.ranker.pack()
        metadata = {
            "settings": self.settings.model_dump(mode="json"),
            "ranker": ranker,
            "validation_loss": self._validation_losses,
        }
        return metadata, prefixed("ranker", ranker_arrays) | prefixed("state", self.state.pack())

    @classmethod
    def unpack(cls, metadata: Metadata, arrays: Arrays) -> Self:
        settings = ActionSettings(**metadata["settings"])
        state = ActionState.unpack(under("state", arrays), settings)
        ranker = Ranker.unpack(metadata["ranker"], under("ranker", arrays))
        return cls(settings, state, ranker, metadata["validation_loss"])
