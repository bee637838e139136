"""An engagement model in use: a predictor, State, and the vector F(t) of every item."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol, Self

import numpy as np

from dayzero.base.arrays import Array, Arrays, Floats, Metadata, Packed, Rows, Times, grown, prefixed, under
from dayzero.base.kernels import kernel
from dayzero.base.log import Log, Queries, Query, Tokens
from dayzero.base.logistic import sigmoid
from dayzero.base.units import NEVER
from dayzero.models.audience import WeightedAudience, highest, pairs_with, return_chance
from dayzero.models.engagement import explanation
from dayzero.models.engagement.config import HeadInputs, ModelConfig
from dayzero.models.engagement.facts import Facts
from dayzero.models.engagement.network.network import Network
from dayzero.models.engagement.scorer import ShortlistScorer
from dayzero.models.engagement.settings import EngagementSettings
from dayzero.models.engagement.shortlist import OfItems, Shortlist, is_worth_it
from dayzero.models.engagement.state import affinity, online_factors
from dayzero.models.engagement.state.features import StateFeatures
from dayzero.models.engagement.state.state import State
from dayzero.models.engagement.state.visit import Visit
from dayzero.models.interface import Audience, Reason, Scorer
from dayzero.models.neural.bags import Bag
from dayzero.models.similarity import KIND_WEIGHTS, ItemTokens, Similarity, directions, trusted_directions

_ROWS_AT_ONCE = 4096  # their activations fit in a core's cache
_GROUP_SCALES = np.sqrt([KIND_WEIGHTS.get(group, 0) for group in affinity.GROUPS], dtype=np.float32)
_COMPARED_WHOLE = 100_000  # items: the shortlist's sketches miss a match in a rare word
_TYPICAL = 100  # of the items shown last stand for a typical candidate


class Predictor(Protocol):
    """The weights: a network, trees, or none at all."""

    config: ModelConfig

    def item_vectors(self, rows: Rows, tokens: Bag) -> Floats: ...
    def logits(self, vectors: Floats, inputs: HeadInputs) -> Floats: ...
    def forget(self, user: int) -> None: ...
    def pack(self) -> Arrays: ...


class Fitted(NamedTuple):
    predictor: Predictor
    base_logit: float = 0.0
    """Added to all its logits."""
    validation_losses: list[float] | None = None


class EngagementModel:
    def __init__(self, fitted: Fitted, state: State, vectors: Floats, user_tokens: Bag) -> None:
        self.predictor = fitted.predictor
        self.state = state
        self._fitted = fitted
        self._vectors = vectors
        self._user_tokens = user_tokens
        self._users = len(user_tokens.index)
        self._items = len(vectors)
        self._shortlist = Shortlist(state.tables.item_counts["total"].sum(axis=1))

    def resize(self, users: int, items: int) -> None:
        """Each table is copied whole before it is swapped in, so queries may go on meanwhile."""
        self.state.resize(users, items)
        tokens = self._user_tokens
        self._user_tokens = Bag(grown(tokens.index, users), grown(tokens.weight, users))
        self._vectors = grown(self._vectors, items)
        self._vectors[self._items : items] = self._vectors[0]
        self._users = users
        self._items = items

    def set_items(self, rows: Rows, tokens: Tokens, published: Times) -> None:
        self.state.set_items(rows, tokens, published)
        self._vectors[rows] = self.predictor.item_vectors(rows, Bag.of(tokens))
        self._shortlist.touch(rows, added=True)

    def set_users(self, rows: Rows, tokens: Tokens) -> None:
        self.state.set_users(rows, tokens)
        self._user_tokens.index[rows] = tokens.index
        self._user_tokens.weight[rows] = tokens.weight

    def check(self, values: Floats) -> int | None:
        """Any label will do."""

    def update(self, log: Log) -> None:
        self.state.update(log)
        self._shortlist.touch(log.item)

    def retract(self, skips: Log) -> None:
        self.state.retract(skips)
        self._shortlist.touch(skips.item)

    def release(self, rows: Rows) -> Rows:
        added_since_fit = rows[rows >= self.predictor.config.sizes.items]  # the others may have weights
        released = self.state.release(added_since_fit)
        self._vectors[released] = self._vectors[0]
        self._shortlist.touch(released)
        return released

    def forget(self, user: int) -> None:
        self.state.forget(user)
        self.predictor.forget(user)
        self._user_tokens.index[user] = 0
        self._user_tokens.weight[user] = 0

    def evict(self, user: int) -> None:
        self.forget(user)

    def last_active(self, users: Rows) -> Times:
        counts = self.state.tables.user_counts
        return np.where(counts["serial"][users] != 0, counts["last"][users], NEVER)

    def score(self, queries: Queries) -> Floats:
        return _probabilities(self._fitted.base_logit, self._read_logits(queries, self.state))

    def replay(self, log: Log, queries: Queries) -> Floats:
        scores = np.zeros(len(queries.item), np.float32)
        for rows, features in self.state.replay(log, queries):
            logits = self._logits(queries.take(rows), features)
            scores[rows] = _probabilities(self._fitted.base_logit, logits)
        self._shortlist.touch(log.item)
        return scores

    def _read_logits(self, queries: Queries, state: State | Visit) -> Floats:
        size = len(queries.item)
        if size <= _ROWS_AT_ONCE:
            return self._logits(queries, state.read(queries))
        starts = range(0, size, _ROWS_AT_ONCE)
        parts = (queries.take(slice(start, start + _ROWS_AT_ONCE)) for start in starts)
        return np.concatenate([self._read_logits(part, state) for part in parts])

    def _logits(self, queries: Queries, features: StateFeatures) -> Floats:
        user_tokens = self._user_tokens.take(queries.user)
        inputs = HeadInputs.of(queries.user, queries.item, features, user_tokens, Bag.of(queries.context))
        logits = self.predictor.logits(self._vectors, inputs)
        return self.state.with_context(logits, queries.context)

    def scorer(self, query: Query) -> Scorer:
        state = Visit(self.state, query) if len(query.history) and query.history.any() else self.state
        return ShortlistScorer(
            search=partial(self._search, query.time),
            logits=lambda rows: self._read_logits(query.pairs(rows), state),
            link=partial(_probabilities, self._fitted.base_logit),
        )

    def related(self, query: Query) -> Scorer:
        """By the learners' tokens and factors or, where there are none, by F(t)."""
        tables = self.state.tables

        def factors(rows: Rows) -> Floats:
            events = tables.item_counts["total"][rows].sum(axis=1)
            return trusted_directions(online_factors.free_factors(tables.item_factors, rows), events)

        if "learners" in self.state.parts:
            stored = tables.item_tokens
            tokens = ItemTokens(stored["key"], stored["value"], stored["group"], _GROUP_SCALES)
            similarity = Similarity(query.history, tokens, factors)
        else:
            blank = Tokens.blank(self._items)
            no_tokens = ItemTokens.of_one_kind(blank.key, blank.weight)
            similarity = Similarity(query.history, no_tokens, lambda rows: directions(self._vectors[rows]))
        if self._items <= _COMPARED_WHOLE:
            return ShortlistScorer(lambda allowed, *_: np.flatnonzero(allowed).astype(np.int32), similarity)
        return ShortlistScorer(partial(self._search, query.time), similarity)

    def _search(self, time: int, allowed: Array, k: int, logits: OfItems) -> Rows:
        """The best k of a large catalogue, or all of a small one."""
        tells_items_apart = self._vectors.shape[1] or self.state.features.pair
        if not (tells_items_apart and is_worth_it(allowed, k)):
            return np.flatnonzero(allowed).astype(np.int32)

        def describe(rows: Rows) -> Floats:
            return np.hstack([self._vectors[rows], self.state.describe_items(rows, time)])

        return self._shortlist.search(allowed, k, describe, logits)

    def audience(self, query: Query, item: int) -> Audience:
        chances = return_chance(self.state.coming_events(self._users))
        return WeightedAudience(chances, lambda users: self.score(pairs_with(query, item, users)))

    def explain(self, query: Queries) -> list[Reason]:
        def logit(features: StateFeatures) -> float:
            return float(self._logits(query, features)[0] + self._fitted.base_logit)

        features = self.state.read(query)
        item = int(query.item[0])
        history = features.history[0]
        if isinstance(self.predictor, Network) and explanation.is_additive(self.predictor):
            return explanation.additive_terms(self.predictor, self._vectors, item, history, logit(features))
        nobody = np.zeros(1, np.int32)
        latest = highest(self.state.tables.item_counts["last"][: self._items], _TYPICAL)
        baselines = explanation.Baselines(
            stranger=self.state.read(query._replace(user=nobody, item=nobody)),
            candidates=self.state.read(query._replace(item=latest)),
        )
        facts = Facts(self.state.tables, int(query.user[0]), item, int(query.time[0]), history, latest)
        return explanation.by_removal(logit, self.state.features, features, baselines, facts)

    def embed(self, rows: Rows) -> Floats:
        return self._vectors[rows]

    def history(self, user: int, time: int) -> tuple[Rows, Floats, Times]:
        asker = Query(user, time, Tokens.blank(1)).pairs(np.zeros(1, np.int32))
        history = self.state.read(asker).history[0]
        labels, slots = np.nonzero(history)
        return history[labels, slots], labels.astype(np.float32), np.full(len(labels), NEVER)

    def describe(self) -> Metadata:
        described = {
            "settings": self.predictor.config.settings.model_dump(mode="json"),
            "weights": sum(array.size for array in self.predictor.pack().values()),
            "offset": self._fitted.base_logit,
        }
        if self._fitted.validation_losses is not None:
            described["validation_loss"] = self._fitted.validation_losses
        return described

    def pack(self) -> Packed:
        state, state_arrays = self.state.pack(self._users, self._items)
        metadata = {
            "config": self.predictor.config.pack(),
            "state": state,
            "base_logit": self._fitted.base_logit,
            "validation_losses": self._fitted.validation_losses,
        }
        arrays = {
            "item_vectors": self._vectors[: self._items],
            "user_token_index": self._user_tokens.index[: self._users],
            "user_token_weight": self._user_tokens.weight[: self._users],
            **prefixed("predictor", self.predictor.pack()),
            **prefixed("state", state_arrays),
        }
        return metadata, arrays

    @classmethod
    def unpack(
        cls,
        unpack_predictor: Callable[[ModelConfig, Arrays], Predictor],
        metadata: Metadata,
        arrays: Arrays,
    ) -> Self:
        config = ModelConfig.unpack(metadata["config"], EngagementSettings)
        predictor = unpack_predictor(config, under("predictor", arrays))
        history = config.settings.history
        return cls(
            Fitted(predictor, metadata["base_logit"], metadata["validation_losses"]),
            State.unpack(metadata["state"], under("state", arrays), config.features, history),
            arrays["item_vectors"],
            Bag(arrays["user_token_index"], arrays["user_token_weight"]),
        )


@kernel
def _probabilities(base_logit: float, logits: Floats) -> Floats:
    out = np.empty(len(logits), np.float32)
    for row in range(len(logits)):
        out[row] = sigmoid(base_logit + logits[row])
    return out
