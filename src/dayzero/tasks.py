"""The one place that knows every task's models. Each is imported only when it is used."""

from collections.abc import Mapping
from typing import Any

from dayzero.data.events import Task
from dayzero.engine import Engine
from dayzero.errors import InputError
from dayzero.feed import settings as feed
from dayzero.settings import checked


def engine_class(task: Task) -> type[Engine]:
    from dayzero.feed.model import FeedModel

    return FeedModel


def model_settings(task: Task, model: str, values: Mapping[str, Any]) -> feed.FeedSettings:
    if model not in feed.MODELS:
        raise InputError(f'There is no model "{model}" for {task}. Choose from: {", ".join(feed.MODELS)}.')
    return checked(feed.FeedSettings, values)


def baselines(task: Task, likes_only: bool) -> tuple[str, ...]:
    """The cheap models that stand beside every evaluation."""
    return ("popular",) if likes_only else feed.CHEAP_BASELINES
