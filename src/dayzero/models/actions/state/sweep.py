"""Take removed items out of State, so that their rows can be used again and memory levels off."""

import numpy as np

from dayzero.base.arrays import Array
from dayzero.models.actions.state.tables import ActionTables

_ROWS_AT_ONCE = 4096


def remove_items(tables: ActionTables, removed: Array) -> None:
    """`removed` says of each item whether it goes. None of those is in a history."""
    for table in (tables.items, tables.published, tables.arrived, tables.tokens):
        table[removed] = table[0]
    for items in (tables.postings, tables.recent):
        items[removed[items]] = 0
    tables.ignored["count"][removed[tables.ignored["item"]]] = 0
    _remove_popular(tables, removed)
    _compact_warm_rows(tables, removed)


def _remove_popular(tables: ActionTables, removed: Array) -> None:
    for items, keys in zip(tables.popular, tables.popular_keys, strict=True):
        keys[removed[items]] = -np.inf
        items[removed[items]] = 0
        order = np.argsort(-keys, kind="stable")
        items[:] = items[order]
        keys[:] = keys[order]


def _compact_warm_rows(tables: ActionTables, removed: Array) -> None:
    kept = np.unique(np.concatenate([tables.items["warm_row"], tables.segments]))
    for start in range(0, len(kept), _ROWS_AT_ONCE):
        old = kept[start : start + _ROWS_AT_ONCE]
        rows = tables.neighbours[old]
        gone = removed[rows["item"]]
        for field in ("item", "follows", "near", "together"):
            rows[field][gone] = 0
        tables.neighbours[start : start + len(old)] = rows
        tables.factors[start : start + len(old)] = tables.factors[old]
    tables.neighbours[len(kept) :] = 0
    tables.factors[len(kept) :] = 0
    tables.items["warm_row"] = np.searchsorted(kept, tables.items["warm_row"])
    tables.segments[:] = np.searchsorted(kept, tables.segments)
    tables.globals["warm_rows"] = len(kept)
