"""Fit an engagement model: replay the log through State, then train on what State knew at each row."""

import importlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from dayzero.base.arrays import Rows
from dayzero.models.engagement.config import Architecture, ModelConfig, TableSizes
from dayzero.models.engagement.model import EngagementModel, Fitted
from dayzero.models.engagement.network.network import Network
from dayzero.models.engagement.settings import EngagementSettings
from dayzero.models.engagement.single_feature import SingleFeature
from dayzero.models.engagement.state.empty import empty_tables
from dayzero.models.engagement.state.state import State
from dayzero.models.engagement.training.context_weights import fit_context_weights
from dayzero.models.engagement.training.problem import problem_in, problem_of
from dayzero.models.engagement.training.replay import TrainingReplay
from dayzero.models.engagement.trees import Trees
from dayzero.models.inputs import TrainingInputs
from dayzero.models.neural.bags import Bag
from dayzero.models.neural.distributed import train_on_ray
from dayzero.runtime.job import Job

Learn = Callable[[ModelConfig, TrainingInputs, State, Job], Fitted]
"""Fits a predictor, and folds the whole log into an empty State on the way."""

_ITEMS_AT_ONCE = 2**16


def fit(
    architecture: Architecture, learn: Learn, settings: EngagementSettings, inputs: TrainingInputs, job: Job
) -> EngagementModel:
    config, state = start(architecture, settings, inputs)
    fitted = learn(config, inputs, state, job)
    item_tokens = Bag.of(inputs.items)
    vectors = [fitted.predictor.item_vectors(rows, item_tokens.take(rows)) for rows in _item_rows(config)]
    return EngagementModel(fitted, state, np.concatenate(vectors), Bag.of(inputs.users))


def learn_network(config: ModelConfig, inputs: TrainingInputs, state: State, job: Job) -> Fitted:
    replay = TrainingReplay(config, inputs, state, job)
    if job.workers:
        store = replay.on_disk()
        data = store.training_set(Bag.of(inputs.items), Bag.of(inputs.users))
        trained = train_on_ray(partial(problem_in, store.folder), store.folder, job)
    else:
        # Only training needs PyTorch. It loads on another core while the log is replayed.
        with ThreadPoolExecutor(1) as pool:
            loop = pool.submit(importlib.import_module, "dayzero.models.neural.loop")
            data = replay.training_set()
        trained = loop.result().train(partial(problem_of, config, data), job)
    network = Network(config, trained.weights, data.scalers)
    return Fitted(network, replay.examples.base_logit, trained.validation_losses)


def learn_trees(config: ModelConfig, inputs: TrainingInputs, state: State, job: Job) -> Fitted:
    replay = TrainingReplay(config, inputs, state, job)
    trees, validation_loss = Trees.fit(config, replay.training_set(), job.progress)
    return Fitted(trees, replay.examples.base_logit, [validation_loss])


def learn_counts(config: ModelConfig, inputs: TrainingInputs, state: State, job: Job) -> Fitted:
    for log in inputs.log:
        state.update(log)
    return Fitted(SingleFeature(config))


def start(
    architecture: Architecture, settings: EngagementSettings, inputs: TrainingInputs
) -> tuple[ModelConfig, State]:
    """The model's config, and a State that knows the users' and items' features but no event."""
    users, user_slots = inputs.users.key.shape
    items = len(inputs.items.key)
    tokens = inputs.vocabularies
    config = ModelConfig(
        head=architecture.head,
        depth=settings.depth or architecture.depth,
        features=architecture.features,
        settings=settings,
        sizes=TableSizes(tokens.item, tokens.user, tokens.context, users, items),
        likes_only=inputs.likes_only,
    )
    tables = empty_tables(architecture.parts, settings, inputs.size, inputs.likes_only, inputs.item_slots, user_slots)
    if "contexts" in architecture.parts:
        tables = tables._replace(context_weights=fit_context_weights(inputs))
    state = State(tables, architecture.parts, architecture.features, settings.history)
    # Spare rows take no memory until they are used, and the first newcomer then need not copy every table.
    state.resize(users * 3 // 2, items * 3 // 2)
    for rows in _item_rows(config):
        state.set_items(rows, inputs.items.take(rows), inputs.published[rows])
    state.set_users(np.arange(users, dtype=np.int32), inputs.users)
    return config, state


def _item_rows(config: ModelConfig) -> list[Rows]:
    items = config.sizes.items
    return np.array_split(np.arange(items, dtype=np.int32), items // _ITEMS_AT_ONCE + 1)
