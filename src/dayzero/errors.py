"""The errors that users are meant to see."""

import importlib
from types import ModuleType


class DayzeroError(Exception):
    """A failure whose message says what to change. The command line prints it and exits with 2."""


class InputError(DayzeroError, ValueError):
    """A table, setting or argument that cannot be used."""


class GpuError(InputError):
    """The GPU that was insisted on cannot do the work. The one argument says why."""

    def __str__(self) -> str:
        return f"--device cuda: {self.args[0]}. Use --device cpu or auto."


class ModelFileError(DayzeroError):
    """A model file that is cut off, altered, foreign or from a newer release."""


class StoreError(DayzeroError):
    """The store cannot be reached or written just now. Nothing was acknowledged."""


class DiskError(DayzeroError):
    """Temporary files or checkpoints cannot be written or read."""


class ClusterError(DayzeroError):
    """Ray cannot be reached, or its workers keep failing."""


class TrainingError(DayzeroError):
    """Training could not produce a usable model."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise DayzeroError(
            f"This needs {module}, which is not installed. In dayzero's folder, run: pip install '.[{extra}]'"
        ) from error
