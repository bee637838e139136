"""Where a Recommender's changes go. Each enters through a backend: this one, or the store's."""

import contextlib
from dataclasses import replace
from typing import Protocol

from dayzero.bundle import ModelBundle
from dayzero.bundle.predictions import too_early
from dayzero.bundle.shared import SharedBundle
from dayzero.data import funnel
from dayzero.data.entities import Entities
from dayzero.data.tables import Table
from dayzero.data.times import as_datetime
from dayzero.errors import InputError


class Backend(Protocol):
    shared: SharedBundle

    def moment(self, at: int | None) -> int:
        """The moment of a query that asks for this one, or for none."""

    def add(self, role: str, entities: Entities) -> None:
        """Add items or users, or replace their features."""

    def remove(self, items: list[str]) -> int:
        """Take items off offer, and return how many were live."""

    def observe(self, table: Table) -> int:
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

    def add(self, role: str, entities: Entities) -> None:
        tokens = self.shared.bundle.features(role).encode(entities.features)
        with self.shared.changing() as bundle:
            bundle.add(role, entities, tokens, bundle.arrival_time())

    def remove(self, items: list[str]) -> int:
        with self.shared.changing() as bundle:
            return bundle.remove(items)

    def observe(self, table: Table) -> int:
        if table.frame.is_empty():
            return 0
        with self.shared.unchanging() as bundle:
            events = bundle.read_events(table)
            if bundle.options.funnel:
                events = funnel.join_steps(events)
            if not events.frame["known_at"].is_sorted():
                events = replace(events, rows=events.frame.sort("known_at", maintain_order=True))
            with self.shared.changing():
                bundle.update(events)
        return len(events)

    def forget(self, user: str) -> None:
        with self.shared.changing() as bundle:
            bundle.forget(user)

    def folding(self) -> contextlib.AbstractContextManager[ModelBundle]:
        return self.shared.changing()
