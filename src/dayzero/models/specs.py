"""The table of models. No other code tests a model's name."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from dayzero.base.arrays import Arrays, Metadata
from dayzero.base.settings import Settings, checked
from dayzero.base.tasks import LogKind
from dayzero.errors import InputError, ModelFileError
from dayzero.models.actions.settings import ActionSettings
from dayzero.models.engagement import fitting as engagement
from dayzero.models.engagement.config import Architecture
from dayzero.models.engagement.model import EngagementModel
from dayzero.models.engagement.network.network import Network
from dayzero.models.engagement.network.paper import ADAPTIVE_FEATURES, BASE_FEATURES
from dayzero.models.engagement.settings import EngagementSettings
from dayzero.models.engagement.single_feature import SingleFeature
from dayzero.models.engagement.state.features import ALL_FEATURES, COUNT_FEATURES, FeatureNames
from dayzero.models.engagement.trees import Trees
from dayzero.models.inputs import TrainingInputs
from dayzero.models.interface import Model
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
    architecture: Architecture | None = None
    """For an engagement model: what it needs of State, and which head it has."""

    @property
    def key(self) -> str:
        """Names it in a model file."""
        return f"{self.family}/{self.name}"

    def checked_settings(self, values: Mapping[str, Any]) -> Any:
        return checked(self.settings, values)

    def check_job(self, job: Job) -> None:
        if (job.workers or job.device == "cuda") and not self.is_network:
            networks = ", ".join(dict.fromkeys(spec.name for spec in SPECS if spec.is_network))
            raise InputError(
                f"--workers and --device cuda are for the engagement networks: {networks}. "
                f'The {self.family} model "{self.name}" trains on the CPU of one machine.'
            )


def _call(function: str, *arguments: Any) -> Model:
    """Import a family's code only when it is used, so that no command waits for the others."""
    return pkgutil.resolve_name(f"dayzero.models.{function}")(*arguments)


def _engagement(
    name: str, architecture: Architecture, learn: engagement.Learn, predictor: Any, **options: Any
) -> ModelSpec:
    return ModelSpec(
        family="engagement",
        name=name,
        logs=options.pop("logs", ("impressions", "actions")),
        settings=EngagementSettings,
        fit=partial(engagement.fit, architecture, learn),
        load=partial(EngagementModel.unpack, predictor.unpack),
        reads_history="history" in architecture.parts,
        architecture=architecture,
        **options,
    )


def _network(name: str, architecture: Architecture, **options: Any) -> ModelSpec:
    return _engagement(name, architecture, engagement.learn_network, Network, is_network=True, **options)


def _single_feature(name: str, feature: FeatureNames, baseline_for: tuple[LogKind, ...]) -> ModelSpec:
    architecture = Architecture(("counts",), feature)
    return _engagement(name, architecture, engagement.learn_counts, SingleFeature, baseline_for=baseline_for)


def _ratings(name: str, **options: Any) -> ModelSpec:
    fit = partial(_call, "ratings.model:RatingModel.fit", name)
    load = partial(_call, "ratings.model:RatingModel.unpack")
    return ModelSpec("ratings", name, ("ratings",), RatingSettings, fit, load, **options)


SPECS = (
    ModelSpec(
        family="actions",
        name="auto",
        logs=("actions",),
        settings=ActionSettings,
        fit=partial(_call, "actions.fitting:fit"),
        load=partial(_call, "actions.model:ActionModel.unpack"),
        is_network=True,
        reads_history=True,
    ),
    _network(
        "auto",
        Architecture(("counts", "history", "learners", "contexts"), ALL_FEATURES, head="auto"),
        logs=("impressions",),
    ),
    _network("lwa", Architecture(("counts", "history"), ADAPTIVE_FEATURES, head="lwa")),
    _network("lwa-star", Architecture(("counts", "history"), ADAPTIVE_FEATURES, head="lwa-star")),
    _network("nlba", Architecture(("counts", "history"), ADAPTIVE_FEATURES, head="nlba")),
    _network("base", Architecture(("counts",), BASE_FEATURES, head="base")),
    _network("mf", Architecture(("counts",), BASE_FEATURES, head="mf", depth=1)),
    _network("mf-deep", Architecture(("counts",), BASE_FEATURES, head="mf", depth=5)),
    _single_feature("popular", FeatureNames(pair=("item_rate_slow",)), baseline_for=("impressions", "actions")),
    _single_feature("user-rate", FeatureNames(user=("user_rate",)), baseline_for=("impressions",)),
    _engagement("trees", Architecture(("counts", "history"), COUNT_FEATURES), engagement.learn_trees, Trees),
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
