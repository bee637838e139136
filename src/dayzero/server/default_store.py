"""Which store to serve a model with when none is named.

A new, empty store is right only for a new deployment. Beside an old one it would lose the live
events, bring forgotten users back, and leave the old store out of later requests to forget.
"""

from pathlib import Path

from dayzero.api.loading import load
from dayzero.base import model_file
from dayzero.errors import InputError
from dayzero.store.peek import StoreSummary, peek

_ENDINGS = (".db", ".sqlite", ".sqlite3")


def default_store(model: Path) -> Path:
    """The store that it was fitted from, or else MODEL.db if that exists, or else one that has served it.

    Only the model's folder is searched. Where the choice is not clear, it refuses.
    """
    header = model_file.read_header(model)
    own = Path(f"{model}.db")
    if own.exists():
        check_fitted_from(model, own)
        return own

    neighbours = _stores_in(model.parent)
    if header.store:
        matches = [path for path, store in neighbours.items() if store.id == header.store]
        if not matches:
            raise InputError(f"{model} was fitted from a store that is not in its folder. Name it with --store.")
    else:
        matches = [path for path, store in neighbours.items() if header.fingerprint in store.models]
    if len(matches) > 1:
        raise InputError(f"{model} could belong with {' or '.join(map(str, matches))}. Name one with --store.")
    if matches:
        return matches[0]
    _check_nobody_comes_back(model, own, neighbours)
    return own


def check_fitted_from(model: Path, store: Path) -> None:
    """Refuse a model that was fitted from a store other than this one."""
    origin = model_file.read_header(model).store
    if origin and getattr(peek(store), "id", None) != origin:
        raise InputError(f"{model} was fitted from a store other than {store}. Name the right one with --store.")


def _stores_in(folder: Path) -> dict[Path, StoreSummary]:
    candidates = sorted(path for ending in _ENDINGS for path in folder.glob(f"*{ending}") if path.is_file())
    return {path: store for path in candidates if (store := peek(path))}


def _check_nobody_comes_back(model: Path, own: Path, neighbours: dict[Path, StoreSummary]) -> None:
    if not any(store.forgotten for store in neighbours.values()):
        return
    recommender = load(model)
    for path, store in neighbours.items():
        if any(map(recommender.knows, store.forgotten)):
            raise InputError(
                f"{model} holds a user whom {path} was told to forget. Go on with that store by "
                f"--store {path}, or start a separate one by --store {own}."
            )
