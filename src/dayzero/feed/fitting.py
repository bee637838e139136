"""Fit an engagement model: replay the log through State, then train on what State knew at each row."""

import importlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from dayzero.arrays import Times
from dayzero.data.options import Kind
from dayzero.engine import Log, Progress, Tokens
from dayzero.errors import InputError
from dayzero.feed.baselines import Rate, Trees
from dayzero.feed.episodes import Episodes, Examples
from dayzero.feed.examples import impressions, likes_against_live_items
from dayzero.feed.model import FeedModel, Predictor, state_needs
from dayzero.feed.network.bags import Bag
from dayzero.feed.network.design import Design
from dayzero.feed.settings import CHEAP_BASELINES
from dayzero.feed.state.state import Extent, State

VALIDATION_SHARE = 0.1
FEWEST_EXAMPLES = 20


@dataclass(frozen=True)
class Material:
    """The training log, with the tokens of its users and items by row."""

    name: str
    log: Log
    items: Tokens
    item_slots: Sequence[Kind]
    published: Times
    users: Tokens
    validate_from: int | None
    live_window: int


def fit(design: Design, material: Material, progress: Progress) -> FeedModel:
    state = empty_state(design, material)
    facts: dict[str, Any] = {"offset": 0.0}
    predictor: Predictor = Rate(design)
    if design.name in CHEAP_BASELINES:
        state.update(material.log)
    else:
        examples = choose_examples(design, material)
        facts["offset"] = _centre(examples)
        validate_from = _first_validation_row(examples, material.validate_from)
        if design.name == "trees":
            train, episodes = Trees.fit, replay(state, examples, material, progress)
        else:
            # Only training needs PyTorch. It loads on another core while the log is replayed.
            with ThreadPoolExecutor(1) as pool:
                training = pool.submit(importlib.import_module, "dayzero.feed.network.training")
                episodes = replay(state, examples, material, progress)
            train = training.result().train
        predictor, facts["validation_loss"] = train(design, episodes, validate_from, progress)
    vectors = predictor.item_vectors(np.arange(design.sizes.items, dtype=np.int32), material.items)
    return FeedModel(predictor, state, vectors, Bag(material.users.index, material.users.weight), facts)


def empty_state(design: Design, material: Material) -> State:
    sizes, user_width = design.sizes, material.users.key.shape[1]
    state = State.empty(
        Extent(len(material.log.user), int(material.log.value.sum()), sizes.users, int(np.ptp(material.log.time))),
        material.item_slots,
        user_width,
        *state_needs(design),
        design.settings,
    )
    state.resize(sizes.users, sizes.items)
    state.set_items(np.arange(sizes.items, dtype=np.int32), material.items, material.published)
    state.set_users(np.arange(sizes.users, dtype=np.int32), material.users)
    return state


def choose_examples(design: Design, material: Material) -> Examples:
    if design.likes_only:
        examples = likes_against_live_items(material.log, material.published, material.live_window, design.settings)
        advice = "A like counts only if its item was published or liked within --live-window before it."
    else:
        examples, advice = impressions(material.log, design.settings), "A few thousand give useful scores."
    if len(examples.label) < FEWEST_EXAMPLES or not np.ptp(examples.label):
        raise InputError(
            f"{material.name} gives {len(examples.label)} rows to learn from, "
            f"of which {int(examples.label.sum())} are likes. "
            f"Training needs at least {FEWEST_EXAMPLES}, of both classes. {advice}"
        )
    return examples


def replay(state: State, examples: Examples, material: Material, progress: Progress) -> Episodes:
    total = len(examples.label)
    whole = state.blank_reading(total, total)
    for rows, reading in state.replay(material.log, examples.queries):
        for part, values in zip(whole, reading, strict=True):
            part[rows] = values
        progress("Replaying the log", min(rows.stop, total), total)
    return Episodes(examples, whole, material.items, material.users)


def _centre(examples: Examples) -> float:
    """Add the base rate to the offsets, so that a network starts out calibrated. Returns what serving must add."""
    rate = examples.label.mean(dtype=np.float64)
    shift = float(np.log(rate / (1 - rate)) - examples.offset.mean(dtype=np.float64))
    examples.offset[:] += shift
    return shift


def _first_validation_row(examples: Examples, validate_from: int | None) -> int:
    total = len(examples.label)
    if validate_from is None:
        return int(total * (1 - VALIDATION_SHARE))
    first = int(np.searchsorted(examples.queries.time, validate_from))
    if not 0 < first < total:
        raise InputError(f"--validate-from leaves no training rows {'after' if first else 'before'} it.")
    return first
