"""An engagement task: a log, its side tables and two cuts in time."""

import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import polars as pl


@dataclass(frozen=True)
class Task:
    """Fit before `validate_from`, choose settings from there to `test_from`, and score the rest."""

    name: str
    events: pl.DataFrame  # user, item, time, label and any context, in time order
    items: pl.DataFrame
    users: pl.DataFrame | None
    validate_from: datetime
    test_from: datetime

    @property
    def context(self) -> list[str]:
        """The extra columns of the events table."""
        return [name for name in self.events.columns if name not in ("user", "item", "time", "label")]

    @property
    def validate_start(self) -> int:
        """The number of the first validation row."""
        return int((self.events["time"] < self.validate_from).sum())

    @property
    def test_start(self) -> int:
        """The number of the first test row."""
        return int((self.events["time"] < self.test_from).sum())

    @property
    def validation(self) -> pl.DataFrame:
        """The validation rows, in file order."""
        return self.events[self.validate_start : self.test_start]

    @property
    def test(self) -> pl.DataFrame:
        """The test rows, in file order."""
        return self.events[self.test_start :]


def load(folder: str | Path) -> Task:
    """Read `events.parquet`, `items.parquet`, `split.json` and, if it is there, `users.parquet`."""
    folder = Path(folder)
    events = pl.read_parquet(folder / "events.parquet")
    if not events["time"].is_sorted():
        raise ValueError(f"{folder / 'events.parquet'}: the rows are not in time order. Sort them by time.")
    split = json.loads((folder / "split.json").read_text())
    users = folder / "users.parquet"
    return Task(
        name=folder.resolve().name,
        events=events,
        items=pl.read_parquet(folder / "items.parquet"),
        users=pl.read_parquet(users) if users.exists() else None,
        validate_from=datetime.fromisoformat(split["validate_from"]),
        test_from=datetime.fromisoformat(split["test_from"]),
    )
