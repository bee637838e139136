"""What rules add to the time of `recommend`, on one thread, for a model of actions with a large catalogue."""

import argparse
from collections.abc import Iterator
from functools import partial
from statistics import median
from typing import Any

import numpy as np

import dayzero as dz
from benchmarks.common import cpu_seconds, print_table

_FILTER = {"where": {"price": {"min": 5, "max": 90}, "author": {"not": ["desk-1"]}}}
_CAP = {"max_per": {"author": 2}}
_DIVERSITY = {"diversity": 0.3}
_BOOST = {"boost": [({"price": {"max": 25}}, 1.5)]}
_CASES: dict[str, dict[str, Any]] = {
    "`where`, which passes about 80% of the items": _FILTER,
    "`max_per`": _CAP,
    "`diversity`": _DIVERSITY,
    "`boost` of a quarter of the items": _BOOST,
    "All four": _FILTER | _CAP | _DIVERSITY | _BOOST,
    "`where`, which passes 1%": {"where": {"price": {"max": 1}}},
    "`boost` of 1%": {"boost": [({"price": {"max": 1}}, 1.5)]},
}


def rows(items: int, events: int, calls: int) -> Iterator[list[str]]:
    """Plain and ruled calls take turns, for different users, so that neither finds the other's data in the cache."""
    feed = dz.simulate(events, items=items)
    priced = feed.items.with_columns(price=np.random.default_rng(0).uniform(0, 100, len(feed.items)))
    actions = feed.events.filter(label=1).drop("label")
    recommender = dz.fit(actions, items=priced, likes_only=True)
    users = actions["user"].tail(calls).to_list()
    for name, rules in _CASES.items():
        recommender.recommend(users[0], **rules)
        plain = []
        ruled = []
        for one, other in zip(users, reversed(users), strict=True):
            plain.append(cpu_seconds(partial(recommender.recommend, one)))
            ruled.append(cpu_seconds(partial(recommender.recommend, other, **rules)))
        milliseconds = [f"{median(each) * 1000:.2f}" for each in (ruled, plain)]
        yield [name, *milliseconds, f"{median(ruled) / median(plain):.2f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--events", type=int, default=600_000, help="impressions to simulate; a third click")
    parser.add_argument("--users", type=int, default=500, help="lists to time for each row")
    arguments = parser.parse_args()
    title = f"Ten of {arguments.items:,} items, median CPU time"
    found = rows(arguments.items, arguments.events, arguments.users)
    print_table(title, ["Rules", "ms", "Plain, ms", "Ratio"], found)


if __name__ == "__main__":
    main()
