"""Migrations of the section of a model file that holds the catalogue."""

import numpy as np

from dayzero.base.arrays import Arrays, Metadata, Packed, prefixed, under
from dayzero.base.migrations import roles
from dayzero.base.units import NEVER

_ROLES = ("item", "user", "context")


def from_format_1(metadata: Metadata, arrays: Arrays, newest: int) -> Packed:
    """Format 1 offered every item that had an event and ignored dates of publication. Its files go on doing so."""
    new_metadata = {
        "options": roles.from_format_1(metadata["options"], metadata["item"]),
        "features": {role: metadata[role] for role in _ROLES},
        "item_metadata": {"facets": {"values": {}}, "numbers": {"columns": []}, "newest": newest, "is_complete": False},
        "has_item_table": False,
        "unlisted_events": 0,
        "removals": metadata["removals"],
    }
    new_arrays = {
        "tombstones": arrays["gone"],
        "users/names": arrays["users"],
        "users/free": np.zeros(0, np.int32),
        "items/names": arrays["items"],
        "items/free": arrays["free"],
        "seen/heads": arrays["seen/newest"],
        "seen/links": arrays["seen/links"],
        "disliked/heads": np.zeros(1, np.int32),
        "disliked/links": np.zeros((1, 8), np.int32),
    }
    new_arrays |= prefixed("item_metadata", _item_metadata(under("listings", arrays)))
    for role in _ROLES:
        new_arrays |= prefixed(f"features/{role}", under(role, arrays))
    return new_metadata, new_arrays


def _item_metadata(listings: Arrays) -> Arrays:
    live = listings["live"]
    padded_keys = listings["facets"]
    used = padded_keys != 0
    return {
        "live": live,
        "listed": live.copy(),
        "published": np.full(len(live), NEVER),
        "embargoed": np.zeros(len(live), bool),
        "born": listings["born"],
        "events": listings["events"],
        "titles": listings["titles"],
        "facets/counts": used.sum(axis=1, dtype=np.int32),
        "facets/keys": padded_keys[used],
        "facets/columns": np.zeros(used.sum(), np.uint16),
    }
