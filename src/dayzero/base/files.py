"""Write files whole or not at all, and leave nothing behind that others could read."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from dayzero.errors import InputError

PathLike = str | os.PathLike[str]

DRAFT_ENDING = ".part"
_PRIVATE = 0o600
# It waits for our end of a pipe to close, which happens however this process ends. It ignores SIGTERM,
# which a service manager sends to all of a service's processes.
_JANITOR = """
import shutil, signal, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sys.stdin.read()
shutil.rmtree(sys.argv[1], ignore_errors=True)
"""


def check_writable(path: PathLike | None, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse a bad output path before the work, not after it."""
    if path is None:
        return
    path = Path(path)
    if any(each and Path(each).resolve() == path.resolve() for each in inputs):
        raise InputError(f"{path} is also an input. Write to another file.")
    if path.is_dir():
        raise InputError(f"{path} cannot be written: it is a folder.")
    if not _is_stream(path) and not os.access(path.parent, os.W_OK):
        raise InputError(f"{path} cannot be written: its folder is missing or read-only.")


def create_private(path: PathLike) -> None:
    """Make an empty file that only its owner can read, unless there is a file already."""
    with contextlib.suppress(FileExistsError):
        Path(path).resolve().touch(_PRIVATE, exist_ok=False)


@contextlib.contextmanager
def scratch_folder(parent: Path | None = None, prefix: str = "dayzero-", ending: str = "") -> Iterator[Path]:
    """A folder that only its owner can enter. It is removed afterwards, even if this process is killed."""
    folder = tempfile.mkdtemp(ending, prefix, parent)
    owner = os.getpid()
    command = [sys.executable, "-I", "-S", "-c", _JANITOR, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as janitor:
        try:
            yield Path(folder)
        finally:
            if os.getpid() == owner:  # a forked child leaves it to its parent
                shutil.rmtree(folder, ignore_errors=True)
                janitor.kill()


@contextlib.contextmanager
def replacing(path: PathLike, private: bool = False) -> Iterator[Path]:
    """A path to write, which takes the place of `path` once it is safely on disk.

    A file that is replaced keeps its permissions. A new one is readable by its owner alone if it is `private`.
    A pipe or a device is written to, and never replaced.
    """
    check_writable(path)
    path = Path(path)
    try:
        if not _is_stream(path):
            yield from _drafted(path.resolve(), private)
        elif private:  # the writer of model files renames over the path that it is given
            yield from _copied(path)
        else:
            yield path
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from None


def _is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file()


def _drafted(path: Path, private: bool) -> Iterator[Path]:
    """The draft has a folder of its own, which also catches any temporary file of its writer's."""
    with scratch_folder(path.parent, f".{path.name}.", DRAFT_ENDING) as folder:
        draft = folder / path.name
        draft.touch(_PRIVATE if private else 0o666)
        mode = (path if path.exists() else draft).stat().st_mode
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(path)


def _copied(stream: Path) -> Iterator[Path]:
    with scratch_folder() as folder:
        draft = folder / stream.name
        yield draft
        with draft.open("rb") as source, stream.open("wb") as target:
            shutil.copyfileobj(source, target)
