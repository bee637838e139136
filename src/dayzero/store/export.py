"""Read a store as a data set, alone or together with tables."""

from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from dayzero.base.files import PathLike
from dayzero.base.tasks import TASKS
from dayzero.base.units import NEVER
from dayzero.bundle.digest import TOLERANCE
from dayzero.bundle.learned import STORED
from dayzero.data import features, funnel
from dayzero.data.dataset import Dataset, Origin, check_overlap, consistent
from dayzero.data.entities import Entities, read_entities
from dayzero.data.events import CONTEXT, Events, context_table
from dayzero.data.kinds import kinds_of
from dayzero.data.options import DataOptions
from dayzero.data.roles import plain
from dayzero.data.tables import Source, Table
from dayzero.data.training_log import TrainingLog, joined_if_funnel, read_training_log
from dayzero.errors import InputError
from dayzero.runtime.temporary import TempFolder
from dayzero.store import conversion, erasure, log, retention, served
from dayzero.store.listings import Listings
from dayzero.store.log import Store
from dayzero.store.records import EVENT_KINDS, Record
from dayzero.store.twins import FileEvents

_SHOWN = "shown"
"""Marks the events that are the outcome of an impression in the store."""
_MOST_MISSING = 0.1  # of all the events that a store is known to have had or lacked


def read_with_store(
    location: PathLike,
    events: Source | None,
    items: Source | None,
    users: Source | None,
    options: DataOptions,
    temp: TempFolder,
    asked: DataOptions,
    whole_history: bool = False,
) -> Dataset:
    """What is in both counts once, and the store's word stands. A forgotten user's rows in tables are dropped."""
    with Store(location) as store:
        given = None if events is None else read_training_log(events, options, temp)
        if given and given.events.task != store.task:
            raise InputError(f"{given.events.name} is a log for {given.events.task}, unlike {store.name}.")
        options = given.options if given else options
        files = FileEvents(given.events) if given else None
        position = log.last_number(store.reader)
        last = log.select(store.reader, "number = $1", position)
        stored, listings = _read_log(store, position, options, files)
        if files:
            whole = _with_files(stored, erasure.without_forgotten(files.remaining(), listings.forgotten), options)
        else:
            whole = stored
            if whole_history:
                _check_history(store, stored, listings)
        has_imported_items = bool(store.reader.query("SELECT 1 FROM dayzero_imported WHERE role = 'item' LIMIT 1"))

    training = _settled(TrainingLog(whole, options, given.notes if given else []))
    training = _with_steps_joined(training)
    item_table = _entities("item", items, training, listings, store.name)
    user_table = _entities("user", users, training, listings, store.name)
    origin = Origin(
        store=store.id,
        position=position,
        stamp=last[0].stamp if last else None,
        removed=sorted(listings.deleted),
        born=_births(listings, whole),
    )
    data = Dataset(
        training.events,
        item_table,
        user_table,
        training.options,
        origin,
        has_item_table=items is not None or has_imported_items,
        notes=training.notes,
    )
    return consistent(data, asked)


def _read_log(store: Store, position: int, options: DataOptions, files: FileEvents | None) -> tuple[Events, Listings]:
    """The records up to a position. Their events are struck off `files`."""

    def as_events(records: list[Record]) -> Events:
        return conversion.as_events(records, store.task, store.name, options.context)

    listings = Listings()
    frames = [as_events([]).frame.with_columns(pl.Series(_SHOWN, [], pl.Boolean))]
    for page in log.pages(store.reader, 0, f"number <= {position}"):
        listings.read(page)
        records = [record for record in page if record.kind in EVENT_KINDS]
        events = as_events(records)
        if files:
            files.strike_off(records, events)
        is_corrected = [0 < (record.refers or 0) <= position for record in records]
        was_shown = [record.kind == "correction" or record.impression is not None for record in records]
        frame = events.frame.with_columns(pl.Series(_SHOWN, was_shown, pl.Boolean))
        frames.append(frame.filter(~pl.Series(is_corrected, dtype=pl.Boolean)))
    was_joined = pl.col("known_at") > pl.col("time")
    rows = pl.concat(frames, how="diagonal").with_columns(pl.lit(True).alias(STORED), was_joined.alias(funnel.JOINED))
    return replace(as_events([]), rows=rows), listings


