"""All the tables of one job, read and checked once."""

from dataclasses import dataclass, field

from dayzero.base.tasks import LogKind, log_kind
from dayzero.data.entities import Entities, read_entities
from dayzero.data.events import Events, read_log
from dayzero.data.options import DataOptions
from dayzero.data.roles import plain
from dayzero.data.streaming import read_in_parts
from dayzero.data.tables import Source
from dayzero.errors import InputError
from dayzero.runtime.temporary import TempFolder


@dataclass(frozen=True)
class Origin:
    """The store that a data set was read from, if any."""

    store: str | None = None
    position: int = 0
    removed: list[str] = field(default_factory=list)
    """Items that were deleted there."""


@dataclass(frozen=True)
class Dataset:
    events: Events
    items: Entities
    users: Entities
    options: DataOptions
    origin: Origin = field(default_factory=Origin)

    @property
    def kind(self) -> LogKind:
        return log_kind(self.events.task, self.options.likes_only)


def read_dataset(
    events: Source, items: Source | None, users: Source | None, options: DataOptions, temp: TempFolder | None = None
) -> Dataset:
    log = read_in_parts(events, "events", options, read_log, temp or TempFolder())
    tables = read_entities(items, "item", options), read_entities(users, "user", options)
    for source, table in zip((items, users), tables, strict=True):
        if source is not None and not len(table.ids):
            raise InputError(f"{table.features.name} has no rows.")
    return consistent(Dataset(log, *tables, options))


def consistent(data: Dataset) -> Dataset:
    """Refuse tables and options that cannot be about each other."""
    log, options = data.events, data.options
    columns = [*data.items.features.frame.columns, *data.users.features.frame.columns, *options.context]
    for name in options.kinds:
        if plain(name) not in map(plain, columns):
            raise InputError(f'--kind names "{name}", which is not among the features: {", ".join(columns)}.')
    for role, table in (("item", data.items), ("user", data.users)):
        if len(table.ids) and log and not any(table.among(part.frame[role].unique()).any() for part in log.parts()):
            example = log.rows.lazy().select(role).first().collect().item()
            raise InputError(
                f"No {role} of {log.name} is in {table.features.name}. "
                f'Their ids look like "{example}" and "{table.ids[0]}".'
            )
    return data
