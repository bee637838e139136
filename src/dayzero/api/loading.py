"""From a model file to a Recommender."""

from typing import TYPE_CHECKING, Any, overload

from dayzero.api.recommender import Recommender
from dayzero.base import model_file
from dayzero.base.files import PathLike
from dayzero.bundle import ModelBundle
from dayzero.errors import InputError

if TYPE_CHECKING:
    from dayzero.api.durable import DurableRecommender


@overload
def load(path: PathLike, *, store: PathLike, **options: Any) -> "DurableRecommender": ...
@overload
def load(path: PathLike, *, store: None = None) -> Recommender: ...
def load(path: PathLike, *, store: PathLike | None = None, **options: Any) -> Recommender:
    """Open a saved recommender. It needs no other file.

    Args:
        path: The model file.
        store: An SQLite file or a PostgreSQL URL, which is made into a store if it is not one yet. Every change
            is then committed there first, and the recommender follows the changes that others make.
        **options: With a store, the settings of `DurableRecommender`.

    Returns:
        A `Recommender`, or with a store a `DurableRecommender`.

    Example:
        >>> rec.save("feed.dz")
        >>> dz.load("feed.dz").version == rec.version
        True
        >>> with dz.load("feed.dz", store="feed.db") as durable:
        ...     durable.observe({"user": "ana", "item": "a1", "label": 1})
        1
    """
    if store is not None:
        from dayzero.api.durable import DurableRecommender  # so that other commands start sooner

        return DurableRecommender(path, store, **options)
    if options:
        raise InputError(f"{', '.join(options)} needs a store.")
    return Recommender(ModelBundle.unpack(*model_file.read(path).contents))
