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

from dayzero.base.arrays import Array, as_bytes
from dayzero.base.files import replacing
from dayzero.errors import DiskError, InputError, TrainingError
from dayzero.runtime.temporary import room_for

logger = logging.getLogger(__name__)
SECONDS_BETWEEN = 60.0
_WORK_PER_SAVE = 20  # so that saving takes at most a twentieth of the time
DEFAULT_ENDING = ".checkpoint"
"""Added to a model file's name to name its checkpoints' folder."""
_ENDING = ".fit"

StageArrays = Callable[[], Sequence[Array]]
"""Gives a stage's arrays: contiguous, and of the same shapes every time."""


class Checkpoints:
    """The stages saved in one folder. With no folder, nothing is saved."""

    def __init__(self, folder: Path | None = None, seconds: float = SECONDS_BETWEEN) -> None:
        """`seconds` is the least time between saves. With infinity, checkpoints are only read."""
        self.folder, self._seconds = folder, seconds
        self._due, self._long = time.monotonic() + seconds, False

    def restore(self, stage: str, arrays: StageArrays) -> dict[str, Any] | None:
        """Overwrite the arrays with the stage's last checkpoint, if it has one, and return its facts."""
        if self.folder is None or not (path := self.folder / stage).exists():
            return None
        with path.open("rb") as file:
            metadata, parts = file.readline(), arrays()
            if not metadata or path.stat().st_size != len(metadata) + sum(part.nbytes for part in parts):
                raise damaged(path)
            for part in parts:
                file.readinto(as_bytes(part))
        logger.info(f"Resuming {stage} from its checkpoint.")
        self._long = True
        return dict(json.loads(metadata))

    def save(self, stage: str, arrays: StageArrays, metadata: dict[str, Any], last: bool = False) -> None:
        """Save if it is time to. Once a fit has proved long, the end of each stage is saved too."""
        began = time.monotonic()
        if self.folder is None or self._seconds == math.inf or not (began >= self._due or (last and self._long)):
            return
        parts = arrays()
        room = room_for(sum(part.nbytes for part in parts), self.folder, "--checkpoint")
        with room, replacing(self.folder / stage) as draft, draft.open("wb") as file:
            file.write(json.dumps(metadata).encode() + b"\n")
            file.writelines(map(as_bytes, parts))
        ended = time.monotonic()
        self._due, self._long = ended + max(self._seconds, 0 if last else _WORK_PER_SAVE * (ended - began)), True

    def steps(self, stage: str, total: int, arrays: StageArrays, random: np.random.Generator) -> Iterator[int]:
        """`range(total)`, less the steps that were saved. A step may change only the arrays and the generator."""
        saved = self.restore(stage, arrays) or {"done": 0, "random": random.bit_generator.state}
        random.bit_generator.state = saved["random"]
        for step in range(saved["done"], total):
            yield step
            self.save(stage, arrays, {"done": step + 1, "random": random.bit_generator.state}, step + 1 == total)


def damaged(path: Path) -> DiskError:
    return DiskError(f"The checkpoint {path} is damaged. Delete {path.parent} to start again.")


@contextlib.contextmanager
def checkpoints_in(folder: Path, job: str) -> Iterator[Checkpoints]:
    """Checkpoints for the job of this name. They are removed when it succeeds, or proves that it never will."""
    import filelock

    own = folder / f"{job}{_ENDING}"
    with contextlib.ExitStack() as held:
        try:
            own.mkdir(0o700, parents=True, exist_ok=True)
            held.enter_context(filelock.FileLock(own / "lock", blocking=False))
        except filelock.Timeout:
            raise InputError(f"The same fit is already running, with its checkpoints in {folder}.") from None
        except OSError as error:
            raise DiskError(f"{folder} cannot be written: {error.strerror}. Name another with --checkpoint.") from None
        for other in set(folder.glob(f"{'[0-9a-f]' * len(job)}{_ENDING}")) - {own}:
            with contextlib.suppress(filelock.Timeout), filelock.FileLock(other / "lock", blocking=False):
                logger.info(f"Removing {other}, the checkpoint of a fit with other data or settings.")
                shutil.rmtree(other)
        for draft in own.glob(".*.part"):  # left by a kill during a save
            draft.unlink()
        over = True
        try:
            yield Checkpoints(own, SECONDS_BETWEEN)
        except BaseException as error:
            over = isinstance(error, TrainingError) or len(list(own.iterdir())) == 1
            raise
        finally:
            if over:
                shutil.rmtree(own)
                if folder.name.endswith(DEFAULT_ENDING) and not any(folder.iterdir()):
                    folder.rmdir()
