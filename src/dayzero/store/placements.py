"""What is kept with an impression so that models and experiments can be compared on live results."""

from collections.abc import Sequence

import polars as pl
import pydantic_core

from dayzero.bundle.shared import SharedBundle
from dayzero.errors import InputError
from dayzero.store.records import storable

FIELDS = pl.Struct(
    {
        "model": pl.String,  # the version in service
        "experiment": pl.String,
        "position": pl.Int64,  # in the list, from 1
        "new": pl.Boolean,  # whether the item had few events
        "on_offer": pl.Int64,  # how many items could have been shown
        "dislikes": pl.List(pl.String),  # the types of action that are not a click
    }
)


def of_impressions(
    shared: SharedBundle, items: Sequence[str], positions: Sequence[int | None], experiment: str | None
) -> list[str]:
    """JSON for each impression."""
    with shared as bundle:
        catalogue = bundle.catalogue
        item = catalogue.items.find(items)
        is_new = (item == 0) | catalogue.item_metadata.is_cold(item)
    common: dict[str, object] = {"model": bundle.version, "on_offer": catalogue.count_on_offer(bundle.arrival_time())}
    if experiment is not None:
        common["experiment"] = _checked(experiment)
    if dislikes := bundle.options.dislikes:
        common["dislikes"] = dislikes

    rows = list(zip(is_new.tolist(), positions, strict=True))
    spelled = {}
    for new, position in set(rows):
        own = {"new": new} if position is None else {"new": new, "position": position}
        spelled[new, position] = pydantic_core.to_json(own | common).decode()
    return [spelled[row] for row in rows]


def _checked(experiment: object) -> str:
    if not isinstance(experiment, str) or not experiment:
        raise InputError(f'The experiment must be a label such as "control", and not {experiment!r}.')
    return storable([experiment], "experiment")[0]
