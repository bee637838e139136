"""What was understood of the training data: printed at `fit`, and saved with the model."""

from typing import Any

import numpy as np
import polars as pl

from dayzero.data.entities import Entities
from dayzero.data.events import Events
from dayzero.data.features import Features
from dayzero.data.roles import plain
from dayzero.data.tally import Tally
from dayzero.data.times import as_datetime


def summarise(
    events: Events, tally: Tally, items: Entities, features: dict[str, Features], left_out: dict[str, str]
) -> dict[str, Any]:
    used = {plain(name) for name in (*events.understood.values(), *items.features.options.context)}
    unlisted = tally.items.filter(~pl.col("item").is_in(items.ids.implode()))["events"].sum() if len(items.ids) else 0
    ends = (tally.first, tally.last) if "time" in events.understood else ()
    return {
        "events": tally.events,
        "users": len(tally.users),
        "items": len(tally.items),
        "mean_outcome": float(np.float32(tally.total / tally.events)),  # rounded, as threads sum in any order
        "period": [as_datetime(time).isoformat(timespec="seconds") for time in ends],
        "events_on_unlisted_items": unlisted,
        "columns": events.understood,
        "unused_columns": [name for name in events.columns if plain(name) not in used],
        "features": {role: each.kinds() for role, each in features.items()},
        "left_out": left_out,
    }


def in_words(summary: dict[str, Any]) -> str:
    def pairs(mapping: dict[str, str]) -> str:
        return ", ".join(f"{key} ({value})" if key != value else key for key, value in mapping.items())

    lines = [
        f"Learning from {summary['events']:,} events of {summary['users']:,} users on {summary['items']:,} items, "
        f"{' to '.join(summary['period']) or 'with no times'}.",
        f"  Columns: {pairs(summary['columns'])}",
        *(f"  {role.title()} features: {pairs(kinds)}" for role, kinds in summary["features"].items() if kinds),
        *(
            f"  Left out: {name} {reason}, so it tells the future. To force it in: --kind {name}=number"
            for name, reason in summary["left_out"].items()
        ),
    ]
    if summary["unused_columns"]:
        lines.append(f"  Unused unless named with --context: {', '.join(summary['unused_columns'])}")
    if unlisted := summary["events_on_unlisted_items"]:
        lines.append(f"  {unlisted:,} events are on items missing from the item table. They are kept.")
    return "\n".join(lines)
