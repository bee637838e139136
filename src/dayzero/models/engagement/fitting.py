"""Fit an engagement model: replay the log through State, then train on what State knew at each row."""

import importlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from dayzero.base.arrays import Array
from dayzero.models.engagement import shelf
from dayzero.models.engagement.baselines import Rate, Trees
from dayzero.models.engagement.examples import ExampleStream, choose_examples, token_bags
from dayzero.models.engagement.model import EngagementModel, Predictor, state_needs
from dayzero.models.engagement.network.design import NetworkConfig, Sizes
from dayzero.models.engagement.network.network import Network
from dayzero.models.engagement.replay import in_memory, shelved
from dayzero.models.engagement.settings import CHEAP_BASELINES, EngagementSettings
from dayzero.models.engagement.state.state import State
from dayzero.models.inputs import TrainingInputs
from dayzero.models.neural.distributed import train_on_ray
from dayzero.runtime.job import Job

MOST_IN_MEMORY = 2**21  # training rows
_ITEMS_AT_ONCE = 2**16


def network_config(name: str, settings: EngagementSettings, inputs: TrainingInputs) -> NetworkConfig:
    sizes = Sizes(*inputs.vocabularies, len(inputs.users.key), len(inputs.items.key))
    return NetworkConfig(name, settings, sizes, inputs.likes_only)


def fit(name: str, settings: EngagementSettings, inputs: TrainingInputs, job: Job) -> EngagementModel:
    design = network_config(name, settings, inputs)
    state = empty_state(design, inputs)
    metadata: dict[str, Any] = {"offset": 0.0}
    predictor: Predictor = Rate(design)
    if design.name in CHEAP_BASELINES:
        for log in inputs.log:
            state.update(log)
    else:
        lessons = choose_examples(design, inputs)
        metadata["offset"] = lessons.shift
        predictor, metadata["validation_loss"] = _train(design, inputs, state, lessons, job)
    vectors = np.concatenate([predictor.item_vectors(rows, inputs.items.take(rows)) for rows in _item_rows(design)])
    return EngagementModel(predictor, state, vectors, token_bags(inputs)[1], metadata)


def _train(
    design: NetworkConfig, inputs: TrainingInputs, state: State, lessons: ExampleStream, job: Job
) -> tuple[Predictor, list[float]]:
    if job.workers:
        from dayzero.models.engagement.network.training import open_problem

        folder = shelved(design, inputs, state, lessons, job)
        trained = train_on_ray(partial(open_problem, folder), folder, job)
        scales = shelf.open_shelf(folder, token_bags(inputs))[1].scales
        return Network(design, trained.weights, scales), trained.validation_losses
    # Only training needs PyTorch. It loads on another core while the log is replayed.
    with ThreadPoolExecutor(1) as pool:
        if design.name != "trees":
            training = pool.submit(importlib.import_module, "dayzero.models.engagement.network.training")
        if lessons.rows <= MOST_IN_MEMORY:
            episodes = in_memory(inputs, state, lessons, job)
        else:
            _, episodes = shelf.open_shelf(shelved(design, inputs, state, lessons, job), token_bags(inputs))
    if design.name == "trees":
        return Trees.fit(design, episodes, job.progress)
    return training.result().train(design, episodes, job)


def empty_state(design: NetworkConfig, inputs: TrainingInputs) -> State:
    sizes, user_width = design.sizes, inputs.users.key.shape[1]
    state = State.empty(inputs.size, inputs.item_slots, user_width, *state_needs(design), design.settings)
    # Spare rows take no memory until they are used, and the first newcomer then need not copy every table.
    state.resize(sizes.users * 3 // 2, sizes.items * 3 // 2)
    for rows in _item_rows(design):
        state.set_items(rows, inputs.items.take(rows), inputs.published[rows])
    state.set_users(np.arange(sizes.users, dtype=np.int32), inputs.users)
    return state


def _item_rows(design: NetworkConfig) -> list[Array]:
    return np.array_split(np.arange(design.sizes.items, dtype=np.int32), design.sizes.items // _ITEMS_AT_ONCE + 1)
