"""What a store's records say about its items and users, taken together."""

import json
from collections.abc import Iterable

from dayzero.store.records import EVENT_KINDS, Record


class Listings:
    def __init__(self) -> None:
        self.latest: dict[str, dict[str, Record]] = {"item": {}, "user": {}}
        """For each role, the last record of each id's features."""
        self.deleted: set[str] = set()
        self.added: dict[str, int] = {}
        """When each item was first added since it was last deleted."""
        self.ever_deleted: set[str] = set()
        self.forgotten: dict[str, int] = {}
        """When each user was last forgotten."""
        self.erased_events = 0

    def read(self, records: Iterable[Record]) -> None:
        """In the log's order. Events are passed over."""
        for record in [each for each in records if each.kind not in EVENT_KINDS]:
            if record.kind in self.latest:
                self.latest[record.kind][record.name] = record
            if record.kind == "item":
                self.deleted.discard(record.name)
                self.added.setdefault(record.name, record.known_at or 0)
            elif record.kind == "delete":
                for item in json.loads(record.data or "[]"):
                    self.deleted.add(item)
                    self.ever_deleted.add(item)
                    self.added.pop(item, None)
            elif record.kind == "forget":
                self.latest["user"].pop(record.name, None)
                self.forgotten[record.name] = record.known_at or 0
                self.erased_events += int(record.value or 0)
