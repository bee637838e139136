"""A State with no events, whose time scales and size suit the training log."""

from collections.abc import Sequence

import numpy as np

from dayzero.base.settings import microseconds
from dayzero.base.units import MINUTE, NEVER
from dayzero.data.options import Kind
from dayzero.models.engagement.settings import EngagementSettings
from dayzero.models.engagement.state import affinity, exposure, history, online_factors, token_model
from dayzero.models.engagement.state.counts import COUNTS
from dayzero.models.engagement.state.features import Part
from dayzero.models.engagement.state.hash_table import new_table
from dayzero.models.engagement.state.item_tokens import slot_groups
from dayzero.models.engagement.state.tables import CONSTANTS, TOKEN, TOTALS, Tables, no_tables
from dayzero.models.inputs import LogSize

_RECENT_LIKES = 4096
_MOST_TOKENS = 2**21
_AFFINITIES_PER_TOKEN = 8


def empty_tables(
    parts: Sequence[Part],
    settings: EngagementSettings,
    log: LogSize,
    likes_only: bool,
    item_slots: Sequence[Kind] = (),
    user_slots: int = 0,
) -> Tables:
    """Each has only its row of priors."""
    span = max(log.span, 1000)
    odds = 1 if likes_only else log.likes / (log.events - log.likes)
    constants = np.zeros(1, CONSTANTS)
    constants["half_lives"] = [span / 30, span / 1000, 10 * MINUTE]
    constants["usual_odds"] = odds
    constants["seed"] = settings.seed << 32
    constants["likes_only"] = likes_only
    totals = np.zeros(1, TOTALS)
    totals["bias"] = np.log(odds)

    tables = no_tables()._replace(
        constants=constants,
        totals=totals,
        user_counts=np.zeros(1, COUNTS),
        item_counts=np.zeros(1, COUNTS),
        item_published=np.full(1, NEVER),
    )
    if "history" in parts:
        tables = _with_history(tables, settings)
    if "learners" in parts:
        tables = _with_learners(tables, settings.memory_slots or _memory_slots(log), item_slots, user_slots)
    return tables


def _with_history(tables: Tables, settings: EngagementSettings) -> Tables:
    is_uniform = settings.sampling == "uniform"
    has_window = settings.window is not None
    pool = settings.history * (history.WINDOW_POOL if is_uniform and has_window else 1)
    slots = pool if is_uniform else pool + history.SPARE_SLOTS
    tables.constants["history_pool"] = pool
    tables.constants["reservoir"] = is_uniform and not has_window
    if settings.window is not None:
        tables.constants["window"] = microseconds(settings.window)
    return tables._replace(
        user_history=np.zeros((1, 2, slots), np.int32),
        user_history_times=np.zeros((1, 2, slots if has_window else 0), np.int64),
    )


def _with_learners(tables: Tables, memory_slots: int, item_slots: Sequence[Kind], user_slots: int) -> Tables:
    groups = slot_groups(item_slots)
    tokens = min(memory_slots // _AFFINITIES_PER_TOKEN + 1, _MOST_TOKENS)
    tables.constants["has_learners"] = True
    return tables._replace(
        token_model=new_table(tokens, token_model.ENTRY),
        affinities=new_table(memory_slots, affinity.ENTRY),
        slot_groups=groups,
        recent_likes=np.zeros(_RECENT_LIKES if tables.constants["likes_only"][0] else 0, np.int32),
        user_factors=online_factors.user_prior(),
        user_taste=token_model.taste_prior(),
        user_exposure=np.zeros((1, len(exposure.FEATURES)), np.float32),
        user_token_keys=np.zeros((1, user_slots), np.uint32),
        user_token_values=np.zeros((1, user_slots), np.float32),
        item_factors=online_factors.item_prior(),
        item_tokens=np.zeros((1, len(groups)), TOKEN),
    )


def _memory_slots(log: LogSize) -> int:
    """Room for all of a small log. For a large one, it follows the users and not the events."""
    enough = min(16 * log.events, 2**22 + log.events, 2**23 + 16 * log.users)
    return max(enough, 2**20)
