"""Checkpoints of a long fit. Each stage keeps its arrays in one file, and reads them back in place."""

import contextlib
import json
import logging
import math
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dayzero.base.arrays import Array, Metadata, as_bytes
from dayzero.base.files import DRAFT_ENDING, replacing, scratch_folder
from dayzero.errors import DiskError, InputError, TrainingError
from dayzero.runtime.temporary import room_for

logger = logging.getLogger(__name__)
SECONDS_BETWEEN = 60.0
DEFAULT_ENDING = ".checkpoint"
"""Added to a model file's name to name its checkpoints' folder."""
_WORK_PER_SAVE = 20  # so that saving takes at most a twentieth of the time
_FIT_ENDING = ".fit"
_LOCK = "lock"

StageArrays = Callable[[], Sequence[Array]]
"""Gives a stage's arrays: contiguous, and of the same shapes every time."""


class Checkpoints:
    """The stages saved in one folder. With no folder, nothing is saved."""

    def __init__(self, folder: Path | None = None, seconds: float = SECONDS_BETWEEN) -> None:
        """`seconds` is the least time between saves. With infinity, checkpoints are only read."""
        self.folder = folder
        self._seconds = seconds
        self._next_save = time.monotonic() + seconds
        self._is_long = False

    def restore(self, stage: str, arrays: StageArrays) -> Metadata | None:
        """Overwrite the arrays with the stage's last checkpoint, if it has one, and return its metadata."""
        if self.folder is None or not (path := self.folder / stage).exists():
            return None
        parts = arrays()
        with path.open("rb") as file:
            header = file.readline()
            if not header or path.stat().st_size != len(header) + _size(parts):
                raise damaged(path)
            for part in parts:
                file.readinto(as_bytes(part))
        logger.info(f"Resuming {stage} from its checkpoint.")
        self._is_long = True
        return dict(json.loads(header))

    def save(self, stage: str, arrays: StageArrays, metadata: Metadata, last: bool = False) -> None:
        """Save if it is time to. Once a fit has proved long, the end of each stage is saved too."""
        began = time.monotonic()
        is_due = began >= self._next_save or (last and self._is_long)
        if self.folder is None or self._seconds == math.inf or not is_due:
            return
        parts = arrays()
        with (
            room_for(_size(parts), self.folder, "--checkpoint"),
            replacing(self.folder / stage, private=True) as draft,
            draft.open("wb") as file,
        ):
            file.write(json.dumps(metadata).encode() + b"\n")
            file.writelines(map(as_bytes, parts))
        ended = time.monotonic()
        work = 0 if last else _WORK_PER_SAVE * (ended - began)
        self._next_save = ended + max(self._seconds, work)
        self._is_long = True

    def steps(self, stage: str, total: int, arrays: StageArrays, random: np.random.Generator) -> Iterator[int]:
        """`range(total)`, less the steps that were saved. A step may change only the arrays and the generator."""
        start = 0
        if saved := self.restore(stage, arrays):
            start = saved["done"]
            random.bit_generator.state = saved["random"]
        for step in range(start, total):
            yield step
            progress = {"done": step + 1, "random": random.bit_generator.state}
            self.save(stage, arrays, progress, last=step + 1 == total)


def _size(parts: Sequence[Array]) -> int:
    return sum(part.nbytes for part in parts)


def damaged(path: Path) -> DiskError:
    return DiskError(f"The checkpoint {path} is damaged. Delete {path.parent} to start again.")


@contextlib.contextmanager
def checkpoints_in(folder: Path, job: str) -> Iterator[Checkpoints]:
    """Checkpoints for the job of this name. They are removed when it succeeds, or proves that it never will."""
    own = folder / f"{job}{_FIT_ENDING}"
    try:
        own.mkdir(0o700, parents=True, exist_ok=True)
        lock = _locked(own)
    except TimeoutError:
        raise InputError(f"The same fit is already running, with its checkpoints in {folder}.") from None
    except OSError as error:
        raise DiskError(f"{folder} cannot be written: {error.strerror}. Name another with --checkpoint.") from None

    can_resume = False
    try:
        _remove_leftovers(own, job)
        yield Checkpoints(own, SECONDS_BETWEEN)
    except BaseException as error:
        has_saved = any(path.name != _LOCK for path in own.iterdir())
        can_resume = has_saved and not isinstance(error, TrainingError)
        raise
    finally:
        if can_resume:
            lock.release()
        else:
            _remove(own, lock)
            if folder.name.endswith(DEFAULT_ENDING):
                with contextlib.suppress(OSError):  # another fit is using it
                    folder.rmdir()


def _locked(folder: Path) -> Any:
    """The folder's lock, held. It raises `TimeoutError` if another process has it."""
    import filelock  # here, so that training runs where only PyTorch, NumPy and Numba are installed

    lock = filelock.FileLock(folder / _LOCK, blocking=False)
    lock.acquire()
    return lock


def _remove(folder: Path, lock: Any) -> None:
    """NFS cannot remove a folder while a file in it is open, so it is moved aside until its lock is closed."""
    with scratch_folder(folder.parent, ".", DRAFT_ENDING) as aside:
        folder.rename(aside / folder.name)
        lock.release()


def _remove_leftovers(own: Path, job: str) -> None:
    """The checkpoints of fits that are no longer running, and drafts that a crash left."""
    any_job = "[0-9a-f]" * len(job)
    for other in set(own.parent.glob(any_job + _FIT_ENDING)) - {own}:
        with contextlib.suppress(TimeoutError):
            _remove(other, _locked(other))
            logger.info(f"Removed {other}, the checkpoint of a fit with other data or settings.")
    for draft in own.glob(f".*{DRAFT_ENDING}"):
        shutil.rmtree(draft, ignore_errors=True)
