"""Write files whole or not at all."""

import contextlib
import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path

from dayzero.errors import InputError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike | None, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse a bad output path before the work, not after it."""
    if path is None:
        return
    path = Path(path)
    if any(each and Path(each).resolve() == path.resolve() for each in inputs):
        raise InputError(f"{path} is also an input. Write to another file.")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        reason = "it is a folder" if path.is_dir() else "its folder is missing or read-only"
        raise InputError(f"{path} cannot be written: {reason}.")


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary path, which takes the place of `path` once it is safely on disk."""
    check_writable(path)
    path = Path(path).resolve()
    if path.exists() and not path.is_file():  # a pipe or a device is written to, never replaced
        yield path
        return
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        draft.touch(0o666, exist_ok=False)
        mode = (path if path.exists() else draft).stat().st_mode
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from None
    finally:
        draft.unlink(missing_ok=True)
