"""An engagement model in use: a predictor, State, and the vector F(t) of every item."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

import numpy as np

from dayzero.base.arrays import Array, Arrays, Floats, Metadata, Packed, Rows, Times, grown, prefixed, under
from dayzero.base.kernels import kernel
from dayzero.base.log import Log, Queries, Query, Tokens
from dayzero.base.logistic import sigmoid
from dayzero.models.engagement import explanation
from dayzero.models.engagement.config import HeadInputs, ModelConfig
from dayzero.models.engagement.network.network import Network
from dayzero.models.engagement.settings import EngagementSettings
from dayzero.models.engagement.shortlist import Shortlist, is_worth_it
from dayzero.models.engagement.state.features import StateFeatures
from dayzero.models.engagement.state.state import State
from dayzero.models.exhaustive import ExhaustiveScorer
from dayzero.models.interface import Allowed, Reason, Scorer
from dayzero.models.neural.bags import Bag

_ROWS_AT_ONCE = 4096  # their activations fit in a core's cache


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

    def score(self, queries: Queries) -> Floats:
        return _probabilities(self._fitted.base_logit, self._read_logits(queries))

    def replay(self, log: Log, queries: Queries) -> Floats:
        scores = np.zeros(len(queries.item), np.float32)
        for rows, features in self.state.replay(log, queries):
            logits = self._logits(queries.take(rows), features)
            scores[rows] = _probabilities(self._fitted.base_logit, logits)
        self._shortlist.touch(log.item)
        return scores

    def _read_logits(self, queries: Queries) -> Floats:
        size = len(queries.item)
        if size <= _ROWS_AT_ONCE:
            return self._logits(queries, self.state.read(queries))
        starts = range(0, size, _ROWS_AT_ONCE)
        parts = (queries.take(slice(start, start + _ROWS_AT_ONCE)) for start in starts)
        return np.concatenate([self._read_logits(part) for part in parts])

    def _logits(self, queries: Queries, features: StateFeatures) -> Floats:
        user_tokens = self._user_tokens.take(queries.user)
        inputs = HeadInputs.of(queries.user, queries.item, features, user_tokens, Bag.of(queries.context))
        logits = self.predictor.logits(self._vectors, inputs)
        return self.state.with_context(logits, queries.context)

    def scorer(self, query: Query) -> Scorer:
        return _ShortlistScorer(self, query)

    def retrieve(self, query: Query, allowed: Array, k: int) -> Rows:
        """The best k of a large catalogue, or all of a small one."""
        tells_items_apart = self._vectors.shape[1] or self.state.features.pair
        if not (tells_items_apart and is_worth_it(allowed, k)):
            return np.flatnonzero(allowed).astype(np.int32)

        def describe(rows: Rows) -> Floats:
            return np.hstack([self._vectors[rows], self.state.describe_items(rows, query.time)])

        def logits(rows: Rows) -> Floats:
            return self._read_logits(query.pairs(rows))

        return self._shortlist.search(allowed, k, describe, logits)

    def explain(self, query: Queries) -> list[Reason]:
        def logit(features: StateFeatures) -> float:
            return float(self._logits(query, features)[0] + self._fitted.base_logit)

        features = self.state.read(query)
        if isinstance(self.predictor, Network) and explanation.is_additive(self.predictor):
            item = query.item[0]
            history = features.history[0]
            whole = logit(features)
            return explanation.additive_terms(self.predictor, self._vectors, item, history, whole)
        nobody = np.zeros(1, np.int32)
        blank = self.state.read(query._replace(user=nobody, item=nobody))
        return explanation.by_removal(logit, self.state.features, features, blank)

    def embed(self, rows: Rows) -> Floats:
        return self._vectors[rows]

    def history(self, user: int, time: int) -> tuple[Rows, Floats]:
        asker = Query(user, time, Tokens.blank(1)).pairs(np.zeros(1, np.int32))
        history = self.state.read(asker).history[0]
        labels, slots = np.nonzero(history)
        return history[labels, slots], labels.astype(np.float32)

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


class _ShortlistScorer(ExhaustiveScorer):
    _model: EngagementModel

    def retrieve(self, allowed: Allowed, k: int) -> Rows:
        return self._model.retrieve(self._query, allowed.mask(), k)


@kernel
def _probabilities(base_logit: float, logits: Floats) -> Floats:
    out = np.empty(len(logits), np.float32)
    for row in range(len(logits)):
        out[row] = sigmoid(base_logit + logits[row])
    return out
