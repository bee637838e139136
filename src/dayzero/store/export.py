"""Read a store as a data set, alone or together with tables."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from dayzero.base.files import PathLike
from dayzero.base.tasks import TASKS
from dayzero.base.units import NEVER
from dayzero.bundle.digest import TOLERANCE
from dayzero.bundle.learned import STORED
from dayzero.data import features, funnel, spool
from dayzero.data.dataset import Dataset, Origin, check_overlap, consistent
from dayzero.data.entities import Entities, read_entities
from dayzero.data.events import CONTEXT, Events, context_sample, context_table
from dayzero.data.kinds import kinds_of
from dayzero.data.options import DataOptions, Kind
from dayzero.data.roles import plain
from dayzero.data.tables import Source, Table
from dayzero.data.training_log import TrainingLog, joined_if_funnel, read_training_log
from dayzero.errors import InputError
from dayzero.runtime.temporary import TempFolder
from dayzero.store import conversion, erasure, log, retention, served
from dayzero.store.listings import Listings
from dayzero.store.log import Store
from dayzero.store.reading import CORRECTED_BY, HAS_IMPRESSION, KIND, read_records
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
        position = log.last_number(store.reader)
        last = log.select(store.reader, "number = $1", position)
        listings = Listings()
        pages = log.pages(store.reader, 0, f"number <= {position}")
        records = read_records(pages, listings, store.task, store.name, temp, options.context)
        stored = _standing(records, position)
        if given:
            files = FileEvents(given.events)
            files.strike_off(records)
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


def _standing(records: Events, position: int) -> Events:
    """Without the lapses that had been corrected by a position, and with the marks that training reads."""
    is_corrected = pl.col(CORRECTED_BY).is_between(1, position).fill_null(False)
    marks = {
        _SHOWN: (pl.col(KIND) == "correction") | pl.col(HAS_IMPRESSION),
        STORED: pl.lit(True),
        funnel.JOINED: pl.col("known_at") > pl.col("time"),
    }
    standing = records.filter(~is_corrected)
    return standing.mapped(lambda rows: rows.with_columns(**marks).drop(KIND, HAS_IMPRESSION, CORRECTED_BY))


def _with_files(stored: Events, given: Events, options: DataOptions) -> Events:
    """The store's rows come last, so of two ratings with one time the store's stands."""
    given = _with_contexts(given, options, conversion.as_cells)
    last_row = given.rows.lazy().select(pl.max("row")).collect().item() or 0
    later = stored.mapped(lambda rows: rows.with_columns(pl.col("row") + last_row))
    return replace(given, rows=spool.joined([given.rows, later.rows]), name=f"{given.name} and {stored.name}")


def _with_contexts(
    events: Events, options: DataOptions, change: Callable[[Table, dict[str, Kind]], pl.DataFrame]
) -> Events:
    """With the context columns changed, a part at a time, by the kinds that the whole log shows."""
    if not options.context:
        return events
    kinds = kinds_of(context_sample(events, options))

    def changed(part: Events) -> pl.DataFrame:
        return conversion.with_context(part, change(context_table(part.frame, part.name, options), kinds)).frame

    return replace(events, rows=spool.remade(events.rows, map(changed, events.parts())))


def _check_history(store: Store, stored: Events, listings: Listings) -> None:
    """A model of a few live events must not take over from one that knows the site's past."""
    model = served.latest(store.reader)
    if model is None:
        return
    past = stored.filter(pl.col("time") <= model.newest + TOLERANCE)
    held = len(past.filter(pl.col("value") == 1) if model.kind == "actions" else past)
    missing = model.events - held - listings.erased_events - retention.pruned(store.reader).events
    if missing > _MOST_MISSING * (missing + len(stored)):
        raise InputError(
            f"{store.name} lacks the history: the model in service was fitted on {model.events:,} events, of which "
            f"the store holds {held:,}. Give their files too, or put them in the store once with `dayzero import`."
        )


def _settled(training: TrainingLog) -> TrainingLog:
    """With what a file's columns would have shown, and with contexts that can all be read."""
    events, options, notes = training
    if missing := [name for name in options.context if CONTEXT + name not in events.rows.columns]:
        raise InputError(f'No event in {events.name} has the context "{missing[0]}".')
    events = _with_contexts(events, options, lambda table, kinds: features.readable(table, kinds).frame)

    has_actions = events.has_types or (events and not events.filter(pl.col("value") != 1))
    if TASKS[events.task].outcome == "label" and has_actions and not options.positive:
        options = options.model_copy(update={"likes_only": True})
    if events.has_types:
        events = replace(events, understood={"type": "type"} | events.understood)
    return TrainingLog(events, options, notes)


def _with_steps_joined(training: TrainingLog) -> TrainingLog:
    """A view and its purchase may have been stored as two events. The store has settled its own impressions."""
    is_shown = pl.col(_SHOWN).fill_null(False)
    whole = training.events
    if loose := whole.filter(~is_shown):
        training = joined_if_funnel(training._replace(events=loose))
        if len(training.events) < len(loose):
            whole = replace(whole, rows=spool.joined([training.events.rows, whole.filter(is_shown).rows]))
    return training._replace(events=whole.mapped(lambda rows: rows.drop(_SHOWN)))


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
        first_shown = events.rows.lazy().group_by("item").agg(pl.min("time"))
        for item, shown in first_shown.collect(engine="streaming").iter_rows():
            if item in born and item not in listings.ever_deleted:
                born[item] = min(born[item], shown)
    return born
