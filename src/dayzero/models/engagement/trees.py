"""PROD-BEST's stand-in: LightGBM on counts, and on the item's similarity to the user's likes and skips."""

from typing import Any, Self

import numpy as np

from dayzero.base.arrays import Arrays, Floats, Rows, end_to_end, prefixed, under
from dayzero.errors import import_extra
from dayzero.models.engagement.config import HeadInputs, ModelConfig
from dayzero.models.engagement.training.training_set import TrainingRows, TrainingSet
from dayzero.models.neural.bags import Bag, pool
from dayzero.runtime.progress import Progress

_COMPONENTS = 16
_MOST_TREES = 600
_PATIENCE = 20  # trees
_RATE_FACTOR = 16  # LightGBM's steps are on another scale than AdamW's: the default comes to 0.08
_ROWS_AT_ONCE = 50_000


class Trees:
    def __init__(self, config: ModelConfig, projections: Arrays, booster: Any) -> None:
        """`projections` take the tokens of an `item`, a `user` and a `context` to a few columns."""
        self.config = config
        self._projections = projections
        self._booster = booster

    @classmethod
    def fit(cls, config: ModelConfig, data: TrainingSet, progress: Progress) -> tuple[Self, float]:
        """The trees, and their best validation loss. LightGBM takes all the rows at once."""
        lightgbm = import_extra("lightgbm", "trees")
        rows = end_to_end([block.load() for block in (*data.older, *data.latest)])
        projections = {
            "item": _projection(data.item_tokens, config.sizes.item_tokens),
            "user": _projection(data.user_tokens, config.sizes.user_tokens),
            "context": _projection(rows.context, config.sizes.context_tokens),
        }
        trees = cls(config, projections, booster=None)
        table = trees._training_table(rows, data)

        def dataset(part: slice) -> Any:
            return lightgbm.Dataset(table[part], rows.label[part], init_score=rows.offset[part])

        def report(step: Any) -> None:
            progress("Growing trees", step.iteration + 1, step.end_iteration)

        options = {
            "objective": "binary",
            "learning_rate": _RATE_FACTOR * config.settings.learning_rate,
            "num_leaves": 31,
            "lambda_l2": 1,
            "verbose": -1,
            "seed": config.settings.seed,
            "deterministic": True,
            "force_row_wise": True,
        }
        trial = lightgbm.train(
            options,
            dataset(slice(data.older_rows)),
            num_boost_round=_MOST_TREES,
            valid_sets=[dataset(slice(data.older_rows, None))],
            callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False), report],
        )
        every_row = dataset(slice(None))
        trees._booster = lightgbm.train(options, every_row, trial.best_iteration, callbacks=[report])
        return trees, float(trial.best_score["valid_0"]["binary_logloss"])

    def item_vectors(self, rows: Rows, tokens: Bag) -> Floats:
        return _unit(self._project("item", tokens))

    def logits(self, vectors: Floats, inputs: HeadInputs) -> Floats:
        logits = self._booster.predict(self._table(vectors, inputs), raw_score=True)
        return np.asarray(logits, np.float32)

    def _project(self, role: str, tokens: Bag) -> Floats:
        return pool(self._projections[role], tokens.index, tokens.weight)

    def _training_table(self, rows: TrainingRows, data: TrainingSet) -> Floats:
        vectors = _unit(self._project("item", data.item_tokens))
        tables = []
        for start in range(0, len(rows.label), _ROWS_AT_ONCE):
            part = rows.take(slice(start, start + _ROWS_AT_ONCE))
            user_tokens = data.user_tokens.take(part.user)
            inputs = HeadInputs.of(part.user, part.item, part.features, user_tokens, part.context)
            tables.append(self._table(vectors, inputs))
        return np.concatenate(tables)

    def _table(self, vectors: Floats, inputs: HeadInputs) -> Floats:
        item = vectors[inputs.item]
        history = inputs.history.reshape(-1, inputs.history.shape[-1])
        sums = pool(vectors, history, np.ones(history.shape, np.float32))
        means = _unit(sums).reshape(-1, 2, item.shape[1])
        similarity = (means * item[:, None]).sum(-1)
        columns = [
            inputs.user_features,
            inputs.pair_features,
            item,
            similarity,
            np.diff(similarity),
            self._project("user", inputs.user_tokens),
            self._project("context", inputs.context),
        ]
        return np.hstack([np.broadcast_to(part, (len(item), part.shape[1])) for part in columns])

    def forget(self, user: int) -> None:
        """Nothing here is about one user."""

    def pack(self) -> Arrays:
        booster = np.frombuffer(self._booster.model_to_string().encode(), np.uint8)
        return {"booster": booster, **prefixed("projections", self._projections)}

    @classmethod
    def unpack(cls, config: ModelConfig, arrays: Arrays) -> Self:
        text = arrays["booster"].tobytes().decode()
        booster = import_extra("lightgbm", "trees").Booster(model_str=text)
        return cls(config, under("projections", arrays), booster)


def _unit(vectors: Floats) -> Floats:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-9))


def _projection(tokens: Bag, vocabulary: int) -> Floats:
    """[vocabulary, components]: a truncated SVD of the rows' TF-IDF, or the tokens themselves if they are few."""
    from scipy import sparse
    from scipy.sparse.linalg import svds

    shape = (len(tokens.index), vocabulary)
    if min(shape) <= _COMPONENTS + 1:
        return np.eye(vocabulary, min(vocabulary, _COMPONENTS + 1), dtype=np.float32)
    rows, slots = np.nonzero(tokens.index)
    index = tokens.index[rows, slots]
    frequency = np.maximum(np.bincount(index, minlength=vocabulary), 1)
    rarity = np.log1p(len(tokens.index) / frequency)
    matrix = sparse.csr_array((tokens.weight[rows, slots] * rarity[index], (rows, index)), shape)
    _, _, components = svds(matrix, _COMPONENTS, v0=np.random.default_rng(0).random(min(shape)))
    return np.ascontiguousarray(components.T * rarity[:, None], np.float32)
