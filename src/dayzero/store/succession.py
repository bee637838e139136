"""Whether one model may take over from another."""

import contextlib

import numpy as np

from dayzero.bundle import ModelBundle
from dayzero.catalogue.catalogue import Catalogue
from dayzero.errors import InputError, StoreError
from dayzero.store import served
from dayzero.store.log import Store

_FEWEST_SHARED = 0.1  # of the smaller catalogue
_SAMPLE = 5000  # items
_WAY_OUT = "If that is meant, restart the server with --force."


def check_successor(old: ModelBundle, new: ModelBundle, name: str) -> None:
    """Refuse a model of another kind of log, or of another site. It must not have folded the store's log yet."""
    if new.kind != old.kind:
        raise InputError(f"{name} was fitted on {new.kind}, and the model in service on {old.kind}. {_WAY_OUT}")
    if new.store is not None and new.store == old.store:
        return
    share = _shared_items(old.catalogue, new.catalogue)
    if share < _FEWEST_SHARED:
        raise InputError(
            f"{name} seems to be for another catalogue: it has {share:.0%} of its items in common with the model "
            f"in service. {_WAY_OUT}"
        )


def note_refusal(store: Store, fingerprint: str) -> None:
    """The file stays where it was put, so a restart, which has no model to compare it with, must be told."""
    with store.writing() as database:
        served.mark_refused(database, fingerprint)


def check_not_refused(store: Store, fingerprint: str, name: str, overrule: bool) -> None:
    """Refuse a file that a swap has refused, or with `overrule` let it serve from now on."""
    if not served.was_refused(store.reader, fingerprint):
        return
    if not overrule:
        raise InputError(
            f"{name} was refused by a server of {store.name}, as it is for another kind of log or catalogue. "
            "Put the right model back, or if the change is meant, give --force (in Python, force=True)."
        )
    with contextlib.suppress(StoreError), store.writing() as database:  # a store that is full can still be followed
        served.clear_refusal(database, fingerprint)


def _shared_items(*catalogues: Catalogue) -> float:
    """Two sites may both number their items from 1, so titles must agree too, where both have one."""
    smaller, larger = sorted(catalogues, key=lambda catalogue: catalogue.items.count)
    rows = np.flatnonzero(smaller.items.in_use())
    rows = rows[:: len(rows) // _SAMPLE + 1].tolist()
    shared = 0
    for row in rows:
        if other := larger.items.row(smaller.items.names[row]):
            titles = {_title(smaller, row), _title(larger, other)}
            shared += len(titles - {""}) < 2
    return shared / len(rows) if rows else 1


def _title(catalogue: Catalogue, row: int) -> str:
    """The catalogue in service may be growing, and an item gets its row before its title."""
    titles = catalogue.item_metadata.titles
    return (titles[row] or "") if row < len(titles) else ""
