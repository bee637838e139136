"""The model file: arrays as safetensors, with JSON metadata, a format version and a checksum in the header."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
import xxhash

from dayzero.base.arrays import Array, Packed, as_bytes
from dayzero.base.files import PathLike, replacing
from dayzero.base.migrations import FORMAT, upgrade
from dayzero.errors import ModelFileError

_KEY = "dayzero"
_FINGERPRINT_LENGTH = 16


class ModelFile(NamedTuple):
    contents: Packed
    """In the current format, whichever the file has."""
    fingerprint: str
    """Names the file as it was written, so it is the same in every release."""


def write(path: PathLike, metadata: dict[str, Any], arrays: dict[str, Array]) -> None:
    dense, header = _contents(metadata, arrays)
    with replacing(path) as draft:
        try:
            safetensors.numpy.save_file(dense, draft, header)
        except safetensors.SafetensorError as error:
            raise OSError(str(error)) from None


def content(metadata: dict[str, Any], arrays: dict[str, Array]) -> bytes:
    return safetensors.numpy.save(*_contents(metadata, arrays))


def _contents(metadata: dict[str, Any], arrays: dict[str, Array]) -> tuple[dict[str, Array], dict[str, str]]:
    # safetensors copies an array's buffer as it lies, so a strided view must be made dense first.
    arrays, text = {name: np.asarray(array, order="C") for name, array in arrays.items()}, json.dumps(metadata)
    return arrays, {_KEY: json.dumps({"format": FORMAT, "checksum": _checksum(text, arrays), "facts": text})}


def read(path: PathLike) -> ModelFile:
    if not Path(path).is_file():
        raise ModelFileError(f"There is no model file at {path}. Make one with `dayzero fit`.")
    try:
        with safetensors.safe_open(path, "numpy", backend="pread") as file:
            header = json.loads((file.metadata() or {})[_KEY])
            if header["format"] > FORMAT:
                raise ModelFileError(
                    f"{path} has format {header['format']}, and this dayzero reads up to {FORMAT}. Upgrade dayzero."
                )
            arrays = {name: np.require(file.get_tensor(name), requirements="W") for name in file.keys()}  # noqa: SIM118
        intact = header["checksum"] == _checksum(header["facts"], arrays)
    except OSError as error:
        raise ModelFileError(f"{path} cannot be read: {error}") from None
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        raise ModelFileError(f"{path} is cut off, damaged or not a dayzero model. Copy or fit it again.") from None
    if not intact:
        raise ModelFileError(f"{path} was altered after it was saved: its checksum is wrong. Copy or fit it again.")
    contents = upgrade((json.loads(header["facts"]), arrays), header["format"])
    return ModelFile(contents, header["checksum"][:_FINGERPRINT_LENGTH])


def fingerprint(metadata: dict[str, Any], arrays: dict[str, Array]) -> str:
    """A short name for exactly this content."""
    return _checksum(json.dumps(metadata), arrays)[:_FINGERPRINT_LENGTH]


def _checksum(metadata: str, arrays: dict[str, Array]) -> str:
    digest = xxhash.xxh3_128(metadata.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(as_bytes(np.ascontiguousarray(array)))
    return digest.hexdigest()
