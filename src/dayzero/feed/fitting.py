"""Fit an engagement model: replay the log through State, then train on what State knew at each row."""

import importlib
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from dayzero.arrays import Array
from dayzero.feed import shelf
from dayzero.feed.baselines import Rate, Trees
from dayzero.feed.examples import Lessons, choose_examples
from dayzero.feed.material import Material
from dayzero.feed.model import FeedModel, Predictor, state_needs
from dayzero.feed.network.design import Design
from dayzero.feed.replay import in_memory, shelved
from dayzero.feed.settings import CHEAP_BASELINES
from dayzero.feed.state.state import State
from dayzero.job import Job

MOST_IN_MEMORY = 2**21  # training rows
_ITEMS_AT_ONCE = 2**16


def fit(design: Design, material: Material, job: Job) -> FeedModel:
    state = empty_state(design, material)
    facts: dict[str, Any] = {"offset": 0.0}
    predictor: Predictor = Rate(design)
    if design.name in CHEAP_BASELINES:
        for log in material.log:
            state.update(log)
    else:
        lessons = choose_examples(design, material)
        facts["offset"] = lessons.shift
        predictor, facts["validation_loss"] = _train(design, material, state, lessons, job)
    vectors = np.concatenate([predictor.item_vectors(rows, material.items.take(rows)) for rows in _item_rows(design)])
    return FeedModel(predictor, state, vectors, material.bags()[1], facts)


def _train(
    design: Design, material: Material, state: State, lessons: Lessons, job: Job
) -> tuple[Predictor, list[float]]:
    if job.workers:
        from dayzero.feed.network.distributed import train_on_ray

        folder = shelved(design, material, state, lessons, job)
        return train_on_ray(design, folder, job)
    # Only training needs PyTorch. It loads on another core while the log is replayed.
    with ThreadPoolExecutor(1) as pool:
        if design.name != "trees":
            training = pool.submit(importlib.import_module, "dayzero.feed.network.training")
        if lessons.rows <= MOST_IN_MEMORY:
            episodes = in_memory(material, state, lessons, job)
        else:
            _, episodes = shelf.open_shelf(shelved(design, material, state, lessons, job), material.bags())
    if design.name == "trees":
        return Trees.fit(design, episodes, job.progress)
    return training.result().train(design, episodes, job)


def empty_state(design: Design, material: Material) -> State:
    sizes, user_width = design.sizes, material.users.key.shape[1]
    state = State.empty(material.extent, material.item_slots, user_width, *state_needs(design), design.settings)
    # Spare rows take no memory until they are used, and the first newcomer then need not copy every table.
    state.resize(sizes.users * 3 // 2, sizes.items * 3 // 2)
    for rows in _item_rows(design):
        state.set_items(rows, material.items.take(rows), material.published[rows])
    state.set_users(np.arange(sizes.users, dtype=np.int32), material.users)
    return state


def _item_rows(design: Design) -> list[Array]:
    return np.array_split(np.arange(design.sizes.items, dtype=np.int32), design.sizes.items // _ITEMS_AT_ONCE + 1)
