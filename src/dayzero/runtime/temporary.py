"""Temporary files: where they go, whether they fit, and their removal."""

import contextlib
import itertools
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from dayzero.base.files import PathLike, scratch_folder
from dayzero.errors import DiskError, InputError

_SPARE_BYTES = 100_000_000
_GB = 1e9


class TempFolder:
    """A private folder under `parent`, by default the system's. It is made on first use, so small jobs have none."""

    def __init__(self, parent: PathLike | None = None) -> None:
        self.parent = Path(tempfile.gettempdir() if parent is None else parent).absolute()
        if not self.parent.is_dir():
            raise InputError(f"--temp-dir {parent} is not a folder.")
        self._folder: Path | None = None
        self._numbers = itertools.count()

    def new_path(self, ending: str = "") -> Path:
        if self._folder is None:
            stack = contextlib.ExitStack()
            self._folder = stack.enter_context(scratch_folder(self.parent))
            self._remove = weakref.finalize(self, stack.close)
        return self._folder / f"{next(self._numbers)}{ending}"

    def room_for(self, size: int) -> contextlib.AbstractContextManager[None]:
        return room_for(size, self.parent, "--temp-dir")

    def check_room(self, size: int) -> None:
        with self.room_for(size):
            pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._folder is not None:
            self._remove()
            self._folder = None


@contextlib.contextmanager
def room_for(size: int, folder: Path, option: str) -> Iterator[None]:
    """Around the writing of about `size` bytes: refuse at once if they cannot fit, and word any later failure."""
    way_out = f"Free some space, or name another folder with {option}."
    try:
        needed = size + _SPARE_BYTES
        free = shutil.disk_usage(folder).free
        if needed > free:
            shortage = f"This needs {needed / _GB:,.1f} GB in {folder}, which has {free / _GB:,.1f} GB free."
            raise DiskError(f"{shortage} {way_out}")
        yield
    except OSError as error:
        raise DiskError(f"{folder} cannot be written: {error.strerror or error}. {way_out}") from None
