"""Find the events of a log that none of some saved models has learned, and bring each model up to them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from dayzero.base.arrays import Array
from dayzero.bundle import ModelBundle
from dayzero.data import funnel, spool
from dayzero.data.dataset import Dataset
from dayzero.data.events import Events
from dayzero.data.times import as_datetime
from dayzero.errors import InputError
from dayzero.evaluation.split import Split, known_between


def unlearned_split(data: Dataset, bundles: Sequence[ModelBundle]) -> Split:
    """The models are changed: each takes the log's items and users, and folds what it lacks from before the test."""
    latest = max(bundles, key=lambda bundle: bundle.newest)
    cut = latest.newest + 1
    has_later = data.events.has_times and bool(data.events.filter(pl.col("time") >= cut))
    if not latest.rules.is_timeline and not (has_later and all(bundle.has_times for bundle in bundles)):
        return _unrated_pairs(data, bundles)
    if not data.events.has_times:
        raise InputError(f"{data.events.name} has no times, so there is no telling which events the models learned.")
    if not has_later:
        raise InputError(
            f"{data.events.name} has no events after {as_datetime(latest.newest)}, up to which one of the models "
            "has learned. Wait for more, or fit with --until."
        )
    parts = split_at(data, bundles, cut)
    return replace(parts, known=_with_digest(parts.known, latest))


def split_at(data: Dataset, bundles: Sequence[ModelBundle], cut: int) -> Split:
    """The same, for a test that starts at a moment which is after all that the models have learned."""
    for bundle in bundles:
        _add_entities(bundle, data)
        if missed := known_between(data, bundle.newest, cut):
            bundle.update(missed)

    test = data.events.filter(pl.col("time") >= cut)
    settled_until = funnel.settled_until(data.events, data.options)
    if settled_until is not None:
        test = test.filter(pl.col("time") <= settled_until) or test
    protocol = (
        f"No model had learned the {len(test):,} events from {as_datetime(cut)} on. Each model first counted the "
        "earlier events that it lacked. The test was then replayed: each event was scored before it was learned."
    )
    return Split(data.known_before(cut), test, known_between(data, cut - 1), protocol)


def _add_entities(bundle: ModelBundle, data: Dataset) -> None:
    for role, entities in (("item", data.items), ("user", data.users)):
        if len(entities.ids):
            bundle.add(role, entities.encoded(bundle.features(role)), bundle.present)


def _with_digest(known: Dataset, bundle: ModelBundle) -> Dataset:
    """A log of only the latest events would make all items look new, and no action a repeat. The model lists others."""
    keys = bundle.learned.digest.keys
    first = known.events.rows.lazy().select(pl.min("known_at")).collect().item()
    is_earlier = keys.item != 0
    if first is not None:
        is_earlier &= keys.known_at < first
    if known.kind == "actions":
        is_earlier &= keys.value == 1
    keys = keys.take(is_earlier)
    earlier = pl.DataFrame(
        {
            "user": pl.Series(bundle.catalogue.users.names).gather(keys.user),
            "item": pl.Series(bundle.catalogue.items.names).gather(keys.item),
            "time": keys.time,
            "known_at": keys.known_at,
            "value": keys.value,
        }
    )
    return replace(known, events=replace(known.events, rows=spool.joined([known.events.rows, earlier])))


def _unrated_pairs(data: Dataset, bundles: Sequence[ModelBundle]) -> Split:
    """Ratings need not be later than the models' own, as each model knows which pairs it has."""
    events = data.events
    held = [np.concatenate([_has_pairs(bundle, part) for part in events.parts()]) for bundle in bundles]
    is_known = np.any(held, axis=0)
    if is_known.all():
        raise InputError(f"{events.name} has no rating that the models have not learned.")
    for bundle, own in zip(bundles, held, strict=True):
        _add_entities(bundle, data)
        if missed := events.where(is_known & ~own):
            bundle.update(missed.in_order())
    test = events.where(~is_known)
    protocol = f"Tested on the {len(test):,} ratings of {events.name} whose pairs no model had learned."
    return Split(replace(data, events=events.where(is_known)), test, None, protocol)


def _has_pairs(bundle: ModelBundle, events: Events) -> Array:
    return bundle.has_seen(*bundle.rows_of(events))
