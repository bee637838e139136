"""A pretrained text encoder, pinned so that items added later get vectors from the same weights."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import polars as pl
import xxhash

from dayzero.errors import InputError, import_extra

_WEIGHTS = (".safetensors", ".bin")


@dataclass(frozen=True)
class TextEncoder:
    name: str
    """A model on the Hugging Face hub, or a folder."""
    revision: str | None
    """The hub's commit, or a digest of the folder's weights. None takes whatever is there."""
    device: str = "auto"

    @classmethod
    def pinned(cls, name: str, device: str) -> Self:
        """At its present revision."""
        import_extra("sentence_transformers", "text")
        revision = _digest(Path(name)) if Path(name).is_dir() else _latest_commit(name)
        return cls(name, revision, device)

    def load(self) -> "LoadedModel":
        return load_model(self.name, self.revision, self.device)

    def encode(self, text: pl.Series) -> pl.Series:
        """A vector for each text, null where there is none."""
        distinct = text.filter(text != "").unique().sort()
        if distinct.is_empty():
            return pl.repeat(None, len(text), dtype=pl.List(pl.Float32), eager=True)
        found = self.load().encode(distinct.to_list())
        known = pl.DataFrame({"text": distinct, "vector": pl.Series(found).arr.to_list()})
        joined = text.to_frame("text").join(known, on="text", how="left", maintain_order="left")
        return joined["vector"]


class LoadedModel:
    """An encoder's weights on a device. If they have to leave a GPU, they stay on the CPU."""

    def __init__(self, read: Callable[[str], Any], device: str) -> None:
        self._read = functools.lru_cache(maxsize=1)(read)
        self._device = device
        self._run(lambda model: None)

    def encode(self, texts: list[str]) -> Any:
        return self._run(lambda model: model.encode(texts, normalize_embeddings=True, show_progress_bar=False))

    def _run(self, work: Callable[[Any], Any]) -> Any:
        from dayzero.runtime.devices import CPU, on_device

        def run_on(device: Any) -> Any:
            if device == CPU:
                self._device = "cpu"
            return work(self._read(str(device)))  # read again, as a card that has failed may not give them back

        return on_device(self._device, "The text encoder", run_on)


@functools.lru_cache(maxsize=2)
def load_model(name: str, revision: str | None, device: str) -> LoadedModel:
    return LoadedModel(functools.partial(_read_model, name, revision), device)


def _read_model(name: str, revision: str | None, device: str) -> Any:
    library = import_extra("sentence_transformers", "text")
    is_folder = Path(name).is_dir()
    if is_folder and revision not in (None, _digest(Path(name))):
        raise InputError(
            f'--text-encoder "{name}" holds other weights than this model was fitted with. Restore them, or fit again.'
        )
    try:
        return library.SentenceTransformer(name, revision=None if is_folder else revision, device=device)
    except (OSError, ValueError) as error:
        raise _unloadable(name, error) from None


def _digest(folder: Path) -> str:
    digest = xxhash.xxh3_128()
    for path in sorted(folder.rglob("*")):
        if path.suffix in _WEIGHTS:
            with path.open("rb") as file:
                while piece := file.read(2**24):
                    digest.update(piece)
    return digest.hexdigest()


def _latest_commit(name: str) -> str:
    """The hub's cache keeps each file in a folder named after its commit."""
    hub = import_extra("huggingface_hub", "text")
    cache = os.environ.get("SENTENCE_TRANSFORMERS_HOME")
    repositories = [name] if "/" in name else [f"sentence-transformers/{name}", name]
    errors = []
    for repository in repositories:
        for file in ("modules.json", "config.json"):  # a plain transformer has only the second
            try:
                return Path(hub.hf_hub_download(repository, file, cache_dir=cache)).parent.name
            except (OSError, ValueError, hub.errors.EntryNotFoundError) as error:
                errors.append(error)
    raise _unloadable(name, errors[0])


def _unloadable(name: str, error: Exception) -> InputError:
    cause = str(error).partition("\n")[0]
    return InputError(f'--text-encoder "{name}" cannot be loaded: {cause}')
