"""Large simulated logs, as folders of Parquet files whose rows are in no order. Each is written once and kept."""

from pathlib import Path

import numba
import numpy as np
import polars as pl

from dayzero.data.simulator import World

FILE_ROWS = 1_000_000
NETFLIX_USERS, NETFLIX_ITEMS, NETFLIX_RATINGS, NETFLIX_DAYS = 480_000, 17_770, 100_000_000, 2200


def impressions(root: Path, events: int) -> Path:
    """A folder that holds `events/` and `items.parquet`, with one user and one item for every 50 events."""
    folder = root / f"impressions-{events}"
    if not (folder / "items.parquet").exists():
        (folder / "events").mkdir(parents=True, exist_ok=True)
        world = World(users=events // 50, items=events // 50)
        for start in range(0, events, FILE_ROWS):
            log, _ = world.draw(min(FILE_ROWS, events - start))
            log.sample(fraction=1, shuffle=True, seed=0).write_parquet(folder / "events" / f"{start}.parquet")
        world.items().write_parquet(folder / "items.parquet")
    return folder


def netflix_shaped(root: Path, one_in: int = 1) -> Path:
    """The Netflix Prize's sizes, with heavy tails on both sides, sittings of about 6 ratings and planted factors.

    It has one in so many of the users, and of the ratings.
    """
    size = NETFLIX_RATINGS // one_in
    raters = NETFLIX_USERS // one_in
    folder = root / f"netflix-shaped-{size}"
    random = np.random.default_rng(0)
    if (folder / "done").exists():
        return folder / "ratings"
    (folder / "ratings").mkdir(parents=True, exist_ok=True)
    activity = random.lognormal(0, 1.25, raters).clip(max=100)
    counts = 1 + random.multinomial(size - raters, activity / activity.sum())
    fame = random.lognormal(0, 2.2, NETFLIX_ITEMS).clip(max=600).cumsum()
    tastes, traits = random.normal(0, 0.45, (raters, 8)), random.normal(0, 0.45, (NETFLIX_ITEMS, 8))
    tastes[:, 0] = traits[:, 1] = 1  # which makes the other side's column a bias
    for number, users in enumerate(np.array_split(np.arange(raters), size // FILE_ROWS)):
        user, item = users.repeat(counts[users]), _distinct_items(counts[users], fame / fame[-1], random)
        sitting = np.cumsum((random.random(len(user)) < 1 / 6) | (np.diff(user, prepend=-1) > 0))
        day, mood = random.integers(NETFLIX_DAYS, size=sitting[-1] + 1), random.normal(0, 0.2, sitting[-1] + 1)
        score = 3.6 + (tastes[user] * traits[item]).sum(axis=1) + mood[sitting] + random.normal(0, 0.7, len(user))
        date = np.datetime64("2000-01-01") + day[sitting]
        rows = pl.DataFrame({"user": user, "item": item, "time": date, "rating": score.round().clip(1, 5)})
        rows.sample(fraction=1, shuffle=True, seed=0).write_parquet(folder / "ratings" / f"{number}.parquet")
    (folder / "done").touch()
    return folder / "ratings"


@numba.njit
def _distinct_items(counts: np.ndarray, cumulative: np.ndarray, random: np.random.Generator) -> np.ndarray:
    items, last_rater, size = np.empty(counts.sum(), np.int32), np.full(len(cumulative), -1), 0
    for user, count in enumerate(counts):
        stop = size + count
        while size < stop:
            item = np.searchsorted(cumulative, random.random())
            if last_rater[item] != user:
                items[size], last_rater[item] = item, user
                size += 1
    return items
