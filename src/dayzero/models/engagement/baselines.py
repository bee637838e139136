"""Baselines that are not networks: one signal of State alone, and LightGBM."""

from typing import Any, Self

import numpy as np

from dayzero.base.arrays import Array, Floats, Rows, end_to_end
from dayzero.base.log import Tokens
from dayzero.errors import import_extra
from dayzero.models.engagement.episodes import TrainingSet
from dayzero.models.engagement.network.design import Inputs, NetworkConfig
from dayzero.models.engagement.state.tables import ITEM_SIGNALS, USER_SIGNALS
from dayzero.models.neural.bags import Bag, pool
from dayzero.runtime.progress import Progress

_COMPONENTS = 16
_MOST_TREES = 600
_CHUNK = 50_000


class Rate:
    """`popular` is the item's recent like rate, or with likes only its recent likes. `user-rate` is the user's CTR."""

    def __init__(self, design: NetworkConfig) -> None:
        self.design = design

    def item_vectors(self, rows: Rows, tokens: Tokens) -> Floats:
        return np.zeros((len(rows), 0), np.float32)

    def logits(self, vectors: Floats, inputs: Inputs) -> Floats:
        if self.design.name == "popular":
            return inputs.pair_signals[:, ITEM_SIGNALS.index("item_rate_slow")]
        return inputs.user_signals[:, USER_SIGNALS.index("user_rate")] + np.zeros(len(inputs.item), np.float32)

    def forget(self, user: int) -> None:
        """Nothing here is about one user."""

    def pack(self) -> dict[str, Array]:
        return {}

    @classmethod
    def unpack(cls, design: NetworkConfig, arrays: dict[str, Array]) -> Self:
        return cls(design)


class Trees(Rate):
    """PROD-BEST's stand-in: LightGBM on counts, and on the item's similarity to the user's likes and skips."""

    def __init__(self, design: NetworkConfig, axes: dict[str, Array], booster: Any) -> None:
        self.design, self.axes, self.booster = design, axes, booster

    @classmethod
    def fit(cls, design: NetworkConfig, episodes: TrainingSet, progress: Progress) -> tuple[Self, list[float]]:
        """The trees, and their best validation loss. LightGBM takes all the rows at once."""
        lightgbm, sizes = import_extra("lightgbm", "trees"), design.sizes
        whole = end_to_end([block.load() for block in (*episodes.older, *episodes.latest)])
        validate_from = sum(block.rows for block in episodes.older)
        axes = {
            "item": _axes(episodes.items, sizes.item_tokens),
            "user": _axes(episodes.users, sizes.user_tokens),
            "context": _axes(whole.context, sizes.context_tokens),
        }
        trees = cls(design, axes, None)
        vectors = trees.item_vectors(np.zeros(0, np.int32), episodes.items)

        def features(start: int) -> Floats:
            user, item, context, reading, _, _ = whole.take(slice(start, start + _CHUNK))
            user_tokens = Bag(episodes.users.index[user], episodes.users.weight[user])
            return trees._table(vectors, Inputs(item, *reading, user, user_tokens, context))

        table = np.concatenate([features(start) for start in range(0, len(whole.label), _CHUNK)])

        def data(rows: slice) -> Any:
            return lightgbm.Dataset(table[rows], whole.label[rows], init_score=whole.offset[rows])

        def report(step: Any) -> None:
            progress("Growing trees", step.iteration + 1, step.end_iteration)

        # LightGBM's steps are on another scale than AdamW's: the default comes to 0.08.
        rate = 16 * design.settings.learning_rate
        options = {"objective": "binary", "learning_rate": rate, "num_leaves": 31, "lambda_l2": 1, "verbose": -1}
        options |= {"seed": design.settings.seed, "deterministic": True, "force_row_wise": True}
        trial = lightgbm.train(
            *(options, data(slice(validate_from)), _MOST_TREES, [data(slice(validate_from, None))]),
            callbacks=[lightgbm.early_stopping(20, verbose=False), report],
        )
        trees.booster = lightgbm.train(options, data(slice(None)), trial.best_iteration, callbacks=[report])
        return trees, [float(trial.best_score["valid_0"]["binary_logloss"])]

    def item_vectors(self, rows: Rows, tokens: Tokens | Bag) -> Floats:
        return _unit(pool(self.axes["item"], tokens.index, tokens.weight))

    def logits(self, vectors: Floats, inputs: Inputs) -> Floats:
        return np.asarray(self.booster.predict(self._table(vectors, inputs), raw_score=True), np.float32)

    def _table(self, vectors: Floats, inputs: Inputs) -> Floats:
        item, columns = vectors[inputs.item], [inputs.user_signals, inputs.pair_signals]
        history = inputs.history.reshape(-1, inputs.history.shape[-1])
        means = _unit(pool(vectors, history, np.ones(history.shape, np.float32))).reshape(-1, 2, item.shape[1])
        similarity = (means * item[:, None]).sum(-1)
        columns += [item, similarity, np.diff(similarity)]
        columns += [pool(self.axes["user"], *inputs.user_tokens), pool(self.axes["context"], *inputs.context)]
        return np.hstack([np.broadcast_to(part, (len(item), part.shape[1])) for part in columns])

    def pack(self) -> dict[str, Array]:
        return self.axes | {"booster": np.frombuffer(self.booster.model_to_string().encode(), np.uint8)}

    @classmethod
    def unpack(cls, design: NetworkConfig, arrays: dict[str, Array]) -> Self:
        text = arrays.pop("booster").tobytes().decode()
        return cls(design, arrays, import_extra("lightgbm", "trees").Booster(model_str=text))


def _unit(vectors: Floats) -> Floats:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-9))


def _axes(tokens: Bag, vocabulary: int) -> Floats:
    """[vocabulary, components]: a truncated SVD of the rows' TF-IDF, or the tokens themselves if they are few."""
    from scipy import sparse
    from scipy.sparse.linalg import svds

    if min(vocabulary, len(tokens.index)) <= _COMPONENTS + 1:
        return np.eye(vocabulary, min(vocabulary, _COMPONENTS + 1), dtype=np.float32)
    rows, slots = np.nonzero(tokens.index)
    index = tokens.index[rows, slots]
    rarity = np.log1p(len(tokens.index) / np.maximum(np.bincount(index, minlength=vocabulary), 1))
    matrix = sparse.csr_array(
        (tokens.weight[rows, slots] * rarity[index], (rows, index)), (len(tokens.index), vocabulary)
    )
    start = np.random.default_rng(0).random(min(matrix.shape))
    return np.ascontiguousarray(svds(matrix, _COMPONENTS, v0=start)[2].T * rarity[:, None], np.float32)
