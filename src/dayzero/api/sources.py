"""Where a job's data comes from: tables, a store, or both."""

from dayzero.base.files import PathLike
from dayzero.data.dataset import Dataset, read_dataset
from dayzero.data.options import DataOptions
from dayzero.data.tables import Source
from dayzero.errors import InputError
from dayzero.runtime.temporary import TempFolder
from dayzero.store.export import read_with_store


def read_sources(
    events: Source | None,
    items: Source | None,
    users: Source | None,
    store: PathLike | None,
    options: DataOptions,
    temp: TempFolder | None = None,
    *,
    whole_history: bool = False,
) -> Dataset:
    """With `whole_history`, a store alone is refused if it lacks what the model in service was fitted on."""
    if store is not None:
        return read_with_store(store, events, items, users, options, whole_history)
    if events is None:
        raise InputError("Give a log of events, a --store, or both.")
    return read_dataset(events, items, users, options, temp)
