"""All the tables of one job, read and checked once."""

import difflib
from dataclasses import dataclass, field, replace

import polars as pl

from dayzero.base.tasks import LogKind, log_kind
from dayzero.data import rules, spool
from dayzero.data.entities import Entities, read_entities
from dayzero.data.events import Events
from dayzero.data.options import DataOptions
from dayzero.data.roles import is_within
from dayzero.data.tables import Source
from dayzero.data.tally import type_counts
from dayzero.data.training_log import read_training_log
from dayzero.errors import InputError
from dayzero.runtime.temporary import TempFolder


@dataclass(frozen=True)
class Origin:
    """The store that a data set was read from, if any."""

    store: str | None = None
    position: int = 0
    stamp: int | None = None
    """Marks the record at `position`."""
    removed: list[str] = field(default_factory=list)
    """Items that were deleted there."""
    born: dict[str, int] = field(default_factory=dict)
    """Since when its undated items have been on offer."""

    def detached(self) -> "Origin":
        """For a model that holds only a part of the store's log."""
        return replace(self, store=None, position=0, stamp=None)


@dataclass(frozen=True)
class Dataset:
    events: Events
    """What a model learns from."""
    items: Entities
    users: Entities
    options: DataOptions
    """With what the log showed filled in."""
    origin: Origin = field(default_factory=Origin)
    skips: Events | None = None
    """In a log of actions, the impressions that were ignored. They are folded after fitting."""
    has_item_table: bool = False
    """Whether `items` lists all that is on offer."""
    notes: list[str] = field(default_factory=list)
    """What was done to the rows, for the summary."""

    @property
    def kind(self) -> LogKind:
        return log_kind(self.events.task, self.options.likes_only)

    def with_skips(self) -> Events:
        """All the rows that State folds, in no order."""
        if not self.skips:
            return self.events
        return replace(self.events, rows=spool.joined([self.events.rows, self.skips.rows]))

    def known_before(self, cut: int) -> "Dataset":
        """With only the events and skips whose outcomes were known before a moment."""
        known = pl.col("known_at") < cut
        return replace(self, events=self.events.filter(known), skips=self.skips.filter(known) if self.skips else None)


def read_dataset(
    events: Source,
    items: Source | None,
    users: Source | None,
    options: DataOptions,
    temp: TempFolder | None = None,
    asked: DataOptions | None = None,
) -> Dataset:
    """For `asked`, see `consistent`."""
    log = read_training_log(events, options, temp or TempFolder())
    item_table = read_entities(items, "item", log.options)
    user_table = read_entities(users, "user", log.options)
    for source, table in ((items, item_table), (users, user_table)):
        if source is not None and not len(table.ids):
            raise InputError(f"{table.features.name} has no rows.")
    check_overlap(log.events, item_table, "item")
    check_overlap(log.events, user_table, "user")
    data = Dataset(log.events, item_table, user_table, log.options, has_item_table=items is not None, notes=log.notes)
    return consistent(data, asked)


def consistent(data: Dataset, asked: DataOptions | None = None) -> Dataset:
    """Refuse options that cannot be about these tables, and set the skips of a log of actions apart.

    If only some options were `asked` for, the rest are an earlier model's, and may name columns or types that are gone.
    """
    asked = asked or data.options
    if data.kind == "actions" and (skips := data.events.filter(pl.col("value") == 0)):
        data = replace(data, events=data.events.filter(pl.col("value") == 1), skips=skips)
    _check_kind_of_log(data)
    _check_kinds(data, asked)
    _check_weights(data.events, asked.weights)
    return data


def _check_kind_of_log(data: Dataset) -> None:
    options = data.options
    if data.kind != "actions" and (options.weights or options.live_window is not None):
        option = "--weight" if options.weights else "--live-window"
        raise InputError(f"{option} goes with --likes-only or a log of actions. {data.events.name} holds {data.kind}.")
    if data.kind != "impressions" and options.funnel:
        raise InputError(f"--funnel is for a log with labels. {data.events.name} holds {data.kind}.")


def _check_kinds(data: Dataset, asked: DataOptions) -> None:
    features = [*data.items.features.frame.columns, *data.users.features.frame.columns, *data.options.context]
    for name, kind in asked.kinds.items():
        columns = [*features, *data.events.columns] if kind == "ignore" else features
        if not any(is_within(column, name) for column in columns):
            raise InputError(f'--kind names "{name}", which is not among the features: {", ".join(features)}.')


def _check_weights(events: Events, weights: dict[str, float]) -> None:
    """A dislike needs no learning, so it may be of a type that has yet to happen, unless that looks like a slip."""
    if not weights:
        return
    counts = type_counts(events)
    types = [name for name in counts if name is not None]
    if not types:
        raise InputError(f"--weight needs types, and {events.name} has none. Name the column with --column type=NAME.")
    for name, weight in weights.items():
        similar = difflib.get_close_matches(name, [each for each in types if each not in weights])
        if name not in counts and (weight >= 0 or similar):
            way_out = f" Try {rules.hint('--weight', f'{similar[0]}={weight:g}')}" if similar else ""
            raise InputError(f'{events.name} has no action of type "{name}". It has: {", ".join(types[:20])}.{way_out}')
    if None not in counts and all(weights.get(name, 1) <= 0 for name in types):
        raise InputError("No type has a --weight above 0, so there is nothing to aim for.")


def check_overlap(events: Events, table: Entities, role: str) -> None:
    """Refuse a table of items or users that has none of the log's."""
    if not len(table.ids) or not events:
        return
    if not any(table.among(part.frame[role].unique()).any() for part in events.parts()):
        example = events.rows.lazy().select(role).first().collect().item()
        raise InputError(
            f"No {role} of {events.name} is in {table.features.name}. "
            f'Their ids look like "{example}" and "{table.ids[0]}".'
        )
