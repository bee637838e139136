"""Where a job's data comes from: tables, a store, or both."""

from dayzero.base.files import PathLike
from dayzero.data.dataset import Dataset, read_dataset
from dayzero.data.options import DataOptions
from dayzero.data.tables import Source
from dayzero.errors import InputError
from dayzero.runtime.temporary import TempFolder
from dayzero.store.export import read_with_store
from dayzero.store.log import Store
from dayzero.store.recipe import Recipe, remembered


def read_sources(
    events: Source | None,
    items: Source | None,
    users: Source | None,
    store: PathLike | None,
    options: DataOptions,
    temp: TempFolder | None = None,
    *,
    whole_history: bool = False,
    recipe: Recipe | None = None,
) -> Dataset:
    """Options that were not given follow the `recipe`, which by default is the store's.

    With `whole_history`, a store alone is refused if it lacks what the model in service was fitted on.
    """
    recipe = recipe or recipe_of(store, options)
    merged = recipe.options_under(options) if recipe else options
    if store is not None:
        return read_with_store(store, events, items, users, merged, temp or TempFolder(), options, whole_history)
    if events is None:
        raise InputError("Give a log of events, a --store, or both.")
    return read_dataset(events, items, users, merged, temp, options)


def recipe_of(store: PathLike | None, options: DataOptions) -> Recipe | None:
    """How the store's latest model was fitted, unless the options ask for another kind of log."""
    if store is None:
        return None
    with Store(store) as opened:
        recipe = remembered(opened.reader)
    return recipe if recipe and recipe.suits(options) else None
