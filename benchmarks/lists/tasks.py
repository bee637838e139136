"""A next-item task: a log of actions, two cuts in time, and the actions at which lists are asked for."""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

TOP = 10
FIGURES = ("nDCG", "recall", "MRR", "cold recall", "items listed")
_QUERIES = 4000
_COLD_BELOW = 5

Lists = list[list[str]]


@dataclass(frozen=True, eq=False)
class Task:
    """Fit before `cut`. A query's list may use any strictly earlier event, and no query is left out."""

    name: str
    events: pl.DataFrame
    """user, item, time and perhaps type, in time order."""
    items: pl.DataFrame | None
    queries: pl.DataFrame
    """user, item and time, in time order."""
    cut: datetime
    validate_from: datetime
    repeats: bool
    """Whether a list may hold items that the user has had."""

    @cached_property
    def validation(self) -> "Task":
        """The same task one period earlier. It holds no test row."""
        events = self.past
        rows = events.select("user", "item", "time")
        if not self.repeats:
            rows = rows.filter(pl.struct("user", "item").is_first_distinct())
        rows = rows.filter(pl.col("time") >= self.validate_from)
        chosen = np.random.default_rng(0).permutation(len(rows))[:_QUERIES]
        return replace(self, events=events, queries=rows[np.sort(chosen)], cut=self.validate_from)

    @property
    def past(self) -> pl.DataFrame:
        return self.events.filter(pl.col("time") < self.cut)

    @property
    def has_published(self) -> bool:
        return self.items is not None and "published" in self.items.columns

    def known_counts(self) -> list[int]:
        """How many events are strictly before each query."""
        return self.events["time"].search_sorted(self.queries["time"], "left").to_list()

    def histories(self) -> Iterator[list[str]]:
        """The earlier items of each query's user, oldest first."""
        pairs = self.events.select("user", "item").rows()
        by_user = defaultdict(list)
        counted = 0
        for user, known in zip(self.queries["user"], self.known_counts(), strict=True):
            for earlier_user, item in pairs[counted:known]:
                by_user[earlier_user].append(item)
            counted = known
            yield list(by_user[user])

    def ranks(self, lists: Lists) -> np.ndarray:
        """The place of each query's item in its list, from 1, or infinity."""
        places = [dict(zip(found, range(1, TOP + 1), strict=False)) for found in lists]
        return np.array([each.get(item, np.inf) for each, item in zip(places, self.queries["item"], strict=True)])

    def ndcg(self, lists: Lists) -> float:
        return float(np.mean(1 / np.log2(1 + self.ranks(lists))))

    def figures(self, lists: Lists) -> dict[str, float]:
        ranks = self.ranks(lists)
        hits = np.isfinite(ranks)
        cold_hits = hits[self._is_cold]
        values = [
            self.ndcg(lists),
            hits.mean(),
            np.mean(1 / ranks),
            cold_hits.mean() if len(cold_hits) else np.nan,
            len({item for found in lists for item in found}),
        ]
        return dict(zip(FIGURES, values, strict=True))

    @cached_property
    def _is_cold(self) -> np.ndarray:
        warm_after = self.events.group_by("item").agg(warm_after=pl.col("time").head(_COLD_BELOW).max())
        queries = self.queries.join(warm_after, on="item", how="left", maintain_order="left")
        return (queries["time"] <= queries["warm_after"]).to_numpy()


def load(folder: Path) -> Task:
    """Read `events.parquet`, `queries.parquet`, `split.json` and, if it is there, `items.parquet`."""
    split = json.loads((folder / "split.json").read_text())
    items = folder / "items.parquet"
    return Task(
        name=folder.resolve().name,
        events=pl.read_parquet(folder / "events.parquet").sort("time", maintain_order=True),
        items=pl.read_parquet(items) if items.exists() else None,
        queries=pl.read_parquet(folder / "queries.parquet").sort("time", maintain_order=True),
        cut=datetime.fromisoformat(split["test_from"]),
        validate_from=datetime.fromisoformat(split["validate_from"]),
        repeats=split.get("repeats", False),
    )


def task_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds the tasks' folders")
    parser.add_argument("tasks", nargs="*", help="which of them to run; by default all")
    return parser


def task_folders(arguments: argparse.Namespace) -> list[Path]:
    return [arguments.data / name for name in arguments.tasks] or sorted(arguments.data.iterdir())
