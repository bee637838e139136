"""An engagement model in use: a predictor, State, and the vector F(t) of every item."""

from typing import Any, Protocol, Self

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows, Times, grown, prefixed, under
from dayzero.base.kernels import kernel
from dayzero.base.log import Log, Queries, Query, Tokens
from dayzero.models.engagement.baselines import Rate, Trees
from dayzero.models.engagement.explanation import by_removal, lwa_terms
from dayzero.models.engagement.network.design import Inputs, NetworkConfig, Sizes
from dayzero.models.engagement.network.network import HEADS, Network
from dayzero.models.engagement.settings import PAPER_MODELS, EngagementSettings
from dayzero.models.engagement.shortlist import EXACT_UP_TO, Shortlist
from dayzero.models.engagement.state.gaussian import chance
from dayzero.models.engagement.state.state import Detail, State
from dayzero.models.engagement.state.tables import StateFeatures
from dayzero.models.exhaustive import ExhaustiveScorer
from dayzero.models.interface import Allowed, Reason, Scorer
from dayzero.models.neural.bags import Bag

_CHUNK = 4096  # rows whose activations fit in a core's cache


class Predictor(Protocol):
    design: NetworkConfig

    def item_vectors(self, rows: Rows, tokens: Tokens) -> Floats: ...
    def logits(self, vectors: Floats, inputs: Inputs) -> Floats: ...
    def forget(self, user: int) -> None: ...
    def pack(self) -> dict[str, Array]: ...


def state_needs(design: NetworkConfig) -> tuple[Detail, int]:
    """How much of State a model reads, and its history size."""
    name = design.name
    detail: Detail = "learners" if name == "auto" else "user" if name in (*PAPER_MODELS, "user-rate") else "counts"
    return detail, design.settings.history if name in ("auto", "trees", *PAPER_MODELS) else 0


