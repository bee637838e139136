"""Where and how a fit runs, as opposed to what it learns."""

from dataclasses import dataclass, field

from dayzero.errors import InputError
from dayzero.runtime.checkpoints import Checkpoints
from dayzero.runtime.cluster import check_cluster
from dayzero.runtime.progress import Progress, silent
from dayzero.runtime.temporary import TempFolder

DEVICES = ("auto", "cpu", "cuda")


@dataclass(frozen=True)
class Job:
    progress: Progress = silent
    temp: TempFolder = field(default_factory=TempFolder)
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    device: str = "auto"
    workers: int | None = None
    """Ray workers. None trains in this process."""
    ray_address: str | None = None

    def __post_init__(self) -> None:
        if self.device not in DEVICES:
            raise InputError(f'There is no device "{self.device}". Choose from: {", ".join(DEVICES)}.')
        if self.workers is not None or self.ray_address is not None:
            check_cluster(self.workers, self.ray_address)
        elif self.device == "cuda":  # before the work, not after it
            from dayzero.runtime.devices import check_gpu

            check_gpu()
