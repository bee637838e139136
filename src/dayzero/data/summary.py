"""What was understood of the training data: printed at `fit`, and saved with the model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from dayzero.data import rules
from dayzero.data.dataset import Dataset
from dayzero.data.features import Features
from dayzero.data.roles import plain
from dayzero.data.tally import Tally, repeat_share
from dayzero.data.times import as_datetime

_MOST_TYPES = 20
_NOTABLE_REPEATS = 0.01


def summarise(data: Dataset, tally: Tally, features: dict[str, Features], left_out: dict[str, str]) -> dict[str, Any]:
    """`left_out` gives the reason for each item column that tells the future."""
    events = data.events
    ends = (tally.first, tally.last) if events.has_times else ()
    types = list(tally.types.items())[:_MOST_TYPES]
    used = {plain(name) for name in (*events.understood.values(), *data.options.context)}
    return {
        "log": data.kind,
        "events": tally.events,
        "users": len(tally.users),
        "items": len(tally.items),
        "mean_outcome": float(np.float32(tally.total / tally.events)),  # rounded, as threads sum in any order
        "period": [as_datetime(time).isoformat(timespec="seconds") for time in ends],
        "types": {name or "(none)": count for name, count in types},
        "type_weights": data.options.weights,
        "skips": len(data.skips or ()),
        "repeat_share": repeat_share(events) if data.kind == "actions" else None,
        "rows_left_out": events.dropped,
        "events_on_unlisted_items": _events_on_unlisted_items(data, tally),
        "columns": events.understood,
        "item_columns": data.items.columns,
        "unused_columns": [name for name in events.columns if plain(name) not in used],
        "features": {role: each.kinds() for role, each in features.items()},
        "unused_features": {role: each.unused for role, each in features.items() if each.unused},
        "left_out": left_out,
        "notes": data.notes,
    }


def _events_on_unlisted_items(data: Dataset, tally: Tally) -> int:
    if not data.has_item_table:
        return 0
    unlisted = tally.items.filter(~pl.col("item").is_in(data.items.ids.implode()))
    return int(unlisted["events"].sum())


def in_words(summary: dict[str, Any]) -> str:
    period = " to ".join(summary["period"]) or "with no times"
    headline = (
        f"Learning from {summary['events']:,} events of {summary['users']:,} users "
        f"on {summary['items']:,} items, {period}."
    )
    details = [*_about_rows(summary), *_about_columns(summary)]
    return "\n  ".join([headline, *details])


def _about_rows(summary: dict[str, Any]) -> Iterator[str]:
    if summary["log"] == "actions":
        yield "This is a log of actions, so the model ranks what each user will choose next."
    if summary["types"]:
        types = (_type_in_words(name, count, summary["type_weights"]) for name, count in summary["types"].items())
        yield f"Types: {', '.join(types)}"
    if summary["skips"]:
        yield f"{summary['skips']:,} impressions were ignored. They count as skips."
    if (share := summary["repeat_share"] or 0) >= _NOTABLE_REPEATS:
        yield f"{share:.0%} of the events repeat an item that the user had before. To recommend such items: --repeats"
    for phrase, count in summary["rows_left_out"].items():
        yield f"Left out: {count:,} rows {phrase}."
    if unlisted := summary["events_on_unlisted_items"]:
        yield (
            f"{unlisted:,} events are on items missing from the item table. "
            "They teach, but those items are not recommended."
        )
    yield from summary["notes"]


def _type_in_words(name: str, count: int, weights: dict[str, float]) -> str:
    return f"{name} {count:,} (weight {weights.get(name, 1):g})"


def _about_columns(summary: dict[str, Any]) -> Iterator[str]:
    yield f"Columns: {_listing(summary['columns'])}"
    if summary["unused_columns"]:
        yield f"Unused unless named with --context: {', '.join(summary['unused_columns'])}"
    if summary["item_columns"]:
        yield f"Item columns: {_listing(summary['item_columns'])}"
    for role, kinds in summary["features"].items():
        if kinds:
            yield f"{role.title()} features: {_listing(kinds)}"
    for role, reasons in summary["unused_features"].items():
        yield f"Unused {role} columns: {_listing(reasons)}"
    for name, reason in summary["left_out"].items():
        force = rules.hint("--kind", f"{name}=number")
        yield f"Left out: {name} {reason}, so it tells the future. To force it in: {force}"


def _listing(mapping: dict[str, str]) -> str:
    return ", ".join(key if key == value else f"{key} ({value})" for key, value in mapping.items())