class EngagementModel:
    def __init__(
        self, predictor: Predictor, state: State, vectors: Floats, user_tokens: Bag, metadata: dict[str, Any]
    ) -> None:
        self.predictor, self.state, self.vectors, self.user_tokens = predictor, state, vectors, user_tokens
        self.metadata, self._shortlist = metadata, Shortlist(state.tables.item_counts["total"].sum(axis=1))
        self._offset = float(metadata["offset"])
        self._users, self._items = len(user_tokens.index), len(vectors)

    def resize(self, users: int, items: int) -> None:
        self.state.resize(users, items)
        self.user_tokens = Bag(*(grown(part, users) for part in self.user_tokens))
        self.vectors = grown(self.vectors, items)
        self.vectors[self._items : items] = self.vectors[0]
        self._users, self._items = users, items

    def set_items(self, rows: Rows, tokens: Tokens, published: Times) -> None:
        self.state.set_items(rows, tokens, published)
        self.vectors[rows] = self.predictor.item_vectors(rows, tokens)
        self._shortlist.touch(rows, added=True)

    def set_users(self, rows: Rows, tokens: Tokens) -> None:
        self.state.set_users(rows, tokens)
        self.user_tokens.index[rows], self.user_tokens.weight[rows] = tokens.index, tokens.weight

    def check(self, values: Floats) -> int | None:
        """Any label will do."""

    def update(self, log: Log) -> None:
        self.state.update(log)
        self._shortlist.touch(log.item)

    def score(self, queries: Queries) -> Floats:
        return _chances(self._offset, self.logits(queries))

    def logits(self, queries: Queries) -> Floats:
        if len(queries.item) <= _CHUNK:
            return self._logits(queries, self.state.read(queries))
        chunks = (slice(start, start + _CHUNK) for start in range(0, len(queries.item), _CHUNK))
        return np.concatenate([self.logits(queries.take(rows)) for rows in chunks])

    def replay(self, log: Log, queries: Queries) -> Floats:
        scores = np.zeros(len(queries.item), np.float32)
        for rows, reading in self.state.replay(log, queries):
            scores[rows] = _chances(self._offset, self._logits(queries.take(rows), reading))
        self._shortlist.touch(log.item)
        return scores

    def scorer(self, query: Query) -> Scorer:
        return _ShortlistScorer(self, query)

    def retrieve(self, asker: Queries, allowed: Array, k: int) -> Rows:
        def logits(rows: Rows) -> Floats:
            return self.logits(asker._replace(item=rows))

        def describe(rows: Rows) -> Floats:
            columns = np.hstack([self.vectors[rows], self.state.describe_items(rows, asker.time)])
            return np.pad(columns, ((0, 0), (0, -columns.shape[1] % 32)))  # whole SIMD registers

        if np.count_nonzero(allowed) <= EXACT_UP_TO + 20 * k or self.predictor.design.name == "user-rate":
            return np.flatnonzero(allowed).astype(np.int32)
        rows, found = self._shortlist.search(allowed, k, describe, logits)
        return rows[np.sort(np.argsort(-found, kind="stable")[:k])]

    def explain(self, query: Queries) -> list[Reason]:
        def logit(reading: StateFeatures) -> float:
            return float(self._logits(query, reading)[0] + self._offset)

        reading, predictor = self.state.read(query), self.predictor
        if isinstance(predictor, Network) and predictor.design.name == "lwa":
            return lwa_terms(predictor.layers, predictor.design, self.vectors, query.item[0], reading, logit(reading))
        return by_removal(logit, reading, self.state.read(query._replace(user=query.user * 0, item=query.item * 0)))

    def embed(self, rows: Rows) -> Floats:
        return self.vectors[rows]

    def history(self, user: int, time: int) -> tuple[Rows, Floats]:
        asker = Queries(np.array([user], np.int32), np.zeros(1, np.int32), np.array([time]), Tokens.blank(1))
        history = self.state.read(asker).history[0]
        return history[history != 0], np.nonzero(history)[0].astype(np.float32)

    def release(self, rows: Rows) -> Rows:
        rows = self.state.release(rows[rows >= self.predictor.design.sizes.items])  # training rows may have weights
        self.vectors[rows] = self.vectors[0]
        self._shortlist.touch(rows)
        return rows

    def _logits(self, queries: Queries, reading: StateFeatures) -> Floats:
        user = queries.user
        user_tokens = Bag(self.user_tokens.index.take(user, axis=0), self.user_tokens.weight.take(user, axis=0))
        context = Bag(queries.context.index, queries.context.weight)
        inputs = Inputs(queries.item, *reading, user, user_tokens, context)
        return self.predictor.logits(self.vectors, inputs)

    def forget(self, user: int) -> None:
        self.state.forget(user)
        self.predictor.forget(user)
        for part in self.user_tokens:
            part[user] = 0

    def describe(self) -> dict[str, Any]:
        design = self.predictor.design
        weights = sum(array.size for array in self.predictor.pack().values())
        return {"settings": design.settings.model_dump(mode="json"), "weights": weights, **self.metadata}

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        design = self.predictor.design
        metadata = {
            "name": design.name,
            "settings": design.settings.model_dump(mode="json"),
            "sizes": design.sizes._asdict(),
            "likes_only": design.likes_only,
            "facts": self.metadata,
        }
        return metadata, {
            "vectors": self.vectors[: self._items],
            "user_index": self.user_tokens.index[: self._users],
            "user_weight": self.user_tokens.weight[: self._users],
            **prefixed("predictor", self.predictor.pack()),
            **prefixed("state", self.state.pack(self._users, self._items)),
        }

    @classmethod
    def unpack(cls, metadata: dict[str, Any], arrays: dict[str, Array]) -> Self:
        design = NetworkConfig(
            metadata["name"],
            EngagementSettings(**metadata["settings"]),
            Sizes(**metadata["sizes"]),
            metadata["likes_only"],
        )
        kind = Network if design.name in HEADS else Trees if design.name == "trees" else Rate
        return cls(
            kind.unpack(design, under("predictor", arrays)),
            State.unpack(under("state", arrays), *state_needs(design)),
            arrays["vectors"],
            Bag(arrays["user_index"], arrays["user_weight"]),
            metadata["facts"],
        )


class _ShortlistScorer(ExhaustiveScorer):
    _model: EngagementModel

    def retrieve(self, allowed: Allowed, k: int) -> Rows:
        return self._model.retrieve(self._query.pairs(np.zeros(0, np.int32)), allowed.mask(), k)


@kernel
def _chances(offset: float, logits: Floats) -> Floats:
    out = np.empty(len(logits), np.float32)
    for row in range(len(logits)):
        out[row] = chance(offset + logits[row])
    return out