def _with_files(stored: Events, given: Events, options: DataOptions) -> Events:
    """The store's rows come last, so of two ratings with one time the store's stands."""
    context = context_table(given.frame, given.name, options)
    given = conversion.with_context(given, conversion.as_cells(context, kinds_of(context)))
    later = stored.frame.with_columns(pl.col("row") + int(given.frame["row"].to_numpy().max(initial=0)))
    rows = pl.concat([given.frame, later], how="diagonal_relaxed")
    return replace(given, rows=rows, name=f"{given.name} and {stored.name}")


def _check_history(store: Store, stored: Events, listings: Listings) -> None:
    """A model of a few live events must not take over from one that knows the site's past."""
    model = served.latest(store.reader)
    if model is None:
        return
    past = stored.frame.filter(pl.col("time") <= model.newest + TOLERANCE)
    held = int(past["value"].sum()) if model.kind == "actions" else len(past)
    missing = model.events - held - listings.erased_events - retention.pruned(store.reader).events
    if missing > _MOST_MISSING * (missing + len(stored)):
        raise InputError(
            f"{store.name} lacks the history: the model in service was fitted on {model.events:,} events, of which "
            f"the store holds {held:,}. Give their files too, or put them in the store once with `dayzero import`."
        )


def _settled(training: TrainingLog) -> TrainingLog:
    """With what a file's columns would have shown, and with contexts that can all be read."""
    events, options, notes = training
    if missing := [name for name in options.context if CONTEXT + name not in events.frame.columns]:
        raise InputError(f'No event in {events.name} has the context "{missing[0]}".')
    context = context_table(events.frame, events.name, options)
    events = conversion.with_context(events, features.readable(context, kinds_of(context)).frame)

    values = events.frame["value"]
    has_actions = events.has_types or (len(values) and (values == 1).all())
    if TASKS[events.task].outcome == "label" and has_actions and not options.positive:
        options = options.model_copy(update={"likes_only": True})
    if events.has_types:
        events = replace(events, understood={"type": "type"} | events.understood)
    return TrainingLog(events, options, notes)


def _with_steps_joined(training: TrainingLog) -> TrainingLog:
    """A view and its purchase may have been stored as two events. The store has settled its own impressions."""
    is_shown = pl.col(_SHOWN).fill_null(False)
    whole = training.events.frame
    loose = replace(training.events, rows=whole.filter(~is_shown))
    if loose:
        training = joined_if_funnel(training._replace(events=loose))
        if len(training.events) < len(loose):
            whole = pl.concat([training.events.frame, whole.filter(is_shown)], how="diagonal")
    return training._replace(events=replace(loose, rows=whole.drop(_SHOWN)))


def _entities(
    role: Literal["item", "user"], source: Source | None, training: TrainingLog, listings: Listings, store: str
) -> Entities:
    given = read_entities(source, role, training.options)
    check_overlap(training.events, given, role)
    records = list(listings.latest[role].values())
    columns = conversion.common_columns(records, f"the {role}s in {store}")
    stored = conversion.as_entities(records, role, store, training.options, columns)
    forgotten = pl.Series(list(listings.forgotten) if role == "user" else [], dtype=pl.String)
    return _overlaid(given.filter(~given.among(stored.ids) & ~given.among(forgotten)), stored)


def _overlaid(given: Entities, stored: Entities) -> Entities:
    if not len(given.ids) or not len(stored.ids):
        return stored if len(stored.ids) else given
    first = conversion.as_cells(given.features, kinds_of(given.features))
    spelled = {plain(name): name for name in first.columns}
    second = stored.features.frame.rename(lambda name: spelled.get(plain(name), name))
    # The marker column keeps the rows of a side that has no features.
    sides = [pl.DataFrame([*cells, side.ids.alias("\0")]) for cells, side in ((first, given), (second, stored))]
    ids = pl.concat([given.ids, stored.ids])
    table = Table(
        frame=pl.concat(sides, how="diagonal").drop("\0"),
        name=f"{given.features.name} and {stored.features.name}",
        numbers=pl.concat([given.features.numbers, stored.features.numbers]),
        options=given.features.options,
        ids=ids,
        lenient=True,
    )
    return Entities(ids, table, np.concatenate([given.published, stored.published]))


def _births(listings: Listings, events: Events) -> dict[str, int]:
    """An undated item's age runs from when it was added or first shown, or else from when it came back."""
    born = {item: added for item, added in listings.added.items() if listings.latest["item"][item].time == NEVER}
    if born:
        for item, shown in events.frame.group_by("item").agg(pl.min("time")).iter_rows():
            if item in born and item not in listings.ever_deleted:
                born[item] = min(born[item], shown)
    return born
