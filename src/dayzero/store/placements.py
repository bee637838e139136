"""What is kept with an impression so that models and experiments can be compared on live results."""

import polars as pl

from dayzero.bundle.shared import SharedBundle
from dayzero.data.tables import Table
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


def of_impressions(shared: SharedBundle, table: Table, events: pl.DataFrame, experiment: str | None) -> list[str]:
    """JSON for each of the events that were read from a table."""
    with shared as bundle:
        catalogue = bundle.catalogue
        item = catalogue.items.find(events["item"].to_list())
        is_new = (item == 0) | catalogue.item_metadata.is_cold(item)
    on_offer = catalogue.count_on_offer(bundle.arrival_time())
    fields = pl.DataFrame({"new": is_new}).with_columns(model=pl.lit(bundle.version), on_offer=on_offer)
    if experiment is not None:
        fields = fields.with_columns(experiment=pl.lit(_checked(experiment)))
    if column := table.named("position"):
        positions = table.frame[column].cast(pl.Int64, strict=False)  # a context of this name may hold words
        fields = fields.with_columns(position=events["row"].replace_strict(table.numbers, positions))
    if dislikes := bundle.options.dislikes:
        fields = fields.with_columns(dislikes=pl.lit(dislikes))
    return fields.write_ndjson().split("\n")[:-1]


def _checked(experiment: object) -> str:
    if not isinstance(experiment, str) or not experiment:
        raise InputError(f'The experiment must be a label such as "control", and not {experiment!r}.')
    return storable(pl.Series([experiment]), "experiment")[0]
