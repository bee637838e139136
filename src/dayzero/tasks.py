"""The one place that knows every task's models. Each is imported only when it is used."""

from collections.abc import Mapping
from typing import Any

from dayzero.data.events import Task
from dayzero.engine import Engine
from dayzero.errors import InputError
from dayzero.feed import settings as feed
from dayzero.job import Job
from dayzero.ratings import settings as ratings
from dayzero.settings import checked


def engine_class(task: Task) -> type[Engine]:
    if task == "ratings":
        from dayzero.ratings.model import RatingModel

        return RatingModel
    from dayzero.feed.model import FeedModel

    return FeedModel


def model_settings(task: Task, model: str, values: Mapping[str, Any]) -> Any:
    models, kind = (ratings.MODELS, ratings.RatingSettings) if task == "ratings" else (feed.MODELS, feed.FeedSettings)
    if model not in models:
        raise InputError(f'There is no model "{model}" for {task}. Choose from: {", ".join(models)}.')
    return checked(kind, values)


def check_job(task: Task, model: str, job: Job) -> None:
    if (job.workers or job.device == "cuda") and (task == "ratings" or model not in feed.NETWORKS):
        raise InputError(f"--workers and --device cuda are for the engagement networks: {', '.join(feed.NETWORKS)}.")


def baselines(task: Task, likes_only: bool) -> tuple[str, ...]:
    """The cheap models that stand beside every evaluation."""
    return ("bias",) if task == "ratings" else ("popular",) if likes_only else feed.CHEAP_BASELINES
