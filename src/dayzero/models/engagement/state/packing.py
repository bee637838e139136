"""State's section of a model file. A table of records is kept as its bytes, so each record's layout is format too."""

from collections.abc import Sequence

import numpy as np

from dayzero.base.arrays import Array, Arrays, Metadata, Packed, prefixed, under
from dayzero.models.engagement.state import affinity, hash_table, token_model
from dayzero.models.engagement.state.features import Part
from dayzero.models.engagement.state.tables import CONSTANTS, TOTALS, Tables, no_tables

# Each maps a key in the file to the name that the code uses.
_CONSTANTS = {
    "half_lives": "half_lives",
    "usual_odds": "usual_odds",
    "window": "window",
    "history_pool": "history_pool",
    "seed": "seed",
    "reservoir": "reservoir",
    "likes_only": "likes_only",
}
_TOTALS = {
    "events": "events",
    "users": "users",
    "items": "items",
    "bias": "bias",
    "usual_log_popularity": "usual_log_popularity",
    "usual_age": "usual_age",
}
_TABLES: dict[Part, dict[str, str]] = {
    "counts": {
        "counts/users": "user_counts",
        "counts/items": "item_counts",
        "counts/published": "item_published",
    },
    "history": {
        "history/items": "user_history",
        "history/times": "user_history_times",
    },
    "learners": {
        "learners/slot_groups": "slot_groups",
        "learners/recent_likes": "recent_likes",
        "learners/user_factors": "user_factors",
        "learners/user_taste": "user_taste",
        "learners/user_exposure": "user_exposure",
        "learners/user_token_keys": "user_token_keys",
        "learners/user_token_values": "user_token_values",
        "learners/item_factors": "item_factors",
        "learners/item_tokens": "item_tokens",
    },
    "contexts": {"contexts/weights": "context_weights"},
}
_TOKEN_MODEL = "learners/token_model"
_AFFINITIES = "learners/affinities"


def pack(tables: Tables, parts: Sequence[Part]) -> Packed:
    """Most of the arrays are views of the tables."""
    metadata = {
        "parts": list(parts),
        "constants": _from_record(tables.constants, _CONSTANTS),
        "totals": _from_record(tables.totals, _TOTALS),
    }
    arrays = {}
    for part in parts:
        for key, name in _TABLES[part].items():
            table = getattr(tables, name)
            arrays[key] = table.view(np.uint8) if table.dtype.names else table
    if "learners" in parts:
        arrays |= prefixed(_TOKEN_MODEL, hash_table.pack(tables.token_model))
        arrays |= prefixed(_AFFINITIES, hash_table.pack(tables.affinities, _of_known_users(tables)))
    return metadata, arrays


def unpack(metadata: Metadata, arrays: Arrays) -> tuple[Tables, tuple[Part, ...]]:
    parts = tuple(metadata["parts"])
    blank = no_tables()
    found = {
        "constants": _to_record(metadata["constants"], _CONSTANTS, np.zeros(1, CONSTANTS)),
        "totals": _to_record(metadata["totals"], _TOTALS, np.zeros(1, TOTALS)),
    }
    for part in parts:
        for key, name in _TABLES[part].items():
            found[name] = arrays[key].view(getattr(blank, name).dtype)
    tables = blank._replace(**found)
    if "learners" in parts:
        tables.constants["has_learners"] = True
        tables = tables._replace(
            token_model=hash_table.unpack(under(_TOKEN_MODEL, arrays), token_model.ENTRY),
            affinities=hash_table.unpack(under(_AFFINITIES, arrays), affinity.ENTRY),
        )
    return tables, parts


def _of_known_users(tables: Tables) -> Array | bool:
    """Which affinities belong to a user who has not been forgotten."""
    is_known = np.zeros(tables.totals["users"][0] + 1, bool)
    is_known[tables.user_counts["serial"]] = True
    return bool(is_known.all()) or is_known[tables.affinities["owner"]]


def _from_record(record: Array, fields: dict[str, str]) -> Metadata:
    return {key: record[name][0].tolist() for key, name in fields.items()}


def _to_record(values: Metadata, fields: dict[str, str], record: Array) -> Array:
    for key, name in fields.items():
        record[name] = values[key]
    return record
