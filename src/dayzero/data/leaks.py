"""Find item columns that hold lifetime totals. They tell a model the future and flatter every score."""

import polars as pl

from dayzero.base.tasks import Task
from dayzero.data.entities import Entities
from dayzero.data.kinds import infer_kind
from dayzero.data.roles import plain
from dayzero.data.tally import Tally
from dayzero.data.values import floats

_FEWEST_ITEMS = 20
_RANK_CORRELATION = 0.85


def lifetime_totals(items: Entities, tally: Tally, task: Task) -> dict[str, str]:
    """Each number column that tracks a count of the item's training events, with the reason in words."""
    items = items.filter(items.among(tally.items["item"]))
    table = items.features
    chosen = {plain(name) for name in table.options.kinds}
    free = [column for column in table.frame if plain(column.name) not in chosen]
    numbers = [column.name for column in free if infer_kind(column, table.options.time_format) == "number"]
    if not numbers:
        return {}
    counts = ("events", "likes", "skips") if task == "engagement" else ("events",)
    totals = tally.items.with_columns(likes="total", skips=pl.col("events") - pl.col("total"))
    totals = items.ids.to_frame("item").join(totals, on="item", how="left", maintain_order="left")
    found = {}
    for name in numbers:
        known = totals.with_columns(column=floats(table, name)).drop_nulls()
        ranks = known.select(pl.corr("column", count, method="spearman").fill_nan(0).alias(count) for count in counts)
        count, strength = max(ranks.row(0, named=True).items(), key=lambda pair: pair[1] or 0)
        if len(known) >= _FEWEST_ITEMS and strength > _RANK_CORRELATION:
            found[name] = f"tracks each item's final count of {count} (rank correlation {strength:.2f})"
    return found
