"""A simulated news feed of any size, whose true probabilities are known."""

from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from dayzero.base.arrays import Array
from dayzero.base.units import DAY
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
_SUBJECTS_PER_TOPIC = 6
_TEMPLATES = (
    "Why the {} matters",
    "A beginner's guide to the {}",
    "Five myths about the {}",
    "What comes next for the {}",
    "The {}, explained",
    "Inside the new {}",
    "The hidden cost of the {}",
    "How the {} was saved",
)
_USUAL_AGE = 1 / 40  # of the log's span, when an item is shown
_START = datetime(2026, 1, 1)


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
    """Simulate a news feed. Items arrive steadily and fade in days. Activity is heavy-tailed, and tastes drift.

    Args:
        events: How many impressions to draw.
        users: How many users. Default: one for each 100 events.
        items: How many items. Default: one for each 20 events.
        days: How long the log lasts, from 1 January 2026.
        bias: Added to every logit: -1 gives about a third likes, and -6 about 1%.
        seed: The same seed gives the same feed.

    Returns:
        The `events` and `items` for `fit`, each event's true probability, and each user's favourite topic.

    Example:
        >>> feed = dz.simulate(1000, items=30)
        >>> feed.events.columns
        ['user', 'item', 'time', 'label']
        >>> len(feed.items), len(feed.truth)
        (30, 1000)
    """
    users = users or max(events // 100, 2)
    items = items or max(events // 20, 2)
    if min(events, users, items, days) <= 0:
        raise InputError("A simulation needs a positive number of events, users, items and days.")
    world = World(users, items, days, bias, seed)
    log, truth = world.draw(events)
    return Simulation(log, world.items(), truth, world.favourites())


class World:
    """The users and items of a simulation. Each draw spans all its days, so a large log can be made in parts."""

    def __init__(self, users: int, items: int, days: float = 60, bias: float = -1, seed: int = 0) -> None:
        self._random = random = np.random.default_rng(seed)
        self._span = days * DAY
        self._bias = bias
        self._user_ids = _named("u", np.arange(users))
        self._item_ids = _named("a", np.arange(items))

        topics = len(SUBJECTS)
        authors = max(items // 25, topics)
        self._author = author = (authors * random.random(items) ** 2).astype(np.int64)
        on_usual_topic = random.random(items) < 0.7
        self._topic = np.where(on_usual_topic, author % topics, random.integers(topics, size=items))
        self._template = random.integers(len(_TEMPLATES), size=items)
        self._subject = random.integers(_SUBJECTS_PER_TOPIC, size=items)
        self._minutes = np.round(random.lognormal(1.5, 0.6, items), 1)
        self._published = np.sort(random.uniform(0, self._span, items)).astype(np.int64)
        self._published[0] = 0
        self._quality = random.normal(0, 0.4, authors)[author]
        self._quality += random.normal(0, 0.25, len(_TEMPLATES))[self._template]
        self._quality += random.normal(0, 0.4, items)

        self._activity = random.lognormal(0, 1.2, users)
        self._eagerness = random.normal(0, 0.6, users)
        self._patience = random.normal(0, 0.5, users)
        self._first_taste, self._later_taste = random.normal(0, 1.2, (2, users, topics))

    def draw(self, events: int) -> tuple[pl.DataFrame, pl.Series]:
        """Events in time order, and the probability that each label was drawn from."""
        random = self._random
        time = np.sort(random.uniform(1, self._span, events)).astype(np.int64)
        user = random.choice(len(self._activity), events, p=self._activity / self._activity.sum())
        ages = random.exponential(self._span * _USUAL_AGE, events)
        item = (np.searchsorted(self._published, time - ages) - 1).clip(0)
        truth = self._chance_of_like(user, item, time)
        label = (random.random(events) < truth).astype(np.int8)
        log = {"user": self._user_ids[user], "item": self._item_ids[item], "time": _dated(time), "label": label}
        return pl.DataFrame(log), pl.Series("truth", truth)

    def _chance_of_like(self, user: Array, item: Array, time: Array) -> Array:
        turn = time / self._span  # radians: by the end, a taste has a correlation of 0.54 with its start
        topic = self._topic[item]
        taste = np.cos(turn) * self._first_taste[user, topic] + np.sin(turn) * self._later_taste[user, topic]
        length = np.log(self._minutes[item]) - 1.5
        logit = self._bias + self._eagerness[user] + self._quality[item] + taste + self._patience[user] * length
        age = (time - self._published[item]) / (self._span * _USUAL_AGE)
        staleness = 0.4 * np.log1p(age) - 0.25
        return 1 / (1 + np.exp(staleness - logit))

    def items(self) -> pl.DataFrame:
        subjects = [subject for subjects in SUBJECTS.values() for subject in subjects]
        titles = pl.Series([template.format(subject) for subject in subjects for template in _TEMPLATES])
        subject = self._topic * _SUBJECTS_PER_TOPIC + self._subject
        return pl.DataFrame(
            {
                "item": self._item_ids,
                "title": titles[subject * len(_TEMPLATES) + self._template],
                "author": _named("desk-", self._author),
                "minutes": self._minutes,
                "published": _dated(self._published),
            }
        )

    def favourites(self) -> pl.DataFrame:
        favourite = (np.cos(1) * self._first_taste + np.sin(1) * self._later_taste).argmax(axis=1)
        return pl.DataFrame({"user": self._user_ids, "topic": pl.Series(list(SUBJECTS))[favourite]})


def _named(prefix: str, numbers: Array) -> pl.Series:
    return prefix + pl.Series(numbers + 1).cast(pl.String)


def _dated(microseconds: Array) -> pl.Series:
    return pl.Series(np.datetime64(_START, "us") + microseconds)
