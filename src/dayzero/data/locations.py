"""Where a table's files are: one file, a folder or a glob, on this machine or behind a URL."""

import base64
import contextlib
import glob
import itertools
import re
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from dayzero.runtime.temporary import TempFolder

_URL = re.compile(
    r"(?P<scheme>https?|s3|gs|gcs)://"
    r"(?P<login>[^/?#]*:[^?#]*@|[^/]*@)?"  # even with a password that should have been escaped
    r"(?P<place>[^?#]*)(?P<query>.*)",
    re.DOTALL | re.IGNORECASE,
)
_COPIED_AT_ONCE = 2**24  # bytes, each such piece being one request to a bucket
_TIMEOUT = 60  # seconds without a byte


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def without_secrets(location: str) -> str:
    """A location as messages and model files show it: a URL loses its password and its signed query."""
    url = _URL.match(location)
    return f"{url['scheme']}://{url['place']}" if url else location


def files_of(path: Path) -> list[Path]:
    """The file, or the files under the folder or matching the glob. Hidden files and markers are left out."""
    if path.is_dir():
        found = list(path.rglob("*"))
    elif not path.exists() and (matches := glob.glob(str(path), recursive=True)):  # noqa: PTH207
        found = [each for match in map(Path, matches) for each in (match, *match.rglob("*"))]
    else:
        return [path]
    visible = {each for each in found if not any(map(_is_hidden, _below(path, each)))}
    return sorted(filter(Path.is_file, visible))


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_"))


def partitions(path: Path, file: Path) -> dict[str, str]:
    """The values of the folders, named like day=5, that lead to a file."""
    pairs = (name.split("=", 1) for name in _below(path, file)[:-1] if "=" in name)
    return {name: unquote(value) for name, value in pairs}


def _below(path: Path, file: Path) -> tuple[str, ...]:
    """The names that lead to a file from the folder, or from where the glob's pattern starts."""
    fixed = path.parts if path.exists() else _before_pattern(path.parts)
    return file.parts[len(fixed) :]


def _before_pattern(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(itertools.takewhile(lambda name: glob.escape(name) == name, names))


@contextlib.contextmanager
def on_disk(location: str, temp_parent: Path | None) -> Iterator[Path]:
    """A path as it is, or a URL's temporary copy, so that both are read by the same rules."""
    url = _URL.match(location)
    if not url:
        yield Path(location)
        return
    with TempFolder(temp_parent) as temp:
        download = _from_web if url["scheme"].lower().startswith("http") else _from_bucket
        try:
            path = download(location, temp)
        except (OSError, ValueError) as error:
            raise OSError(_cause(error, url)) from None
        yield path


def _cause(error: Exception, url: re.Match[str]) -> str:
    """Libraries quote a URL that they cannot use."""
    cause = str(error).splitlines()[0].rstrip(".")
    secrets = re.split(r"[:@?&#\s]", f"{url['login'] or ''}{url['query']}")
    for secret in filter(None, secrets):
        cause = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", cause)
    return cause


def _from_web(location: str, temp: TempFolder) -> Path:
    import http.client
    import urllib.request

    url = urlsplit(location)
    login, _, host = url.netloc.rpartition("@")
    address = url._replace(netloc=host).geturl()
    request = urllib.request.Request(address, headers={"User-Agent": "dayzero"})
    if login:  # never passed on to a host that this one redirects to
        token = base64.b64encode(unquote(login).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {token}")
    path = _new_file(temp.new_path(), PurePosixPath(url.path).name or "table")
    try:
        with urllib.request.urlopen(request, timeout=_TIMEOUT) as reply, path.open("wb") as file:
            temp.check_room(reply.length or 0)
            shutil.copyfileobj(reply, file)
            if reply.length:
                raise OSError(f"the download stopped {reply.length:,} bytes short")
    except http.client.HTTPException as error:
        raise OSError(repr(error)) from None
    return path


def _from_bucket(location: str, temp: TempFolder) -> Path:
    """Arrow finds the credentials, as the provider's own tools do."""
    from pyarrow import fs

    bucket, key = fs.FileSystem.from_uri(location)
    objects = _objects(bucket, PurePosixPath(key))
    if not objects:
        raise OSError("there is no such file or folder")
    temp.check_room(sum(each.size for each in objects))
    folder = temp.new_path()
    for each in objects:
        path = _new_file(folder, each.path)
        with bucket.open_input_stream(each.path, compression=None) as stream, path.open("wb") as file:
            shutil.copyfileobj(stream, file, _COPIED_AT_ONCE)
    return folder / key


def _objects(bucket: Any, key: PurePosixPath) -> list[Any]:
    """The object, or those under the folder, or those that may match the glob."""
    from pyarrow import fs

    fixed = _before_pattern(key.parts)
    if fixed == key.parts and (found := bucket.get_file_info(str(key))).is_file:
        return [found]
    under_folder = fs.FileSelector("/".join(fixed), recursive=True, allow_not_found=True)
    files = [each for each in bucket.get_file_info(under_folder) if each.is_file]
    pattern = PurePosixPath(*itertools.takewhile(lambda name: name != "**", key.parts))
    return [each for each in files if _is_wanted(PurePosixPath(each.path), pattern)]


def _is_wanted(name: PurePosixPath, pattern: PurePosixPath) -> bool:
    """Delta's log comes too, as it says that a glob would read removed files."""
    start = PurePosixPath(*name.parts[: len(pattern.parts)])
    return start.match(str(pattern)) or "_delta_log" in name.parts


def _new_file(folder: Path, name: str) -> Path:
    """A remote name cannot lead out of the folder."""
    path = (folder / name).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise OSError(f'"{name}" is not a usable file name')
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
