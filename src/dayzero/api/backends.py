"""Where a Recommender's changes go. Each enters through a backend: this one, or the store's."""

import contextlib
from typing import Protocol

from dayzero.base.log import NamedLog
from dayzero.bundle import ModelBundle
from dayzero.bundle.predictions import too_early
from dayzero.bundle.shared import SharedBundle
from dayzero.data import funnel
from dayzero.data.entities import EntityRole
from dayzero.data.tables import Source, read_table
from dayzero.data.times import as_datetime
from dayzero.errors import InputError


class Backend(Protocol):
    shared: SharedBundle

    def moment(self, at: int | None) -> int:
        """The moment of a query that asks for this one, or for none."""

    def add(self, role: EntityRole, source: Source) -> int:
        """Add items or users, or replace their features, and return how many there were."""

    def remove(self, items: list[str]) -> int:
        """Take items off offer, and return how many were live."""

    def observe(self, source: Source) -> int:
        """Count events, all or none, and return how many were new."""

    def forget(self, user: str) -> None:
        """Erase a user."""

    def folding(self) -> contextlib.AbstractContextManager[ModelBundle]:
        """The bundle, for folding a whole log into it directly."""


class MemoryBackend:
    """Changes go straight into the bundle, and last only if it is saved."""

    def __init__(self, bundle: ModelBundle) -> None:
        self.shared = SharedBundle(bundle)

    def moment(self, at: int | None) -> int:
        bundle = self.shared.bundle
        if at is None:
            return bundle.now()
        if at <= (horizon := bundle.horizon()):
            raise InputError(f'at "{as_datetime(at)}" {too_early(horizon)}')
        return at

    def add(self, role: EntityRole, source: Source) -> int:
        entities = self.shared.bundle.read_entities(source, role)
        with self.shared.changing() as bundle:
            bundle.add(role, entities, bundle.arrival_time())
        return len(entities.ids)

    def remove(self, items: list[str]) -> int:
        with self.shared.changing() as bundle:
            return bundle.remove(items)

    def observe(self, source: Source) -> int:
        with self.shared.unchanging() as bundle:
            events = _read_events(bundle, source)
            if events is None:
                return 0
            with self.shared.changing():
                bundle.fold(events.in_order())
        return len(events.user)

    def forget(self, user: str) -> None:
        with self.shared.changing() as bundle:
            bundle.forget(user)

    def folding(self) -> contextlib.AbstractContextManager[ModelBundle]:
        return self.shared.changing()


def _read_events(bundle: ModelBundle, source: Source) -> NamedLog | None:
    """None if there are no rows."""
    plain = bundle.read_plain_events(source, bundle.arrival_time())
    if plain and (len(plain.user) == 1 or not bundle.options.funnel):
        return bundle.named_log(plain)
    table = read_table(source, "events", bundle.options)
    if table.frame.is_empty():
        return None
    events = bundle.read_events(table)
    return bundle.catalogue.named_log(funnel.join_steps(events) if bundle.options.funnel else events)
