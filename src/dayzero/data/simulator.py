"""A simulated news feed of any size, whose true probabilities are known."""

from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from dayzero.errors import InputError

SUBJECTS = {
    "space": ["Mars rover", "lunar base", "solar probe", "comet mission", "orbital telescope", "rocket booster"],
    "cooking": ["sourdough loaf", "ramen broth", "lemon tart", "chili oil", "mushroom risotto", "cast iron pan"],
    "football": ["cup final", "transfer window", "penalty shootout", "youth squad", "title race", "derby match"],
    "money": ["interest rate", "housing market", "index fund", "pension plan", "bond yield", "tax return"],
    "music": ["jazz quartet", "vinyl revival", "debut album", "summer festival", "synth pop", "opera season"],
    "health": ["sleep study", "flu vaccine", "marathon diet", "back pain cure", "heart scan", "yoga routine"],
    "software": ["compiler bug", "database index", "Python release", "cloud outage", "code review", "kernel patch"],
    "travel": ["night train", "island ferry", "alpine trail", "desert road trip", "city hostel", "budget airline"],
}
_FRAMES = (
    "Why the {} matters",
    "A beginner's guide to the {}",
    "Five myths about the {}",
    "What comes next for the {}",
    "The {}, explained",
    "Inside the new {}",
    "The hidden cost of the {}",
    "How the {} was saved",
)
_START, _DAY = datetime(2026, 1, 1), 86_400e6


class Simulation(NamedTuple):
    events: pl.DataFrame
    """user, item, time and label, in time order."""
    items: pl.DataFrame
    """item, title, author, minutes and published."""
    truth: pl.Series
    """The probability that each event's label was drawn from. No model can beat it."""
    favourites: pl.DataFrame
    """Each user's favourite topic at the end."""


def simulate(
    events: int = 60_000,
    *,
    users: int | None = None,
    items: int | None = None,
    days: float = 60,
    bias: float = -1,
    seed: int = 0,
) -> Simulation:
    """Items arrive steadily and fade in days. Activity is heavy-tailed, and each user's taste drifts.

    `bias` is added to every logit: -1 gives about a third likes, and -6 about 1%.
    """
    users, items = users or max(events // 100, 2), items or max(events // 20, 2)
    if min(events, users, items, days) <= 0:
        raise InputError("A simulation needs a positive number of events, users, items and days.")
    random, topics, span = np.random.default_rng(seed), len(SUBJECTS), days * _DAY
    authors = max(items // 25, topics)
    author = (authors * random.random(items) ** 2).astype(np.int64)
    topic = np.where(random.random(items) < 0.7, author % topics, random.integers(topics, size=items))
    frame, subject = random.integers(len(_FRAMES), size=items), random.integers(6, size=items)
    minutes = np.round(random.lognormal(1.5, 0.6, items), 1)
    published = np.sort(random.uniform(0, span, items)).astype(np.int64)
    published[0] = 0
    quality = random.normal(0, 0.4, authors)[author] + random.normal(0, 0.25, len(_FRAMES))[frame]
    quality += random.normal(0, 0.4, items)

    activity = random.lognormal(0, 1.2, users)
    eagerness, patience = random.normal(0, 0.6, users), random.normal(0, 0.5, users)
    first_taste, later_taste = random.normal(0, 1.2, (2, users, topics))

    time = np.sort(random.uniform(1, span, events)).astype(np.int64)
    user = random.choice(users, events, p=activity / activity.sum())
    item = (np.searchsorted(published, time - random.exponential(span / 40, events)) - 1).clip(0)
    turn = time / span  # radians: by the end, a taste has a correlation of 0.54 with its start
    taste = np.cos(turn) * first_taste[user, topic[item]] + np.sin(turn) * later_taste[user, topic[item]]
    logit = bias + eagerness[user] + quality[item] + taste + patience[user] * (np.log(minutes[item]) - 1.5)
    truth = 1 / (1 + np.exp(-logit + 0.4 * np.log1p((time - published[item]) / (span / 40)) - 0.25))

    titles = pl.Series([each.format(name) for names in SUBJECTS.values() for name in names for each in _FRAMES])
    user_ids, item_ids = _named("u", users), _named("a", items)
    label = (random.random(events) < truth).astype(np.int8)
    favourite = (np.cos(1) * first_taste + np.sin(1) * later_taste).argmax(axis=1)
    return Simulation(
        pl.DataFrame({"user": user_ids[user], "item": item_ids[item], "time": _dated(time), "label": label}),
        pl.DataFrame(
            {
                "item": item_ids,
                "title": titles[(topic * 6 + subject) * len(_FRAMES) + frame],
                "author": _named("desk-", authors)[author],
                "minutes": minutes,
                "published": _dated(published),
            }
        ),
        pl.Series("truth", truth),
        pl.DataFrame({"user": user_ids, "topic": pl.Series(list(SUBJECTS))[favourite]}),
    )


def _named(prefix: str, count: int) -> pl.Series:
    return prefix + pl.int_range(1, count + 1, eager=True).cast(pl.String)


def _dated(microseconds: np.ndarray) -> pl.Series:
    return pl.Series(np.datetime64(_START, "us") + microseconds)
