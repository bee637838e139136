"""The table of models. Nothing outside a family's own package tests a model's name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from dayzero.base.arrays import Arrays, Metadata
from dayzero.base.settings import Settings, checked
from dayzero.base.tasks import LogKind
from dayzero.errors import InputError, ModelFileError
from dayzero.models.engagement import fitting as engagement
from dayzero.models.engagement.model import EngagementModel
from dayzero.models.engagement.settings import EngagementSettings
from dayzero.models.inputs import TrainingInputs
from dayzero.models.interface import Model
from dayzero.models.ratings import model as ratings
from dayzero.models.ratings.settings import RatingSettings
from dayzero.runtime.job import Job


@dataclass(frozen=True)
class ModelSpec:
    family: str
    name: str
    """As users give it. Two families may share a name, but never for the same kind of log."""
    logs: tuple[LogKind, ...]
    """The kinds of log that it can be fitted on."""
    settings: type[Settings]
    fit: Callable[[Any, TrainingInputs, Job], Model]
    load: Callable[[Metadata, Arrays], Model]
    is_network: bool = False
    """Whether it trains with PyTorch, and so can be tuned and can use a GPU or Ray."""
    reads_history: bool = False
    """Whether its `history` setting has any effect."""
    baseline_for: tuple[LogKind, ...] = ()
    """The kinds of log on which it stands beside every evaluation."""

    @property
    def key(self) -> str:
        """Names it in a model file."""
        return f"{self.family}/{self.name}"

    def checked_settings(self, values: Mapping[str, Any]) -> Any:
        return checked(self.settings, values)

    def check_job(self, job: Job) -> None:
        if (job.workers or job.device == "cuda") and not self.is_network:
            networks = ", ".join(dict.fromkeys(spec.name for spec in SPECS if spec.is_network))
            raise InputError(f"--workers and --device cuda are for the engagement networks: {networks}.")


def _engagement(name: str, **options: Any) -> ModelSpec:
    fit = partial(engagement.fit, name)
    logs: tuple[LogKind, ...] = ("impressions", "actions")
    return ModelSpec("engagement", name, logs, EngagementSettings, fit, EngagementModel.unpack, **options)


def _ratings(name: str, **options: Any) -> ModelSpec:
    fit = partial(ratings.fit_inputs, name)
    return ModelSpec("ratings", name, ("ratings",), RatingSettings, fit, ratings.RatingModel.unpack, **options)


SPECS = (
    _engagement("auto", is_network=True, reads_history=True),
    _engagement("lwa", is_network=True, reads_history=True),
    _engagement("lwa-star", is_network=True, reads_history=True),
    _engagement("nlba", is_network=True, reads_history=True),
    _engagement("base", is_network=True),
    _engagement("mf", is_network=True),
    _engagement("mf-deep", is_network=True),
    _engagement("popular", baseline_for=("impressions", "actions")),
    _engagement("user-rate", baseline_for=("impressions",)),
    _engagement("trees", reads_history=True),
    _ratings("auto"),
    _ratings("rbm"),
    _ratings("bellkor"),
    _ratings("factors"),
    _ratings("bias", baseline_for=("ratings",)),
)


def specs_for(log: LogKind) -> dict[str, ModelSpec]:
    """The models that can be fitted on this kind of log, by name."""
    return {spec.name: spec for spec in SPECS if log in spec.logs}


def find_spec(log: LogKind, name: str) -> ModelSpec:
    specs = specs_for(log)
    if name not in specs:
        raise InputError(f'There is no model "{name}" for {log}. Choose from: {", ".join(specs)}.')
    return specs[name]


def saved_spec(key: str) -> ModelSpec:
    """The spec that a model file names."""
    for spec in SPECS:
        if spec.key == key:
            return spec
    raise ModelFileError(f'The file holds a model "{key}", which this dayzero does not have. Upgrade dayzero.')


def baselines(log: LogKind) -> list[str]:
    """The cheap models that stand beside every evaluation."""
    return [spec.name for spec in SPECS if log in spec.baseline_for]
