"""Logs of actions with planted signals."""

import copy
from datetime import datetime

import numpy as np
import polars as pl
import pytest

import dayzero as dz

ITEMS = 200
GENRES = ("space", "cooking", "football", "music")
START = np.datetime64(datetime(2026, 1, 1), "us")


def as_log(rows, *more):
    """From rows of user, item and seconds since the start."""
    frame = pl.DataFrame(rows, ["user", "item", "second", *more], orient="row")
    time = START + frame["second"].to_numpy().astype("timedelta64[s]")
    return frame.drop("second").with_columns(time=time).sort("time", "user")


def shop_log():
    """User u keeps to genre u % 4, and mostly follows item i with its sequel, i + 4."""
    random = np.random.default_rng(0)
    rows = []
    for user in range(700):
        second = random.integers(30 * 86_400)
        item = random.integers(ITEMS // 4) * 4 + user % 4
        for _ in range(6):
            rows.append((f"u{user}", f"i{item}", second))
            second += random.integers(20, 200)
            item = (item + 4 * (1 if random.random() < 0.7 else random.integers(2, 50))) % ITEMS
    return as_log(rows)


@pytest.fixture(scope="session")
def shop_tables():
    items = pl.DataFrame({"item": [f"i{n}" for n in range(ITEMS)], "genre": GENRES * (ITEMS // 4)})
    return shop_log(), items


@pytest.fixture(scope="session")
def _shop(shop_tables):
    events, items = shop_tables
    return dz.fit(events.with_columns(type=pl.lit("view")), items=items, weights={"hide": -1})


@pytest.fixture
def shop(_shop):
    return copy.deepcopy(_shop)


@pytest.fixture
def make_log():
    return as_log
