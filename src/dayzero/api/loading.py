"""From a model file to a Recommender."""

from typing import Any

from dayzero.api.durable import DurableRecommender
from dayzero.api.recommender import Recommender
from dayzero.base import model_file
from dayzero.base.files import PathLike
from dayzero.bundle import ModelBundle
from dayzero.errors import InputError


def load(path: PathLike, *, store: PathLike | None = None, **options: Any) -> Recommender:
    """Open a saved recommender. It needs no other file.

    With `store`, an SQLite file or a PostgreSQL URL, it is a `DurableRecommender`: every change is committed
    there first, and it follows the changes that others make.
    """
    if store is not None:
        return DurableRecommender(path, store, **options)
    if options:
        raise InputError(f"{', '.join(options)} needs a store.")
    return Recommender(ModelBundle.unpack(*model_file.read(path).contents))
