"""The model file: arrays as safetensors, with JSON metadata, a format version and a checksum in the header."""

import contextlib
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
import xxhash

from dayzero.base.arrays import Arrays, Metadata, Packed, as_bytes
from dayzero.base.files import PathLike, replacing
from dayzero.base.migrations import FORMAT, upgrade
from dayzero.errors import ModelFileError

_KEY = "dayzero"
_FINGERPRINT_LENGTH = 16
_LENGTH_BYTES = 8  # a safetensors file starts with the length of its header
_DTYPES = {"BOOL": "?"} | {f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "FIU" for size in (1, 2, 4, 8)}


class ModelFile(NamedTuple):
    contents: Packed
    """In the current format, whichever the file has."""
    fingerprint: str
    """Names the file as it was written, so it is the same in every release."""


class Header(NamedTuple):
    fingerprint: str
    store: str | None
    """The id of the store that the model was fitted from."""


def write(path: PathLike, metadata: Metadata, arrays: Arrays) -> None:
    """Write a file atomically. Only its owner may read a new one."""
    with replacing(path, private=True) as draft:
        write_draft(draft, metadata, arrays)


def write_draft(path: Path, metadata: Metadata, arrays: Arrays) -> None:
    """Write a file in a scratch folder, without waiting for the disk."""
    # safetensors copies an array's buffer as it lies, so a strided view must be made dense first.
    dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps(metadata)
    header = {"format": FORMAT, "checksum": _checksum(text, dense), "facts": text}
    try:
        safetensors.numpy.save_file(dense, path, {_KEY: json.dumps(header)})
    except safetensors.SafetensorError as error:
        raise OSError(str(error)) from None


def read(path: PathLike) -> ModelFile:
    with _opened(path) as (file, header):
        arrays = _read_arrays(path, file)
        if header["checksum"] != _checksum(header["facts"], arrays):
            raise ModelFileError(f"{path} was altered after it was saved: its checksum is wrong. Copy or fit it again.")
    contents = upgrade((json.loads(header["facts"]), arrays), header["format"])
    return ModelFile(contents, header["checksum"][:_FINGERPRINT_LENGTH])


def read_header(path: PathLike) -> Header:
    """Without reading the arrays, and so without testing the checksum."""
    with _opened(path) as (_, header):
        return Header(header["checksum"][:_FINGERPRINT_LENGTH], json.loads(header["facts"])["store"])


@contextlib.contextmanager
def _opened(path: PathLike) -> Iterator[tuple[Any, Metadata]]:
    if not Path(path).is_file():
        raise ModelFileError(f"There is no model file at {path}. Make one with `dayzero fit`.")
    try:
        with safetensors.safe_open(path, "numpy", backend="pread") as file:
            header = json.loads((file.metadata() or {})[_KEY])
            if header["format"] > FORMAT:
                raise ModelFileError(
                    f"{path} has format {header['format']}, and this dayzero reads up to {FORMAT}. Upgrade dayzero."
                )
            yield file, header
    except OSError as error:
        raise ModelFileError(f"{path} cannot be read: {error}") from None
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        raise ModelFileError(f"{path} is cut off, damaged or not a dayzero model. Copy or fit it again.") from None


def _read_arrays(path: PathLike, file: Any) -> Arrays:
    """By NumPy, because `get_tensor` holds the interpreter lock, which would stall a server's queries in a swap."""
    arrays = {}
    with Path(path).open("rb") as stream:
        stream.seek(_LENGTH_BYTES + int.from_bytes(stream.read(_LENGTH_BYTES), "little"))
        for name in file.offset_keys():
            layout = file.get_slice(name)
            shape = layout.get_shape()
            arrays[name] = np.fromfile(stream, _DTYPES[layout.get_dtype()], math.prod(shape)).reshape(shape)
    return arrays


def fingerprint(metadata: Metadata, arrays: Arrays) -> str:
    """A short name for exactly this content."""
    return _checksum(json.dumps(metadata), arrays)[:_FINGERPRINT_LENGTH]


def _checksum(metadata: str, arrays: Arrays) -> str:
    digest = xxhash.xxh3_128(metadata.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(as_bytes(np.ascontiguousarray(array)))
    return digest.hexdigest()
