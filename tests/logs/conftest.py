import shlex

import numpy as np
import polars as pl
import pytest

START = 1_735_689_600  # 2025-01-01, in seconds
DAY = 86_400


@pytest.fixture(scope="session")
def funnel_log():
    """A shop's rows over 30 days. Each visit ends in a cart with a `chance`, and half of the carts in a purchase."""

    def make(visits=6000, gap=40, most_views=1, chance=lambda user, item: 0.2, seed=0):
        random = np.random.default_rng(seed)
        rows = []
        for pair in random.choice(200 * 150, visits, replace=False).tolist():
            user, item = divmod(pair, 150)
            time = START + random.uniform(0, 30 * DAY)
            for _ in range(random.integers(1, most_views + 1)):
                time += random.uniform(10, 300)
                rows.append((user, item, int(time), "view"))
            for step, step_chance in (("cart", chance(user, item)), ("purchase", 0.5)):
                if random.random() >= step_chance:
                    break
                time += gap * random.uniform(0.5, 1.5)
                rows.append((user, item, int(time), step))
        log = pl.DataFrame(rows, ["user", "item", "time", "event"], orient="row")
        return log.filter(pl.col("time") < START + 30 * DAY).sort("time")

    return make


@pytest.fixture(scope="session")
def clicks():
    """Actions in time order. User u chooses among the items i with i % 4 == u % 4."""
    random = np.random.default_rng(0)
    user = random.integers(60, size=900)
    item = 4 * random.integers(30, size=900) + user % 4
    return pl.DataFrame({"user": user, "item": item, "time": START + 1800 * np.arange(900)})


@pytest.fixture
def pasted():
    """The first such option in a message, as a shell would split it."""

    def option_in(message, option, skip=0):
        words = shlex.shlex(message.splitlines()[-1].split(f"{option} ", skip + 1)[-1], posix=True)
        words.whitespace_split = True
        return option, words.get_token()

    return option_in
