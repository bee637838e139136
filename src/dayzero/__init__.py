"""A recommender for catalogues where new items never stop arriving."""

import importlib
from typing import TYPE_CHECKING, Any

from dayzero.errors import ClusterError, DayzeroError, DiskError, InputError, ModelFileError, StoreError, TrainingError

if TYPE_CHECKING:
    from dayzero.api.durable import DurableRecommender
    from dayzero.api.fitting import fit
    from dayzero.api.loading import load
    from dayzero.api.recommender import Recommender
    from dayzero.data.simulator import simulate
    from dayzero.evaluation.comparing import compare
    from dayzero.evaluation.evaluating import evaluate
    from dayzero.evaluation.live_report import live_report
    from dayzero.evaluation.report import Report
    from dayzero.evaluation.retraining import retrain
    from dayzero.evaluation.tuning import tune
    from dayzero.store.backups import backup, restore
    from dayzero.store.retention import prune
    from dayzero.store.seeding import import_log

__all__ = [
    "ClusterError",
    "DayzeroError",
    "DiskError",
    "DurableRecommender",
    "InputError",
    "ModelFileError",
    "Recommender",
    "Report",
    "StoreError",
    "TrainingError",
    "backup",
    "compare",
    "evaluate",
    "fit",
    "import_log",
    "live_report",
    "load",
    "prune",
    "restore",
    "retrain",
    "simulate",
    "tune",
]

# Imported on first use, so that `dayzero --help` does not wait for Numba.
_HOMES = {
    "DurableRecommender": "api.durable",
    "Recommender": "api.recommender",
    "Report": "evaluation.report",
    "backup": "store.backups",
    "compare": "evaluation.comparing",
    "evaluate": "evaluation.evaluating",
    "fit": "api.fitting",
    "import_log": "store.seeding",
    "live_report": "evaluation.live_report",
    "load": "api.loading",
    "prune": "store.retention",
    "restore": "store.backups",
    "retrain": "evaluation.retraining",
    "simulate": "data.simulator",
    "tune": "evaluation.tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dayzero' has no attribute '{name}'")
    return getattr(importlib.import_module(f"dayzero.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
